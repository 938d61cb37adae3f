"""A recipe gives the stages that it gave in a release, so whatever that release stored is found."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.release.comparison import assert_kept
from tests.release.inputs import CORPUS, MOODS, NAMES, ROWS, write_inputs, write_moods, write_text
from tests.release.releases import TODAY, UserOf
from tests.sandbox_fixtures import wait_for

pytestmark = pytest.mark.slow

HUB = {
    "google/bert_uncased_L-2_H-128_A-2": "bert",
    "google-bert/bert-base-multilingual-cased": "bert",
    "FacebookAI/xlm-roberta-base": "xlm-roberta",
    "Musixmatch/umberto-commoncrawl-cased-v1": "xlm-roberta",
}
READING = {"format": "csv", "encoding": "utf-8", "delimiter": "comma", "header": True, "quoting": True}

DEFAULTS = {
    "corpora": {"acts": {"domains": CORPUS["domains"]}},
    "tasks": {"moods": {"train": "plain.csv"}, "names": {"kind": "ner", "train": NAMES["train"]}},
    "encoders": {
        "bert": {"base": "models/bert"},
        "wide": {"base": "bert", "vocab": {"corpus": "acts", "new_terms": 3}, "pretrain": {"corpus": "acts"}},
        "twice": {"base": "wide", "pretrain": {"task": "moods"}},
    },
    "fill_mask": {"words": {"corpus": "acts", "encoders": ["bert", "wide"]}},
    "finetune": {
        "plain": {"task": "moods", "encoders": ["bert", "twice"]},
        "spelt-out": {"task": "moods", "encoders": "bert", "epochs": 3, "lr": 2e-5, "seeds": [1, 2]},
        "tagger": {"task": "names", "encoders": "wide"},
        "ngrams": {"task": "moods", "model": "linear"},
        "swept": {"task": "moods", "encoders": "bert", "search": {"space": {"lr": {"uniform": [0.1, 0.2]}}}},
    },
    "ensembles": {"final": {"members": ["plain", "ngrams", "swept"]}},
}

CHANGED = {
    "corpora": {
        "acts": {
            **CORPUS,
            **{
                "sentences": "wrapped",
                "abbreviations": ["bzw."],
                "normalize": "nfkc",
                "repair_accents": True,
            },
            **{"deduplicate": False, "min_chars": 3, "max_chars": 500},
        },
        "table": {"domains": {"rows": "moods/*.csv"}, "columns": {"text": 2}, **READING},
    },
    "tasks": {
        "moods": MOODS | READING,
        "split": {"train": "plain.csv", "dev_share": 0.25, "split_seed": 3, "skip_lines": 1, "header": False},
        "names": NAMES,
    },
    "encoders": {
        "bert": {"base": "google-bert/bert-base-multilingual-cased", "revision": "v2"},
        "xlmr": {"base": "models/xlm-roberta"},
        "wide": {
            "base": "models/xlm-roberta",
            "vocab": {"corpus": "acts", "new_terms": 3, "add": ["mutuo"], "ban": ["atto"], "min_count": 2},
            "pretrain": {
                **{"corpus": "acts", "max_length": 32, "join_sentences": True, "domain_weights": {"pa": 2}},
                **{"epochs": 2, "max_steps": 7, "batch_size": 4, "lr": 1, "warmup_ratio": 0.5, "seed": 4},
                **{"weight_decay": 0, "betas": [0.8, 0.9], "max_grad_norm": 0, "mask_probability": 0.3},
                **{"precision": "bf16", "held_out_tokens": 0, "held_out_steps": 2, "zero_stage": 2},
                **{
                    "micro_batch_tokens": 64,
                    "compile": False,
                    "checkpoint_steps": 3,
                    "checkpoint_every": "1m",
                },
            },
        },
        "tapt": {
            "base": "bert",
            "pretrain": {"task": "moods", "splits": ["train", "dev"], "max_chars": 30, "epochs": 2},
        },
    },
    "fill_mask": {
        "words": {"corpus": "table", "encoders": "wide", "k": 2, "sentences": 9, "domain_words": 5, "seed": 1}
    },
    "finetune": {
        "tuned": {
            **{"task": "moods", "encoders": ["bert", "xlmr", "tapt"], "seeds": [5, 3], "epochs": 2},
            **{"batch_size": 4, "lr": 1e-3, "head_lr": 1, "warmup_ratio": 0, "weight_decay": 0.1},
            **{"max_grad_norm": 2, "head": "pooler", "head_dropout": 0.2, "max_length": 32, "max_chars": 40},
            **{"romanize": True, "class_weights": "balanced", "metric": "accuracy", "refit": True},
            **{"precision": "fp32", "micro_batch_tokens": 64},
        },
        "fused": {"task": "split", "encoders": "xlmr", "model": "fusion"},
        "tagger": {"task": "names", "encoders": ["wide", "bert"], "metric": "macro_f1"},
        "ngrams": {"task": "moods", "model": "linear", "linear_c": 3, "seeds": [1, 2]},
        "grid": {
            **{"task": "moods", "model": "linear"},
            "search": {"method": "grid", "space": {"linear_c": {"choice": [0.1, 1, 10]}}},
        },
        "optuna": {
            **{"task": "moods", "encoders": ["xlmr", "wide"], "seeds": [7, 8], "epochs": 9},
            "search": {
                **{
                    "trials": 12,
                    "method": "optuna",
                    "early_stopping": "asha",
                    "grace_epochs": 2,
                    "reduction": 2,
                },
                "space": {
                    "lr": {"loguniform": [1e-5, 1e-3]},
                    "batch_size": {"uniform": [4, 16]},
                    "model": {"choice": ["transformer", "fusion"]},
                },
            },
        },
    },
    "ensembles": {
        "picked": {"members": ["optuna", "grid", "tuned"], "method": "greedy", "metric": "macro_f1"},
        "taggers": {"members": "tagger", "method": "mean"},
    },
    "report": {"baselines": ["tuned", "tagger"], "metric": "macro_f1"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a hub cache and data files for the presets too."""
    folder = tmp_path_factory.mktemp("plans")
    write_inputs(folder, ("bert", "xlm-roberta"))
    write_text(folder / "text/insurance/all.txt", ["sinistro"], 2)
    languages = ("kannada_offensive", "tamil_offensive_full", "mal_full_offensive")
    for seed, name in enumerate(["plain", *(f"{start}_{split}" for start in languages for split in ROWS)]):
        write_moods(folder / f"{name}.csv", 24, seed, header=("id", "text", "label"))
    for number, (name, family) in enumerate(HUB.items()):
        cached, commit = folder / f"hub/models--{name.replace('/', '--')}", str(number) * 40
        shutil.copytree(folder / "models" / family, cached / "snapshots" / commit)
        (cached / "refs").mkdir()
        for revision in ("main", "v2"):
            (cached / "refs" / revision).write_text(commit)
    return folder


def stored_plan(user, recipe):
    """`run` is ended once it has stored its plan. Its jobs have no interpreter, so none computes."""
    file = user.workspace / "planned/plan.json"
    with user.running("run", recipe, "name=planned", "site.python=/bin/false") as run:
        wait_for(lambda: run.poll() is not None or file.exists(), 400)
        assert file.exists(), run.stderr.read()
    text = file.read_text()
    # The demo's files lie inside each installation.
    return json.loads(re.sub(r'"[^"]*/presets/', '"PRESETS/', text))


@pytest.mark.parametrize(
    ("recipe", "gpus"),
    [
        pytest.param(DEFAULTS, "", id="defaults"),
        pytest.param(DEFAULTS, "0", id="defaults-on-a-gpu"),
        pytest.param(CHANGED, "", id="settings-changed"),
        *(pytest.param(preset, "", id=preset) for preset in ("demo", "bureauberto", "dravidian")),
    ],
)
def test_a_recipe_is_planned_with_the_same_keys_settings_inputs_labels_and_links(
    release, folder, tmp_path, recipe, gpus
):
    if (
        recipe == "demo"
    ):  # Today's has another task. The release's own, as `sarto init` wrote it, must still fit.
        recipe = str(release.source / "configs/presets/demo.yaml")

    def plan_with(installation, workspace):
        user = UserOf(installation, folder, workspace=tmp_path / workspace)
        user.env["CUDA_VISIBLE_DEVICES"] = gpus
        plan = stored_plan(user, recipe if isinstance(recipe, str) else user.write(recipe, workspace))
        return plan | {"stages": {stage["name"]: stage for stage in plan["stages"]}}

    with ThreadPoolExecutor() as pool:
        then, now = pool.map(plan_with, (release, TODAY), ("then", "now"))

    assert_kept(then, now)
    assert now["stages"].keys() == then["stages"].keys()
    for name, stage in then["stages"].items():
        assert now["stages"][name]["reads"] == stage["reads"]
