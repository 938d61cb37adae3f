"""The recipes of the workspace that a release makes, and ways to look into it."""

import json

from tests.release.inputs import CORPUS, FAMILIES, MOODS, NAMES

# Trials run one at a time, on one thread, whatever the machine has.
SITE = {
    "backend": "local",
    "resources": {name: {"cpus_per_node": 1} for name in ("corpus", "pretrain", "finetune")},
}
TRAINING = {"epochs": 2, "batch_size": 8, "lr": 5e-3}
TASKS = {"moods": MOODS, "names": NAMES}
BASES = {family: {"base": f"models/{family}"} for family in FAMILIES}
# The trainings that are stopped half-way last for seconds, and a request to stop takes a fraction of one.
PRETRAIN = {"corpus": "acts", "max_steps": 150, "batch_size": 8, "lr": 1e-3, "checkpoint_steps": 20}
LONG = {"task": "moods", "encoders": ["xlm-roberta"], "epochs": 12, "batch_size": 2, "lr": 5e-4}
SEARCH = {
    **{"trials": 8, "method": "optuna", "early_stopping": "asha"},
    "space": {"lr": {"loguniform": [1e-4, 1e-2]}, "batch_size": {"choice": [8, 16]}},
}
ADAPTATION = {
    "corpora": {"acts": CORPUS},
    "encoders": BASES
    | {"adapted": {"base": "bert", "vocab": {"corpus": "acts", "new_terms": 4}, "pretrain": PRETRAIN}},
}
PART = {
    "tasks": TASKS,
    "encoders": BASES,
    "finetune": {
        "tagger": {"task": "names", "encoders": list(FAMILIES), **TRAINING},
        "fused": {
            **{"task": "moods", "encoders": ["bert", "xlm-roberta"], "model": "fusion"},
            **{"search": SEARCH, **TRAINING},
        },
    },
    "ensembles": {"taggers": {"members": ["tagger"], "method": "mean"}},
}
RECIPE = {
    **ADAPTATION,
    "tasks": TASKS,
    "fill_mask": {"words": {"corpus": "acts", "encoders": ["bert", "adapted"], "k": [1, 5]}},
    "finetune": {
        **PART["finetune"],
        # One family for each shape of classifier head.
        "plain": {**LONG, "encoders": ["adapted", "distilbert", "xlm-roberta"]},
        "ngrams": {"task": "moods", "model": "linear", "romanize": False},
    },
    "ensembles": {
        **PART["ensembles"],
        "vote": {"members": ["plain", "fused", "ngrams"]},
        "greedy": {"members": ["plain", "fused", "ngrams"], "method": "greedy"},
    },
}
KINDS = "base task shard terms vocab tokenize pretrain fill_mask search trial linear ensemble report"


def read(path):
    return json.loads(path.read_text())


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def files_in(folder):
    """But for TensorBoard's, whose names hold the time."""
    return {path.relative_to(folder) for path in folder.rglob("*.*") if "tensorboard" not in path.parts}


def published(user):
    """Each file of each finished stage, with what changes if it is written again."""
    files = (path for kind in KINDS.split() for path in user.workspace.glob(f"_store/{kind}/**/*"))
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files if path.is_file()}
