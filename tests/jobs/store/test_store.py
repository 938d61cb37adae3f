import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from sarto.configs.errors import InputError, SartoError
from sarto.jobs.store.store import Store
from tests.bare_stages import bare_stage

TEXT = bare_stage("shard/a", "shard", 1)
TERMS = bare_stage("terms/a", "terms", 1, {"corpus": TEXT})
VOCAB = bare_stage("vocab/a", "vocab", 1, {"terms": TERMS})
CHAIN = [TEXT, TERMS, VOCAB]


def publish(store, stage, content="result", timing="1 s"):
    out = store.scratch(stage) / "out"
    (out / "record").mkdir(parents=True)
    (out / "file").write_text(content)
    (out / "record/timing").write_text(timing)
    store.publish(stage, {})


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "_store")
    for stage in CHAIN:
        publish(store, stage)
    assert store.finished(CHAIN) == {stage.entry for stage in CHAIN}
    return store


@pytest.mark.parametrize("name", ["file", "manifest.json"])
@pytest.mark.parametrize("purge", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_a_purged_stage_is_not_finished_and_no_job_reads_it(store, name, purge):
    purge(store.folder(TERMS) / name)
    assert store.finished(CHAIN) == {TEXT.entry}
    with pytest.raises(SartoError, match="vocab/a needs terms/a"):
        store.inputs(VOCAB)


def test_a_redone_stage_leaves_later_ones_stale_only_if_its_content_differs(store):
    checkpoints = store.scratch(TERMS)
    publish(store, TEXT, timing="2 s")
    assert (len(store.finished(CHAIN)), store.scratch(TERMS)) == (3, checkpoints)
    publish(store, TEXT, content="RESULT")
    assert store.finished(CHAIN) == {TEXT.entry}
    assert store.scratch(TERMS) != checkpoints


def test_a_stage_builds_on_the_largest_whole_one_of_its_family_that_is_smaller(store):
    def sweep(size, family="a"):
        return replace(bare_stage("s", "search", [family, size], {"corpus": TEXT}), family=family, size=size)

    for stage in (sweep(3), sweep(9), sweep(20), sweep(11, "b")):
        publish(store, stage)
    assert store.inputs(sweep(12))["earlier"] == store.folder(sweep(9))
    (store.folder(sweep(9)) / "file").unlink()
    assert store.inputs(sweep(12))["earlier"] == store.folder(sweep(3))
    assert "earlier" not in store.inputs(sweep(2))

    for stage in (sweep(2), sweep(30), sweep(31, "b")):
        store.begin(stage)
    related = {folder for role, folder in store.inputs(sweep(2)).items() if role.startswith("related.")}
    assert related == {store.folder(sweep(3)), store.folder(sweep(20)), store.scratch(sweep(30))}
    store.remove(sweep(2))
    assert store.inputs(sweep(2)).keys() == {"corpus"}


def test_published_weights_are_as_readable_as_other_files(store):
    (out := store.scratch(VOCAB) / "out").mkdir(parents=True)
    save_file({"weight": np.ones(2)}, out / "model.safetensors")
    (out / "config.json").write_text("{}")
    store.publish(VOCAB, {})
    assert len({file.stat().st_mode for file in store.folder(VOCAB).iterdir()}) == 1


def test_a_newer_format_is_refused_and_not_taken_for_unfinished(store):
    manifest = store.folder(TEXT) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="newer Sarto"):
        store.finished(CHAIN)
