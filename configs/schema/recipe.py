"""The recipe: what to compute."""

from typing import Annotated, Any

from pydantic import Field

from sarto.configs.schema.corpus import Corpus
from sarto.configs.schema.distill import Distill
from sarto.configs.schema.ensemble import Ensemble
from sarto.configs.schema.finetune import Finetune
from sarto.configs.schema.pretrain import Pretrain
from sarto.configs.schema.script import Script
from sarto.configs.schema.script_output import ModelLocation
from sarto.configs.schema.section import Section
from sarto.configs.schema.task import Task
from sarto.configs.schema.values import Line, Name, OneOrMore
from sarto.configs.schema.vocab import FillMask, Scratch, Trim, Vocab
from sarto.configs.task_kinds import ChosenMetric


class Encoder(Section):
    """A pretrained encoder, and any steps that adapt it."""

    base: ModelLocation
    """The model to start from. Sarto looks for another encoder in the recipe, then a folder, then a model on
    the Hugging Face hub. For a script's output, write `{script: NAME}`."""
    revision: Line | None = None
    """A branch, tag or commit on the hub. The workspace pins the commit that it first downloads."""
    trust_remote_code: bool = False
    """Run the Python code that comes with the base, if it has any. Read that code first."""
    scratch: Scratch | None = None
    """Start from a new tokenizer and random weights."""
    trim: Trim | None = None
    """Remove the tokens that your text does not use. This happens before `vocab` adds terms."""
    vocab: Vocab | None = None
    """Add a corpus's terms to the vocabulary."""
    pretrain: Pretrain | None = None
    """Continue masked language model training. This happens after `vocab` adds terms."""


class Report(Section):
    """What the result tables show."""

    baselines: Annotated[tuple[Line, ...], OneOrMore] = ()
    """The model that a task's other models are compared with, by its name in the tables, such as
    `main/mbert`. Give at most one for each task. The default is the task's linear model."""
    metric: ChosenMetric | None = None
    """The main score of the tables, used to compare models. It applies to the tasks that have this metric.
    The default depends on the kind of task, as in fine-tuning."""


class Recipe(Section):
    """A recipe's entries refer to each other by name. Sarto works out the stages and their order."""

    name: Name = "run"
    """The run's name, and its folder in the workspace. The default is the recipe file's name."""
    corpora: dict[Name, Corpus] = Field(default_factory=dict)
    """Unlabelled text."""
    tasks: dict[Name, Task] = Field(default_factory=dict)
    """Labelled data."""
    encoders: dict[Name, Encoder] = Field(default_factory=dict)
    """Pretrained and adapted encoders."""
    fill_mask: dict[Name, FillMask] = Field(default_factory=dict)
    """Fill-mask tests."""
    finetune: dict[Name, Finetune] = Field(default_factory=dict)
    """Groups of fine-tuned models."""
    ensembles: dict[Name, Ensemble] = Field(default_factory=dict)
    """Ensembles of those groups."""
    distill: dict[Name, Distill] = Field(default_factory=dict)
    """Small models that learn from an ensemble or a group."""
    scripts: dict[Name, Script] = Field(default_factory=dict)
    """Your own programs."""
    report: Report = Report()
    """What the result tables show."""
    vary: dict[str, tuple[Any, ...]] = Field(default_factory=dict)
    """Dotted keys, each with a list of values. Every combination runs as a [variant](variants.md)."""

    def encoder_names(self) -> list[str]:
        """All that can be named as an encoder: each one, and its kept steps as `NAME@STEP`."""
        steps = {name: e.pretrain.keep_steps if e.pretrain else () for name, e in self.encoders.items()}
        return [name + at for name in steps for at in ("", *(f"@{step}" for step in sorted(steps[name])))]
