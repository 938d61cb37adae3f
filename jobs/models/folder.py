"""What makes a folder a MODEL for `predict`, `evaluate` and `export`, whatever its kind."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from sarto.configs.errors import InputError
from sarto.configs.records import read_record, write_record
from sarto.configs.unfinished import explain_unfinished
from sarto.corpus.labelled.labels import InputForm
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.kinds import TASK_KINDS

if TYPE_CHECKING:
    import numpy as np

    from sarto.corpus.labelled.folder import TaskData

MODEL_FILE = "sarto_model.json"
ModelType = Literal["transformer", "fusion", "linear", "ensemble"]
ONNX_RECORD = "onnx.json"
"""A folder that has it holds `model.onnx` in place of its weights."""
WHOLE_GROUP = "all"
"""In a folded group's folder, the mean of all its models."""


@dataclass(frozen=True)
class Member:
    """One model of an ensemble."""

    path: str
    """Its folder, relative to the ensemble's."""
    weight: float = 1
    """How many times it counts, or in a stack, the factor of its logits. It is 0 for one that is left out."""


@dataclass(frozen=True)
class ModelInfo:
    model: ModelType
    task_kind: str
    labels: tuple[str, ...]
    """The task's classes or entity types, in the task's order."""
    settings: dict[str, Any]
    """The JSON dump of its `Training`, a sweep's winner applied; for an ensemble, its `method`."""
    seed: int | None = None
    best_epoch: int | None = None
    members: tuple[Member, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    """An export keeps here how its task read files: `columns`, `labels` and `label_separator`."""
    paired: bool = False
    """Whether it takes two texts for a row."""
    form: InputForm = field(default_factory=InputForm)
    thresholds: tuple[float, ...] | None = None
    """One for each label, where they were tuned."""
    temperature: float = 1.0
    """What its logits are divided by."""
    bias: tuple[float, ...] = ()
    """What a stack adds to the logit of each column."""

    @classmethod
    def for_task(cls, task: "TaskData", model: ModelType, settings: dict[str, Any], **more: Any) -> Self:
        return cls(model, task.kind, tuple(task.labels), settings, paired=task.paired, form=task.form, **more)

    @property
    def kind(self) -> TaskKind[Any]:
        return TASK_KINDS[self.task_kind].with_form(self.form).with_thresholds(self.thresholds)


class Predictor(Protocol):
    """A loaded model."""

    @property
    def info(self) -> ModelInfo: ...

    def probabilities(self, inputs: Sequence[Any], /) -> "np.ndarray":
        """Float32, with a row for each text or word. The task's kind names the columns and decodes them."""
        ...


def model_at(path: Path) -> Path:
    """The model that a user means by a path. A folded group's folder stands for the whole group."""
    whole = path / WHOLE_GROUP
    return whole if whole.is_symlink() or (whole / MODEL_FILE).is_file() else path


def write_model_info(folder: Path, info: ModelInfo) -> None:
    """A release that knows only format 1 would ignore these settings, and give other answers."""
    newer = info.paired or info.form or info.thresholds or info.bias or info.temperature != 1
    write_record(folder / MODEL_FILE, asdict(info), 2 if newer else 1)


def read_model_info(folder: Path) -> ModelInfo:
    try:
        record = read_record(folder / MODEL_FILE, version=2)
        record["labels"], record["bias"] = tuple(record["labels"]), tuple(record.get("bias", ()))
        record["thresholds"] = tuple(record.get("thresholds") or ()) or None
        record["members"] = tuple(Member(m["path"], m["weight"]) for m in record["members"])
        return ModelInfo(**{f.name: record[f.name] for f in fields(ModelInfo) if f.name in record})
    except (FileNotFoundError, NotADirectoryError):
        places = ("*", "ensembles/*", "finetune/*/*")  # A group's folder, or a run's.
        inside = [path.parent for place in places for path in sorted(folder.glob(f"{place}/{MODEL_FILE}"))]
        if inside:
            raise InputError(
                f"{folder} is not a model, but holds some. Name one, such as {inside[0]}."
            ) from None
        if unfinished := explain_unfinished(folder):
            raise InputError(unfinished) from None
        problem = f"has no {MODEL_FILE}" if folder.exists() else "does not exist"
        raise InputError(
            f"{folder} is not a model: it {problem}. Give a run's finetune/GROUP/ENCODER-seedN or "
            "ensembles/NAME, or a folder that `sarto export` wrote."
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / MODEL_FILE} is damaged ({error}). Copy the model again.") from None
