"""Against a server on loopback that speaks the hub's protocol, through the hub's own client."""

import hashlib
import io
import threading
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from flask import Flask, Response, request
from huggingface_hub import constants
from werkzeug.serving import make_server

from sarto.configs.errors import InputError
from sarto.configs.schema.hub_split import hub_split
from sarto.corpus.labelled.folder import open_task
from sarto.launcher import api
from sarto.launcher.exporting import export
from sarto.launcher.submit.launch import intend
from sarto.launcher.workspace.garbage import find_garbage
from sarto.launcher.workspace.runs import Workspace

OLD, NEW = "a" * 40, "b" * 40
CLASSES = '{"info": {"features": {"label": {"_type": "ClassLabel", "names": ["bad", "good"]}}}}'


def parquet(numbers):
    rows = {"text": [f"review {n}" for n in numbers], "label": [n % 2 for n in numbers]}
    pq.write_table(pa.table(rows, metadata={"huggingface": CLASSES}), sink := io.BytesIO())
    return sink.getvalue()


def card(*names):
    splits = ("train", "validation")
    files = {name: [{"split": split, "path": f"{name}/{split}-*"} for split in splits] for name in names}
    return {"configs": [{"config_name": name, "data_files": files[name]} for name in names]}


REVIEWS = {
    "README.md": b"",
    "it/train-00000-of-00002.parquet": parquet(range(10)),
    "it/train-00001-of-00002.parquet": parquet(range(10, 20)),
    "it/validation-00000-of-00001.parquet": parquet(range(20, 24)),
    "en/train-00000-of-00001.parquet": parquet(range(50, 56)),
}
PLAIN = b"text,label\n" + b"".join(b"text %d,%d\n" % (n, n % 2) for n in range(20))
DATASETS = {
    "lab/reviews": {OLD: (card("it", "en"), REVIEWS)},
    "lab/plain": {
        OLD: ({}, {"train.csv": PLAIN, "latest_dev.csv": PLAIN[:29]}),
        NEW: ({}, {"train.csv": PLAIN + b"one more,1\n", "latest_dev.csv": PLAIN[:29]}),
    },
    "lab/mixed": {
        OLD: (
            {"configs": [{"config_name": name, "data_files": ["a.jsonl", f"{name}.jsonl"]} for name in "xy"]},
            {f"{name}.jsonl": b"[%d]" % n for n, name in enumerate("axy")},
        )
    },
    "lab/scripted": {OLD: ({}, {"scripted.py": b"raise SystemExit"})},
}


class Hub:
    def __init__(self):
        self.main, self.requests = OLD, []
        app = Flask("hub")
        app.before_request(lambda: self.requests.append(request.path))
        app.get("/api/datasets/lab/<name>")(self.info)
        app.get("/api/datasets/lab/<name>/revision/<path:revision>")(self.info)
        app.get("/datasets/lab/<name>/resolve/<commit>/<path:path>")(self.file)
        self.server = make_server("127.0.0.1", 0, app, threaded=True)

    def info(self, name, revision="main"):
        commit = self.main if revision == "main" else revision
        with suppress(KeyError):
            about, files = DATASETS[f"lab/{name}"][commit]
            siblings = [{"rfilename": path} for path in files]
            return {"id": f"lab/{name}", "sha": commit, "cardData": about, "siblings": siblings}
        code = "RevisionNotFound" if f"lab/{name}" in DATASETS else "RepoNotFound"
        return {"error": code}, 404, {"X-Error-Code": code}

    def file(self, name, commit, path):
        content = DATASETS[f"lab/{name}"][commit][1][path]
        return Response(content, headers={"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()})


@pytest.fixture
def hub(monkeypatch, tmp_path):
    hub = Hub()
    threading.Thread(target=hub.server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{hub.server.port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    yield hub
    hub.server.shutdown()


def planned(workspace, **task):
    return intend(api.load_recipe({"tasks": {"t": task}}), api.load_site("local"), Workspace(workspace))


def test_a_task_comes_from_the_hub_with_its_parts_joined_and_its_classes_named(hub, tmp_path):
    source = {"dataset": "lab/reviews", "config": "it"}
    recipe = api.load_recipe({"tasks": {"t": {"train": source, "dev": source | {"split": "validation"}}}})
    folder = api.run(recipe, "local", workspace=tmp_path)
    task = open_task(folder / "tasks/t")
    assert task.column("train", "text") == [f"review {n}" for n in range(20)]
    assert task.column("dev", "label") == ["bad", "good", "bad", "good"]
    assert not any("/en/" in path for path in hub.requests)
    assert api.load_recipe(folder / "recipe.yaml").tasks == recipe.tasks
    export(folder, tmp_path / "exported")
    pinned = api.load_recipe(tmp_path / "exported/recipe.yaml").tasks["t"]
    assert hub_split(pinned.dev) == hub_split(recipe.tasks["t"].dev).model_copy(update={"revision": OLD})

    planned(tmp_path, train={"dataset": "lab/plain"})
    unused = [path for path in find_garbage(Workspace(tmp_path)) if "datasets" in path.parts]
    assert unused == [tmp_path / "_store/datasets/lab--plain" / OLD]


def test_a_workspace_stays_with_its_commit_and_needs_the_hub_no_more(hub, tmp_path):
    def key(workspace, **source):
        return planned(tmp_path / workspace, train={"dataset": "lab/plain", **source}).plan.stages[0].key

    first, hub.main = key("one"), NEW
    hub.requests.clear()
    assert key("one") == first
    assert not hub.requests
    planned(tmp_path / "one", train={"dataset": "lab/plain", "split": "validation"})
    assert set(hub.requests) == {f"/datasets/lab/plain/resolve/{OLD}/latest_dev.csv"}
    assert key("two") == key("one", revision=NEW) != first
    assert key("two", revision=OLD) == first


def test_variants_keep_the_data_sets_name_and_each_joins_its_own_parts(hub, tmp_path):
    vary = {"tasks.t.train.config": ["x", "y"]}
    recipe = api.load_recipe({"tasks": {"t": {"train": {"dataset": "lab/mixed"}}}, "vary": vary})
    variants = intend(recipe, api.load_site("local"), Workspace(tmp_path)).variants
    joined = [Path(variant.stages[0].settings["train"]).read_text().split() for variant in variants]
    assert joined == [["[0]", "[1]"], ["[0]", "[2]"]]
    assert [hub_split(variant.recipe.tasks["t"].train).config for variant in variants] == ["x", "y"]


def test_a_corpus_takes_every_file_of_a_split(hub, tmp_path):
    recipe = api.load_recipe(
        {"corpora": {"c": {"domains": {"it": {"dataset": "lab/reviews", "config": "it"}}}}}
    )
    stage = intend(recipe, api.load_site("local"), Workspace(tmp_path)).plan.stages[0]
    names = [path.rpartition("/")[2] for path in stage.settings["domains"]["it"]]
    assert names == ["train-00000-of-00002.parquet", "train-00001-of-00002.parquet"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"dataset": "lab/missing"}, "tasks.t.train: lab/missing is not a data set on the hub"),
        ({"dataset": "lab/plain", "revision": "v9"}, "has no revision 'v9'"),
        ({"dataset": "lab/plain", "split": "test"}, "no split 'test'. Its splits are train, validation"),
        ({"dataset": "lab/reviews"}, "several configurations. Set `config`. Choose from: en, it"),
        ({"dataset": "lab/scripted"}, "a loading script is never run"),
        ({"dataset": "../up"}, "is not a data set's name"),
        ({"dataset": "lab/plain", "subset": "x"}, "has no `subset`. Its keys are dataset, split, config"),
    ],
)
def test_what_the_hub_lacks_is_named(hub, tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, train=source)
