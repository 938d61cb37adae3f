import pytest

from sarto.configs.checkpoints import find_checked, write_checked
from sarto.configs.errors import InputError
from sarto.configs.records import write_record

RECORD = {"rows": 12, "files": ["shard"]}


@pytest.fixture
def record(tmp_path):
    (tmp_path / "shard").write_text("text")
    write_checked(tmp_path / "record.json", RECORD, tmp_path)
    assert find_checked(tmp_path / "record.json") == RECORD
    return tmp_path / "record.json"


@pytest.mark.parametrize(
    ("name", "old", "new"), [("shard", "t", "T"), ("record.json", ": 12", ": 13"), ("record.json", "}", "")]
)
def test_damage_to_a_record_or_its_file_is_noticed_and_reported(record, caplog, name, old, new):
    file = record.with_name(name)
    file.write_text(file.read_text().replace(old, new))
    assert find_checked(record) is None
    assert "record.json or one of its files is damaged" in caplog.text


def test_a_part_that_was_finished_later_is_verified_by_its_own_record(record, tmp_path):
    write_checked(whole := tmp_path / "whole.json", {"files": ["part.json"]}, tmp_path)
    assert find_checked(whole) is None
    record.rename(tmp_path / "part.json")
    assert find_checked(whole)
    (tmp_path / "shard").write_text("torn")
    assert find_checked(whole) is None


def test_the_releases_records_are_used_and_a_newer_ones_are_refused(record):
    write_record(record, RECORD)
    assert find_checked(record) == RECORD
    write_record(record, RECORD, version=2)
    with pytest.raises(InputError, match="newer Sarto"):
        find_checked(record)
