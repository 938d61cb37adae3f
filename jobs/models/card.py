"""A model card: base, data, settings and scores. It names no path and quotes no text of the data."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sarto.configs.schema.training import Training
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.models.ensemble import member_folders
from sarto.jobs.models.folder import ModelInfo, read_model_info
from sarto.jobs.models.lineage import encoder_history, is_refitted, task_of
from sarto.jobs.stages.fold.splits import HELD_OUT, OUT_OF_FOLD
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.store.manifest import Origin
from sarto.jobs.tasks.predictions import read_scores
from sarto.jobs.tasks.scored_split import class_cells, headline

CARD_FILE = "README.md"

_MODELS = {
    "transformer": "A fine-tuned encoder",
    "fusion": "A fine-tuned encoder fused with character and word BiLSTMs",
    "linear": "A linear model on character n-grams",
    "ensemble": "An ensemble",
}
_FOR_EVERY_MODEL = ("max_chars", "romanize", "class_weights", "refit")


def model_card(model: Path) -> str:
    """Markdown, with the metadata that the Hugging Face hub reads."""
    info = read_model_info(model)
    members = [folder for folder, _ in member_folders(model)]
    labels = ", ".join(map(_text, info.labels))
    blocks = [
        _metadata(info, [model, *members]),
        f"# {info.kind.title}",
        f"{_MODELS[info.model]}, trained with Sarto. It {' '.join([info.kind.verb, labels]).strip()}.",
        *_use(info),
        *(_members(model, info) if members else _base(model, info)),
        *_data(model),
        *_settings(info, HELD_OUT in read_scores(model)),
        *_decision(model, info),
        *_scores(model),
    ]
    return "\n\n".join(blocks) + "\n"


def _metadata(info: ModelInfo, models: Sequence[Path]) -> str:
    fields: dict[str, Any] = {"pipeline_tag": info.kind.pipeline, "tags": ["sarto"]}
    if info.model == "transformer":
        fields["library_name"] = "transformers"
    derived = (m for m in models if all(KINDS[e.manifest["kind"]].keeps_weights for e in encoder_history(m)))
    origins = filter(None, map(_origin, derived))
    if from_hub := sorted({origin["model"] for origin in origins if origin["revision"]}):
        fields["base_model"] = from_hub
    return "\n".join(["---", *(f"{name}: {json.dumps(value)}" for name, value in fields.items()), "---"])


def _use(info: ModelInfo) -> Iterator[str]:
    yield "## Use"
    yield "```sh\nsarto predict THIS_FOLDER texts.csv\n```"
    if info.paired:
        yield "It takes pairs of texts, from the columns that its task named or from `text` and `text_pair`."
    if info.model != "transformer":
        return
    yield (
        "```python\nfrom transformers import pipeline\n\n"
        f'model = pipeline("{info.kind.pipeline}", "THIS_FOLDER", {info.kind.pipeline_option})\n'
        + ('model({"text": "The first text", "text_pair": "The second"})\n' if info.paired else "")
        + "```"
    )
    yield from filter(None, [info.kind.pipeline_caveat])
    steps = ["romanised"] * info.settings["romanize"] + ["trimmed"] * bool(info.settings["max_chars"])
    if steps:
        yield (
            f"The model learnt from text that was {' and '.join(steps)}. `sarto predict` does the same to "
            "its input; `pipeline` does not."
        )


def _origin(model: Path) -> Origin | None:
    history = encoder_history(model)
    return history[0].manifest.get("origin") if history else None


def _base_name(model: Path) -> str:
    if not (origin := _origin(model)):
        return "not recorded"
    if origin["revision"]:
        return f"{_text(origin['model'])}, revision {_text(origin['revision'])}"
    return f"the local model {_text(Path(origin['model']).name)}"


def _base(model: Path, info: ModelInfo) -> Iterator[str]:
    if info.model != "linear":
        yield "## Encoder"
        changes = (KINDS[entry.manifest["kind"]].describe(entry) for entry in encoder_history(model))
        steps = [f"Base: {_base_name(model)}.", *filter(None, changes)]
        yield "\n".join(f"- {step}" for step in steps)


def _members(model: Path, info: ModelInfo) -> Iterator[str]:
    yield "## Members"
    yield f"They are combined by `{info.settings['method']}`. Each has its own card."
    if folds := info.settings.get("folds"):
        yield f"Each learnt from all but one of the {folds} folds of train."
    rows = []
    for number, (folder, weight) in enumerate(member_folders(model), 1):
        member = read_model_info(folder)
        base = "" if member.model in ("linear", "ensemble") else _base_name(folder)
        rows.append([f"[{number}](members/{number}/{CARD_FILE})", member.model, base, member.seed, weight])
    yield _table(["Member", "Model", "Base", "Seed", "Weight"], rows)


def _data(model: Path) -> Iterator[str]:
    yield "## Data"
    task = task_of(model)
    if task is None:
        yield "Not recorded: the model was exported from outside its workspace."
        return
    files, rows = task.manifest["settings"], []
    for split, counts in open_task(task.folder).splits.items():
        name = _text(Path(files[split]).name) if files.get(split) else ""
        rows.append([split, name, f"{counts['rows']:,}", f"{counts['seen']:,}"])
    yield _table(["Split", "File", "Rows", "Rows whose text is also in train"], rows)
    if not files.get("dev"):
        yield "Dev was set aside from the training file."


def _settings(info: ModelInfo, one_fold: bool) -> Iterator[str]:
    if info.model == "ensemble":
        return
    settings = Training.model_validate(info.settings).model_dump()
    if info.model == "linear":
        settings = {name: settings[name] for name in ("linear_c", *_FOR_EVERY_MODEL)}
    else:
        del settings["linear_c"], settings["micro_batch_tokens"]
    rows = [[f"`{name}`", str(value).lower()] for name, value in settings.items() if value is not None]
    yield "## Settings"
    yield _table(["Setting", "Value"], [*rows, ["seed", info.seed]])
    if info.best_epoch:
        rows_scored = "the fold of train that it held out" if one_fold else "dev"
        yield f"Epoch {info.best_epoch} scored best on {rows_scored}."


def _decision(model: Path, info: ModelInfo) -> Iterator[str]:
    if not info.thresholds and info.temperature == 1:
        return
    yield "## Thresholds and calibration"
    rows = "out-of-fold predictions" if OUT_OF_FOLD in read_scores(model) else "dev"
    yield f"These were fitted on {rows}. `sarto predict` applies them, and plain transformers does not."
    if info.temperature != 1:
        yield f"The logits are divided by {info.temperature:g}."
    if info.thresholds:
        names = map(_text, info.kind.columns(info.labels))
        yield _table(["Label", "Threshold"], zip(names, info.thresholds, strict=True))


def _scores(model: Path) -> Iterator[str]:
    scored = {split: scores for split, scores in read_scores(model).items() if scores}
    if not scored:
        return
    parts = scored | {f"{split}, not in train": s["unseen"] for split, s in scored.items()}
    rows = [[name, *headline(scores).values()] for name, scores in sorted(parts.items()) if scores]
    yield "## Scores"
    yield _table(["Split", *headline(scored["dev"])], rows)
    unit = "In percent. " if "accuracy" in scored["dev"] else ""
    yield f"{unit}Scores are optimistic on rows that picked the epoch, settings, members or thresholds."
    if is_refitted(model):
        yield (
            "The last fit was on train and dev together. The dev scores are those of the fit before it, on "
            "train alone: scoring this model on dev would flatter it."
        )
    split = "test" if "test" in scored else "dev"
    if classes := scored[split].get("classes"):
        rows = [[_text(c["label"]), *(cell.text for cell in class_cells(c)[1:])] for c in classes]
        yield _table([f"Label, on {split}", "Precision", "Recall", "F1", "Support"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        f"| {' | '.join('' if cell is None else str(cell) for cell in line)} |" for line in lines
    )


def _text(value: str) -> str:
    """A user's word as a code span, in which Markdown obeys nothing but a table's bar."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in value)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    padded = f" {shown} " if "`" in shown else shown
    return fence + padded.replace("|", "\\|") + fence
