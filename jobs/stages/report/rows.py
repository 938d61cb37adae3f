"""The rows of a task's tables: each is a group's seeds on one encoder, or an ensemble, as yet unscored."""

from sarto.configs.schema.recipe import Finetune, Recipe
from sarto.configs.schema.training import Training
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.jobs.sweep.ledger import SEARCH_FILE, best, read_ledger
from sarto.jobs.tasks.records import ModelResult, SeedResult
from sarto.jobs.tasks.scored_split import MARKS


def rows_of(run: Run, recipe: Recipe, task: str) -> list[ModelResult]:
    """Linear models first, as the floor; then the other groups and the ensembles, in the recipe's order."""
    groups = [(name, group) for name, group in recipe.finetune.items() if group.task == task]
    groups.sort(key=lambda item: item[1].model != "linear")
    rows = [row for name, group in groups for row in _group_rows(run, name, group)]
    ensembles = [s for s in run.stages if s.kind == "ensemble" and s.labels["task"] == task]
    return rows + [_ensemble_row(run, recipe, stage, rows) for stage in ensembles]


def _group_rows(run: Run, name: str, group: Finetune) -> list[ModelResult]:
    stages = [s for s in run.stages if s.kind in ("trial", "linear") and s.labels["group"] == name]
    if group.search:
        return [_group_row(run, name, name, group, _winning_encoder(run, name, group), stages)]
    if len(group.encoders) < 2:
        return [_group_row(run, name, name, group, next(iter(group.encoders), None), stages)]
    return [
        _group_row(run, f"{name}/{e}", name, group, e, [s for s in stages if s.labels["encoder"] == e])
        for e in group.encoders
    ]


def _winning_encoder(run: Run, name: str, group: Finetune) -> str | None:
    folder = run.output(next(s for s in run.stages if s.kind == "search" and s.labels["group"] == name))
    winner = best(read_ledger(folder / SEARCH_FILE)) if folder else None
    return None if winner is None or winner.encoder is None else group.encoders[winner.encoder]


def _group_row(
    run: Run, title: str, name: str, group: Finetune, encoder: str | None, stages: list[Stage]
) -> ModelResult:
    infos = [(stage, read_model_info(folder)) for stage in stages if (folder := run.output(stage))]
    training = Training.model_validate(infos[0][1].settings) if infos else group.training()
    picked = {"epoch": training.model != "linear" and training.epochs > 1, "settings": bool(group.search)}
    return {
        "name": title,
        "model": training.model,
        "group": name,
        "encoder": encoder,
        "settings": training.model_dump(mode="json", exclude_defaults=True, exclude={"model"}),
        "planned": len(stages),
        "complete": len(infos) == len(stages),
        "picked_on_dev": [choice for choice in MARKS if picked.get(choice)],
        "refit": training.refit,
        "runs": [
            SeedResult(stage=stage.name, seed=stage.labels["seed"], best_epoch=info.best_epoch, scores={})
            for stage, info in infos
        ],
        "scores": {},
    }


def _ensemble_row(run: Run, recipe: Recipe, stage: Stage, groups: list[ModelResult]) -> ModelResult:
    name, folder = stage.labels["ensemble"], run.output(stage)
    ensemble = recipe.ensembles[name]
    members = [stage.inputs[f"member.{i}"] for i in range(len(stage.inputs) - 1)]
    weights = [m.weight for m in read_model_info(folder).members] if folder else [None] * len(members)
    # What its members took from dev is in its own score too.
    sources = [row for row in groups if row["group"] in ensemble.members]
    picked = {choice for source in sources for choice in source["picked_on_dev"]}
    picked |= {"members"} if ensemble.method == "greedy" else set()
    return {
        "name": f"{name} ({ensemble.method})",
        "model": "ensemble",
        "ensemble": name,
        "settings": ensemble.model_dump(mode="json", exclude_none=True, exclude={"members"}),
        "members": [{"stage": m, "weight": weight} for m, weight in zip(members, weights, strict=True)],
        "planned": 1,
        "complete": folder is not None,
        "picked_on_dev": [choice for choice in MARKS if choice in picked],
        "refit": any(source["refit"] for source in sources),
        "runs": [SeedResult(stage=stage.name, seed=None, best_epoch=None, scores={})] if folder else [],
        "scores": {},
    }
