"""How an encoder was made, step by step.

An export stores the steps. A base's JSON files are copied into the store with it, so the steps reach the
cards of whatever is built on the export, in any workspace.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record
from sarto.corpus.labelled.folder import TASK_FILE
from sarto.corpus.records import CorpusRecord
from sarto.jobs.models.folder import MODEL_FILE
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.stages.pretrain.record import PretrainRecord
from sarto.jobs.stages.vocab.record import VocabRecord
from sarto.jobs.store.manifest import StoreEntry

LINEAGE_FILE = "sarto_lineage.json"


class TextSource(BaseModel):
    """A domain of a corpus, or a split of a task."""

    name: str
    count: int
    unit: str
    bytes: int | None = None


class AddedTerms(BaseModel):
    words: list[str]
    tokens_per_word_before: float | None
    tokens_per_word_after: float | None


class Pretrained(BaseModel):
    steps: int
    tokens: int
    held_out_loss_before: float | None
    held_out_loss_after: float | None


class LineageStep(BaseModel):
    """It either names the model that was started from, or says what was done to it."""

    model: str | None = None
    revision: str | None = None
    """None for a local folder."""
    summary: str | None = None
    keeps_weights: bool = True
    text: list[TextSource] = []
    terms: AddedTerms | None = None
    pretraining: Pretrained | None = None


def lineage_of(history: Sequence[StoreEntry]) -> list[LineageStep]:
    """The steps of an `encoder_history`, after any that its base brought."""
    steps = []
    for entry in history:
        if origin := entry.manifest.get("origin"):
            name = origin["model"] if origin["revision"] else Path(origin["model"]).name
            steps += [*read_lineage(entry.folder), LineageStep(model=name, revision=origin["revision"])]
        elif summary := (kind := KINDS[entry.manifest["kind"]]).describe(entry):
            pretraining: PretrainRecord | None = find_record(entry.folder / "pretrain.json")
            step = LineageStep(
                summary=summary,
                keeps_weights=kind.keeps_weights,
                text=list(_text(entry)),
                terms=_terms(entry),
                pretraining=Pretrained.model_validate(pretraining) if pretraining else None,
            )
            steps.append(step)
    return steps


def hub_parent(steps: Sequence[LineageStep]) -> str | None:
    """The nearest model on the hub that the weights come from."""
    for step in reversed(steps):
        if step.revision or not step.keeps_weights:
            return step.model
    return None


def read_lineage(folder: Path) -> list[LineageStep]:
    """The file may be a stranger's, and a fault in it is no reason to refuse a model."""
    try:
        record = find_record(folder / LINEAGE_FILE)
        return [LineageStep.model_validate(step) for step in record["steps"]] if record else []
    except (SartoError, ValueError, KeyError, TypeError):
        return [LineageStep(summary=f"Earlier steps are unknown: the base's {LINEAGE_FILE} cannot be read.")]


def write_lineage(folder: Path, steps: Sequence[LineageStep]) -> None:
    write_record(folder / LINEAGE_FILE, {"steps": [step.model_dump(exclude_defaults=True) for step in steps]})


def _text(entry: StoreEntry) -> Iterator[TextSource]:
    """What the step read. Pretraining reads it through its tokens."""
    if (entry.folder / MODEL_FILE).exists():  # A model's card has its task in a table.
        return
    reader = entry.input("tokens") or entry
    roles = reader.manifest["inputs"]
    for source in filter(None, (reader.input(role) for role in roles if role.startswith(("corpus", "task")))):
        corpus: CorpusRecord | None = find_record(source.folder / "corpus.json")
        for name, domain in corpus["domains"].items() if corpus else ():
            yield TextSource(name=name, count=domain["sentences"], unit="sentences", bytes=domain["bytes"])
        task, files = find_record(source.folder / TASK_FILE), source.manifest["settings"]
        for split, counts in task["splits"].items() if task else ():
            if split in reader.manifest["settings"].get("splits", [split]):
                name = Path(files.get(split) or files["train"]).name
                yield TextSource(name=name, count=counts["rows"], unit=f"{split} rows")


def _terms(entry: StoreEntry) -> AddedTerms | None:
    record: VocabRecord | None = find_record(entry.folder / "new_terms.json")
    if not record:
        return None
    rates = record["tokens_per_word"]["all"]
    return AddedTerms(
        words=[term["word"] for term in record["terms"]],
        tokens_per_word_before=rates["before"],
        tokens_per_word_after=rates["after"],
    )
