from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from sarto.configs.loading.load import load_recipe
from sarto.configs.schema.training import Training
from sarto.jobs.models import linear, stream
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.ensemble import KIND, EnsembleSettings
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import STORE, Store
from tests.computed_run import computed_run
from tests.jobs.models.predicting import ODD, ROWS, write_odd
from tests.tiny_models import tiny_model
from tests.tiny_tasks import classification_task, entity_task, fit


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A store with a model of every kind, and the files that they learnt from."""
    root = tmp_path_factory.mktemp("trained")
    store = Store(root / STORE)

    def publish(kind, key, make, settings=None, facts=None, **inputs):
        reads = {role.replace("_", "."): f"{path.parent.name}/{path.name}" for role, path in inputs.items()}
        stage = Stage(key, kind, key, settings or {}, reads=reads)
        out = store.scratch(stage) / "out"
        out.mkdir(parents=True)
        make(out)
        store.publish(stage, facts or {})
        return store.folder(stage)

    def task(key, make):
        folder, settings = make(root / key)
        return publish("task", key, folder.rename, settings.model_dump(mode="json"))

    def base(family):
        origin = {"origin": {"model": f"tiny/{family}", "revision": "0123abc"}}
        return publish("base", family, lambda out: tiny_model(out, family), facts=origin)

    def trial(key, task, encoder, **settings):
        return publish(
            "trial", key, lambda out: fit(task, encoder, out.parent, **settings), task=task, encoder=encoder
        )

    def ensemble(key, task, method, *members):
        inputs = {"task": task} | {f"member.{number}": member for number, member in enumerate(members)}
        context = partial(Context, key, EnsembleSettings(method=method), inputs)
        return publish("ensemble", key, lambda out: KIND.run(context(out.parent)), **inputs)

    classes, entities = task("classes", classification_task), task("entities", entity_task)
    bert, xlmr = base("bert"), base("xlm-roberta")
    pretraining = {"epochs": 3, "batch_size": 8, "lr": 5e-5, "splits": ["train", "dev"]}
    tokens = publish("tokenize", "tokens", Path.touch, encoder=xlmr, task=classes)
    adapted = publish(
        "pretrain",
        "adapted",
        lambda out: tiny_model(out, "xlm-roberta"),
        pretraining,
        encoder=xlmr,
        tokens=tokens,
    )
    models = {
        "classifier": trial("classifier", classes, bert, epochs=5),
        "romanised": trial("romanised", classes, adapted, romanize=True, max_chars=40, head="pooler"),
        "fusion": trial("fusion", classes, xlmr, model="fusion", epochs=1),
        "linear": publish(
            "linear",
            "linear",
            lambda out: linear.train(classes, Training(model="linear"), 1, out=out, monitor=Monitor()),
            task=classes,
        ),
        "tagger": trial("tagger", entities, bert, epochs=4),
        "weak-tagger": trial("weak-tagger", entities, xlmr, epochs=2),
    }
    models["vote"] = ensemble(
        "vote", classes, "vote", *(models[n] for n in ("romanised", "fusion", "linear"))
    )
    models["linear-mean"] = ensemble("linear-mean", classes, "mean", models["linear"], models["linear"])
    models["tagger-vote"] = ensemble("tagger-vote", entities, "vote", models["weak-tagger"], models["tagger"])

    def dev_file(name):
        return root / ("entities/dev.conll" if "tagger" in name else "classes/dev.csv")

    return SimpleNamespace(root=root, models=models, dev_file=dev_file)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Two linear models, which learnt the same rows from a plain file and from an odd one."""
    folder = tmp_path_factory.mktemp("files")
    pd.DataFrame(ROWS, columns=["id", "words", "label"]).to_csv(plain := folder / "plain.csv", index=False)
    odd = str(write_odd(folder / "odd.csv", ROWS))
    tasks = {
        "plain": {"train": str(plain), "dev": str(plain), "columns": {"text": "words"}},
        "odd": {"train": odd, "dev": odd, "columns": {"label": 1, "text": 3, "id": 4}, **ODD},
    }
    groups = {name: {"task": name, "model": "linear"} for name in tasks}
    run = computed_run(folder / "runs", load_recipe({"tasks": tasks, "finetune": groups}))
    found = {name: run.folder / f"finetune/{name}/linear-seed1" for name in tasks}
    return SimpleNamespace(**found, file=plain)


@pytest.fixture
def in_a_folder_with_small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "_ROWS", 5)
