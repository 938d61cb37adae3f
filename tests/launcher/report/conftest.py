import json

import pytest

from sarto.configs.loading.load import load_recipe
from sarto.launcher.report.gather import gather
from sarto.launcher.report.write import write_report
from tests.computed_run import computed_run
from tests.scored_corpus import domain_sentences
from tests.synthetic_tasks import labelled_rows, tagged_rows, task_files
from tests.tiny_models import tiny_model


@pytest.fixture(scope="session")
def odd_labels():
    return [
        '<script>alert(1)</script><img src="x.png">',
        "=1+1",
        "\x1b[31m[red]\u202ered",
        r"\input{x} 5% & $a_b$",
        "**a** | [b](c) `d`",
    ]


@pytest.fixture(scope="session")
def recipe(tmp_path_factory, odd_labels):
    """Every kind of stage, on synthetic data."""
    folder = tmp_path_factory.mktemp("recipe")
    for domain in ("pa", "bank"):
        (folder / f"{domain}.txt").write_text("\n".join(domain_sentences(domain, 150)))
    train = labelled_rows(odd_labels, 150, 1)
    dev, test = labelled_rows(odd_labels, 110, 2) + train[:10], labelled_rows(odd_labels, 60, 3)
    quick = {"epochs": 2, "lr": 5e-3, "batch_size": 6}
    pretrain = {"corpus": "bureau", "max_steps": 4, "batch_size": 4, "max_length": 64}
    values = {
        "name": "whole",
        "corpora": {"bureau": {"domains": {"pa": "pa.txt", "bank": "bank.txt"}, "held_out": 0.1}},
        "tasks": {
            "topics": task_files(folder / "topics", train=train, dev=dev, test=test),
            "acts": task_files(folder / "acts", train=tagged_rows(60, 1), dev=tagged_rows(40, 2)),
        },
        "encoders": {
            "tiny": {"base": str(tiny_model(folder / "tiny"))},
            "adapted": {"base": "tiny", "vocab": {"corpus": "bureau", "new_terms": 8}, "pretrain": pretrain},
        },
        "fill_mask": {"words": {"corpus": "bureau", "encoders": ["tiny", "adapted"]}},
        "finetune": {
            "main": {"task": "topics", "encoders": ["tiny", "adapted"], "seeds": [1, 2], **quick},
            "ngrams": {"task": "topics", "model": "linear"},
            "swept": {
                "task": "topics",
                "encoders": ["tiny", "adapted"],
                "search": {"trials": 2, "space": {"batch_size": {"choice": [8, 16]}}},
                **quick,
            },
            "tagger": {"task": "acts", "encoders": ["tiny"], "seeds": [1, 2], **quick},
        },
        "ensembles": {
            "final": {"members": ["main"]},
            "picked": {"members": ["swept", "ngrams"], "method": "greedy"},
            "tags": {"members": ["tagger"]},
        },
    }
    (folder / "recipe.yaml").write_text(json.dumps(values))
    return load_recipe(folder / "recipe.yaml")


@pytest.fixture(scope="session")
def reported(tmp_path_factory, recipe):
    """A finished run with its report."""
    run = computed_run(tmp_path_factory.mktemp("workspace"), recipe)
    write_report(run, gather(run), run.folder)
    return run


@pytest.fixture(scope="session")
def results(reported):
    return json.loads((reported.folder / "results.json").read_text())


@pytest.fixture(scope="session")
def half_reported(reported, recipe):
    """A run in the same workspace that still waits for a third seed, and so for its vote."""
    main = recipe.finetune["main"].model_copy(update={"seeds": (1, 2, 3)})
    report = recipe.report.model_copy(update={"baselines": ("main",), "metric": "macro_f1"})
    changes = {"name": "half", "finetune": {**recipe.finetune, "main": main}, "report": report}
    run = computed_run(
        reported.folder.parent, recipe.model_copy(update=changes), ["finetune/main/tiny-seed3"]
    )
    write_report(run, gather(run), run.folder)
    return run
