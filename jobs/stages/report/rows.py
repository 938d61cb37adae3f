"""The rows of a task's tables, as yet unscored: which stages each stands for, and what dev chose for it."""

from collections.abc import Iterator, Set

from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.training import Training
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.stages.fold.splits import OUT_OF_FOLD
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.jobs.sweep.ledger import SEARCH_FILE, best, read_ledger
from sarto.jobs.tasks.predictions import read_scores
from sarto.jobs.tasks.records import ModelResult, SeedResult
from sarto.jobs.tasks.scored_split import MARKS


def model_rows(run: Run, recipe: Recipe, task: str) -> list[ModelResult]:
    """Each is a group's seeds on one encoder, their average, or an ensemble. Linear models come first."""
    groups = [name for name, group in recipe.finetune.items() if group.task == task]
    groups.sort(key=lambda name: recipe.finetune[name].model != "linear")
    rows = [row for name in groups for row in _group_rows(run, recipe, name)]
    ensembles = [s for s in run.of_kind("ensemble") if s.labels["task"] == task and "ensemble" in s.labels]
    return rows + [_ensemble_row(run, recipe, stage, rows) for stage in ensembles]


def _group_rows(run: Run, recipe: Recipe, name: str) -> Iterator[ModelResult]:
    group, named = recipe.finetune[name], {stage.name: stage for stage in run.stages}
    trials = [s for s in run.of_kind("trial", "linear") if s.labels["group"] == name]
    titles = dict.fromkeys(stage.labels["encoder"] for stage in trials)
    for title in titles:
        encoder = title if title in group.encoders else None
        if group.search:
            folder = run.output(named[f"search/{name}"])
            winner = best(read_ledger(folder / SEARCH_FILE)) if folder else None
            encoder = None if winner is None or winner.encoder is None else group.encoders[winner.encoder]
        done = (folder for s in trials if s.labels["encoder"] == title and (folder := run.output(s)))
        training = next(
            (Training.model_validate(read_model_info(f).settings) for f in done), group.training()
        )
        settings = training.model_dump(mode="json", exclude_defaults=True, exclude={"model"})
        settings |= group.model_dump(include={"folds", "thresholds", "calibrate"}, exclude_defaults=True)
        variants: dict[str, dict[str, int | None]] = {"": {f"{title}-seed{n}": n for n in group.seeds}}
        if group.average:
            variants[" (average)"] = {f"{title}-average": None}
        for suffix, seeds in variants.items():
            folded = bool(group.folds) and not suffix
            source = "ensemble" if folded else "finetune"
            stages = [_decided(run, f"finetune/{name}/{m}") or named[f"{source}/{name}/{m}"] for m in seeds]
            runs = [
                SeedResult(stage=s.name, seed=seed, best_epoch=read_model_info(f).best_epoch, scores={})
                for s, seed in zip(stages, seeds.values(), strict=True)
                if (f := run.output(s))
            ]
            on_dev: set[str] = {"settings"} if group.search else set()
            out_of_fold: set[str] = set()
            if training.model != "linear" and training.epochs > 1:
                (out_of_fold if group.folds else on_dev).add("epoch")
            (out_of_fold if folded else on_dev).update(_thresholds(stages[0]))
            yield {
                "name": (f"{name}/{title}" if len(titles) > 1 else name) + suffix,
                "model": training.model,
                "group": name,
                "encoder": encoder,
                "settings": settings,
                "planned": len(stages),
                "complete": len(runs) == len(stages),
                "picked_on_dev": _in_order(on_dev),
                "picked_out_of_fold": _in_order(out_of_fold),
                "refit": training.refit,
                "runs": runs,
                "scores": {},
            }


def _ensemble_row(run: Run, recipe: Recipe, stage: Stage, groups: list[ModelResult]) -> ModelResult:
    name = stage.labels["ensemble"]
    ensemble, final = recipe.ensembles[name], _decided(run, f"ensembles/{name}") or stage
    folder = run.output(final)
    members = [stage.inputs[f"member.{i}"] for i in range(len(stage.inputs) - 1)]
    weights = [m.weight for m in read_model_info(folder).members] if folder else [None] * len(members)
    # What was chosen for its members is in its own score too. Only a vote uses their thresholds.
    sources = [r for r in groups if r["group"] in ensemble.members and not r["name"].endswith(" (average)")]
    unused = set() if ensemble.method == "vote" else {"thresholds"}
    on_dev = {choice for source in sources for choice in source["picked_on_dev"]} - unused
    out_of_fold = {choice for source in sources for choice in source["picked_out_of_fold"]} - unused
    own = _thresholds(final) | ({"members"} if ensemble.method in ("greedy", "stack") else set())
    (out_of_fold if folder and OUT_OF_FOLD in read_scores(folder) else on_dev).update(own)
    return {
        "name": f"{name} ({ensemble.method})",
        "model": "ensemble",
        "ensemble": name,
        "settings": {"method": ensemble.method} | ensemble.identity("members"),
        "members": [{"stage": m, "weight": weight} for m, weight in zip(members, weights, strict=True)],
        "planned": 1,
        "complete": folder is not None,
        "picked_on_dev": _in_order(on_dev),
        "picked_out_of_fold": _in_order(out_of_fold),
        "refit": any(source["refit"] for source in sources),
        "runs": [SeedResult(stage=final.name, seed=None, best_epoch=None, scores={})] if folder else [],
        "scores": {},
    }


def _decided(run: Run, link: str) -> Stage | None:
    return next((stage for stage in run.stages if stage.name == f"decision/{link}"), None)


def _thresholds(stage: Stage) -> set[str]:
    return {"thresholds"} if stage.settings.get("thresholds") else set()


def _in_order(choices: Set[str]) -> list[str]:
    return [choice for choice in MARKS if choice in choices]
