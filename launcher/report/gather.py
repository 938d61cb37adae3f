"""`results.json`, from whichever of a run's stages have finished. docs/results.md describes it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sarto.configs.records import read_record
from sarto.configs.schema.recipe import Recipe
from sarto.jobs.stages.task.results import task_results
from sarto.jobs.store.stage import Stage
from sarto.jobs.sweep.ledger import SEARCH_FILE
from sarto.jobs.tasks.metrics import default_metric
from sarto.launcher.workspace.runs import Run

FORMAT = 1
_TERMS_LISTED = 200
_CORPUS_FIGURES = (
    *("bytes", "sentences", "share", "documents", "files"),
    *("sentences_read", "duplicates", "too_short", "too_long"),
)


def gather(run: Run) -> dict[str, Any]:
    recipe = run.recipe()
    stages = [stage for stage in run.stages if stage.kind != "report"]
    missing = [stage.name for stage in stages if not run.output(stage)]
    return {
        "format": FORMAT,
        "run": run.name,
        "complete": not missing,
        "missing": missing,
        "corpora": {s.labels["corpus"]: _corpus(run, s, folder) for s, folder in finished(run, "shard")},
        "vocabularies": {s.labels["encoder"]: _vocabulary(folder) for s, folder in finished(run, "vocab")},
        "pretraining": {
            s.labels["encoder"]: _read(f / "pretrain.json") for s, f in finished(run, "pretrain")
        },
        "fill_mask": dict(_fill_mask(recipe, s, folder) for s, folder in finished(run, "fill_mask")),
        "sweeps": {s.labels["group"]: _sweep(recipe, s, folder) for s, folder in finished(run, "search")},
        "tasks": {
            s.labels["task"]: task_results(run, recipe, s.labels["task"], folder)
            for s, folder in finished(run, "task")
        },
        "stages": [_provenance(run, stage) for stage in stages if run.output(stage)],
    }


def finished(run: Run, kind: str) -> Iterator[tuple[Stage, Path]]:
    return ((stage, folder) for stage in run.stages if stage.kind == kind and (folder := run.output(stage)))


def _read(path: Path) -> dict[str, Any]:
    return {key: value for key, value in read_record(path).items() if key != "format"}


def _corpus(run: Run, stage: Stage, folder: Path) -> dict[str, Any]:
    encoders: dict[Path, str] = {}  # Encoders that share their tokens are named by the first.
    for reader, output in finished(run, "tokenize"):
        if reader.reads.get("corpus") == stage.entry:
            encoders.setdefault(output, reader.labels["encoder"])
    tokens = {name: _read(output / "tokens.json")["domains"] for output, name in encoders.items()}
    domains = {
        name: {
            **{key: domain[key] for key in _CORPUS_FIGURES},
            "held_out_sentences": domain["held_out"]["sentences"],
            "skipped_files": len(domain["skipped"]),
            "tokens": {encoder: counts[name]["tokens"] for encoder, counts in tokens.items()},
        }
        for name, domain in _read(folder / "corpus.json")["domains"].items()
    }
    return {"domains": domains}


def _vocabulary(folder: Path) -> dict[str, Any]:
    record = _read(folder / "new_terms.json")
    kept = ("asked", "added", "shortfall", "tokens", "parameters", "domains", "overlap", "exclusive")
    terms = [
        {key: term[key] for key in ("word", "pieces", "score", "count")}
        for term in record["terms"][:_TERMS_LISTED]
    ]
    return {**{key: record[key] for key in (*kept, "tokens_per_word")}, "first_terms": terms}


def _fill_mask(recipe: Recipe, stage: Stage, folder: Path) -> tuple[str, dict[str, Any]]:
    """The store knows encoders by their place in the list. Here they get their names."""
    name, record = stage.labels["fill_mask"], _read(folder / "fill_mask.json")
    encoders = list(recipe.fill_mask[name].encoders)
    return name, {
        "encoders": encoders,
        "k": record["k"],
        "scores": [{**row, "encoder": encoders[row["encoder"]]} for row in record["scores"]],
        "examples": [
            {**example, "candidates": dict(zip(encoders, example["candidates"], strict=True))}
            for example in record["examples"]
        ],
    }


def _sweep(recipe: Recipe, stage: Stage, folder: Path) -> dict[str, Any]:
    group, record = recipe.finetune[stage.labels["group"]], _read(folder / SEARCH_FILE)
    trials = [
        {
            **{key: trial[key] for key in ("number", "settings", "state", "score", "curve", "error")},
            "encoder": None if trial["encoder"] is None else group.encoders[trial["encoder"]],
        }
        for trial in record["trials"]
    ]
    metric = group.metric or default_metric(recipe.tasks[group.task].kind)
    return {"task": group.task, "metric": metric, "winner": record["winner"], "trials": trials}


def _provenance(run: Run, stage: Stage) -> dict[str, Any]:
    manifest = run.store.manifest(stage.entry) or {}
    facts = {key: manifest.get(key) for key in ("seconds", "cpus", "gpus", "versions")}
    return {
        "name": stage.name,
        "kind": stage.kind,
        "key": stage.key,
        **facts,
        "origin": stage.settings.get("origin"),
    }
