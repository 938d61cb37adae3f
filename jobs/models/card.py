"""The cards of models and encoders. They name no path, and of the data they quote only labels and terms."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sarto.configs.schema.training import Training
from sarto.configs.units import format_bytes
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.encoders.loading import read_config
from sarto.jobs.models.encoder_lineage import LINEAGE_FILE, LineageStep, hub_parent, lineage_of, read_lineage
from sarto.jobs.models.ensemble import member_folders
from sarto.jobs.models.folder import ModelInfo, read_model_info
from sarto.jobs.models.lineage import encoder_history, is_refitted, task_of
from sarto.jobs.stages.fold.splits import HELD_OUT, OUT_OF_FOLD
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
_TERMS_SHOWN = 30
_USE_OF_AN_ENCODER = """\
To build on it with Sarto, name this folder as a `base`. The cards of those models will repeat its lineage.

```yaml
encoders:
  shared: {base: THIS_FOLDER}
```

```python
from transformers import AutoModel, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("THIS_FOLDER")
model = AutoModel.from_pretrained("THIS_FOLDER")
```"""
_USE_OF_ONNX = """\
## Use

```sh
pip install 'sarto[onnx]'
sarto predict THIS_FOLDER texts.csv
```

"""


def model_card(model: Path) -> str:
    """Markdown, with the metadata that the Hugging Face hub reads."""
    info = read_model_info(model)
    members = [folder for folder, _ in member_folders(model)]
    labels = ", ".join(map(_text, info.labels))
    blocks = [
        _metadata(
            info.kind.pipeline,
            info.model == "transformer",
            [lineage_of(encoder_history(one)) for one in (model, *members)],
        ),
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


def encoder_card(export: Path) -> str:
    """From the lineage that the folder holds."""
    steps, config = read_lineage(export), read_config(export)
    size = f", with a vocabulary of {tokens:,} tokens" if (tokens := config.get("vocab_size")) else ""
    blocks = [
        _metadata("fill-mask", True, [steps]),
        "# Text encoder",
        f"A masked language model of type {_text(config['model_type'])}{size}. It was exported with Sarto.",
        "## Use",
        _USE_OF_AN_ENCODER,
        "## Lineage",
        _steps(steps),
    ]
    return "\n\n".join(blocks) + "\n"


def as_onnx_card(card: str, about: Sequence[str]) -> str:
    """A model's card, for its ONNX export. These paragraphs replace the use through transformers."""
    card = card.replace('\nlibrary_name: "transformers"\n', '\nlibrary_name: "onnx"\n', 1)
    use = _USE_OF_ONNX + "".join(f"{paragraph}\n\n" for paragraph in about)
    changed, found = re.subn(r"(?ms)^## Use\n.*?(?=^## |\Z)", lambda _: use, card, count=1)
    return changed if found else f"{card}\n{use}"


def _metadata(pipeline: str, opens_in_transformers: bool, lineages: Iterable[Sequence[LineageStep]]) -> str:
    fields: dict[str, Any] = {"pipeline_tag": pipeline, "tags": ["sarto"]}
    if opens_in_transformers:
        fields["library_name"] = "transformers"
    if from_hub := sorted(set(filter(None, map(hub_parent, lineages)))):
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


def _base_name(base: LineageStep | None) -> str:
    if not (base and base.model):
        return "not recorded"
    name = _text(base.model)
    return f"{name}, revision {_text(base.revision)}" if base.revision else f"the local model {name}"


def _base(model: Path, info: ModelInfo) -> Iterator[str]:
    if info.model != "linear":
        yield "## Encoder"
        yield _steps(lineage_of(encoder_history(model)))


def _steps(steps: Sequence[LineageStep]) -> str:
    """A list, oldest first."""
    lines = [] if steps and steps[0].model else [f"- Base: {_base_name(None)}."]
    for step in steps:
        if step.model:
            lines.append(f"- {'Shared, and taken as a base' if lines else 'Base'}: {_base_name(step)}.")
        else:
            lines += [f"- {_prose(step.summary or '')}", *(f"  - {fact}" for fact in _facts(step))]
    return "\n".join(lines)


def _facts(step: LineageStep) -> Iterator[str]:
    for text in step.text:
        size = f", {format_bytes(text.bytes)}" if text.bytes else ""
        yield f"Text: {_text(text.name)}, {text.count:,} {_prose(text.unit)}{size}."
    if terms := step.terms:
        more = f", and the others in `{LINEAGE_FILE}`" * (len(terms.words) > _TERMS_SHOWN)
        shown = ", ".join(map(_text, terms.words[:_TERMS_SHOWN])) or "none"
        yield f"New terms ({len(terms.words):,}): {shown}{more}."
        yield from _change("Tokens per word", terms.tokens_per_word_before, terms.tokens_per_word_after)
    if done := step.pretraining:
        yield f"Steps: {done.steps:,}. Tokens seen: {done.tokens:,}."
        yield from _change("Held-out loss", done.held_out_loss_before, done.held_out_loss_after)


def _change(what: str, before: float | None, after: float | None) -> Iterator[str]:
    if before is not None and after is not None:
        yield f"{what}: {before:.3f} before, {after:.3f} after."


def _members(model: Path, info: ModelInfo) -> Iterator[str]:
    yield "## Members"
    yield f"They are combined by `{info.settings['method']}`. Each has its own card."
    if folds := info.settings.get("folds"):
        yield f"Each learnt from all but one of the {folds} folds of train."
    rows = []
    for number, (folder, weight) in enumerate(member_folders(model), 1):
        member = read_model_info(folder)
        bases = [step for step in lineage_of(encoder_history(folder)) if step.model]
        base = "" if member.model in ("linear", "ensemble") else _base_name(bases[-1] if bases else None)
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


def _prose(value: str) -> str:
    """A sentence from a lineage, which a stranger may have written. It can make no link, tag or new line."""
    return re.sub(r"[\\<\[\]]", r"\\\g<0>", _printable(value))


def _text(value: str) -> str:
    """A user's word as a code span, in which Markdown obeys nothing but a table's bar."""
    shown = _printable(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    padded = f" {shown} " if "`" in shown else shown
    return fence + padded.replace("|", "\\|") + fence


def _printable(value: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in value)
