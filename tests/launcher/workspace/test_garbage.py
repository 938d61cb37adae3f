from sarto.configs.atomic import link_tree
from sarto.launcher.workspace.garbage import space_freed


def test_a_file_frees_space_only_with_its_last_hard_link(tmp_path):
    first, reused, note = tmp_path / "first", tmp_path / "reused", tmp_path / "note"
    (first / "model").mkdir(parents=True)
    (first / "model/weights").write_bytes(bytes(1000))
    link_tree(first, reused)
    (first / "own").write_bytes(bytes(20))
    note.write_bytes(bytes(3))
    assert space_freed([first, note]) == {first: 20, note: 3}
    assert space_freed([first, reused]) == {first: 20, reused: 1000}
