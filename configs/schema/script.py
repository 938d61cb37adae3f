"""A recipe's `scripts`: the user's own programs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializationInfo,
    WithJsonSchema,
    field_serializer,
    field_validator,
    model_validator,
)

from sarto.configs.errors import suggest
from sarto.configs.schema.pretrain import EncoderName
from sarto.configs.schema.script_output import InnerPath, check_inner_path
from sarto.configs.schema.search import Range, Search
from sarto.configs.schema.section import EXECUTION, Section
from sarto.configs.schema.values import FOR_LOADING, Line, Location, Name, OneOrMore, locate

OWN_PLACEHOLDERS = ("seed", "out", "checkpoints", "metrics")
SOURCES = ("encoder", "script", "corpus", "task")

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_][\w-]*\})\}|(\$?)\{([A-Za-z_][\w-]*)\}")
_LOWER_IS_BETTER = re.compile(r"(loss|errors?|perplexity|(?<![a-z])(ppl|nll|r?mse|mae|wer|cer))(?![a-z])")

Value = bool | int | float | str


def fill(word: str, values: Mapping[str, Value]) -> str:
    """One word of a command, with its placeholders replaced. What a value holds is never looked at again."""

    def replace(match: re.Match[str]) -> str:
        escaped, dollar, name = match.groups()
        return escaped or (match[0] if dollar else _spell(values[name]))

    return _PLACEHOLDER.sub(replace, word)


def placeholders(word: str) -> list[str]:
    """`${name}` is a shell's variable, and `{{name}}` stands for `{name}` itself."""
    return [name for _, dollar, name in _PLACEHOLDER.findall(word) if name and not dollar]


def _spell(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _as_value(value: Any) -> Value:
    for kind in (bool, int, float, str):
        if isinstance(value, kind) and "\0" not in str(value):
            return kind(value)
    given = "nothing" if value is None else repr(value)
    raise ValueError(f"expected one number, word, true or false, not {given}. Put other text in quotes")


def _as_word(value: Any) -> str:
    if isinstance(value, dict) and list(value.values()) == [None]:
        raise ValueError(f'YAML reads this as a mapping. Put it in quotes: "{{{next(iter(value))}}}"')
    return getattr(value, "spelling", None) or _spell(_as_value(value))


Word = Annotated[str, BeforeValidator(_as_word), WithJsonSchema({"type": ["string", "number", "boolean"]})]


class ScriptInput(Section):
    """One input of a script. Write a plain path, or name one encoder, script, corpus or task."""

    encoder: EncoderName | None = None
    """An encoder, as a Hugging Face folder."""
    script: Name | None = None
    """Another script's output folder. If that script has `seeds`, it has a subfolder `seedN` for each."""
    corpus: Name | None = None
    """A corpus, as a folder of Arrow shards."""
    task: Name | None = None
    """A task, as a folder of Arrow files."""
    path: Line = ""
    """A file inside that folder. Without any of the other keys, the path of your own file or folder."""

    @model_validator(mode="before")
    @classmethod
    def _has_one_source(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        named = [source for source in SOURCES if given.get(source) is not None]
        if len(named) > 1 or not (named or given.get("path") or given.keys() - cls.model_fields.keys()):
            raise ValueError(f"give a path, or one of {', '.join(f'{{{s}: NAME}}' for s in SOURCES)}")
        path = given.get("path") or ""
        return given | {"path": check_inner_path(str(path)) if named else path and locate(path)}

    @field_serializer("path")
    def _keep_dollars(self, path: str, info: SerializationInfo) -> str:
        return path.replace("$", "$$") if info.context == FOR_LOADING and not self.source else path

    @property
    def source(self) -> tuple[str, str] | None:
        """Such as `("encoder", "mbert")`. None for a path of the user's."""
        return next(((source, name) for source in SOURCES if (name := getattr(self, source))), None)


_PATH_ALONE = BeforeValidator(
    lambda given: given if isinstance(given, dict | ScriptInput) else {"path": given},
    json_schema_input_type=str | ScriptInput,
)


class ScriptSearch(Search):
    """A hyperparameter sweep over a script's parameters. Each report of the metric counts as one epoch."""

    metric: Line
    """The metric that ranks the trials. A trial's score is the best value that it reports."""
    mode: Literal["max", "min"] | None = None
    """Whether to maximise or minimise the metric. The default is `min` if its name contains `loss`, `error`,
    `perplexity`, `rmse` or similar, and otherwise `max`."""
    space: dict[str, Range] = Field(min_length=1)
    """The range of each parameter to search. Other parameters keep their values from `params`."""
    grace_epochs: PositiveInt = 1
    """The number of times a trial reports the metric before it can be stopped early."""

    @field_validator("space")
    @classmethod
    def _ranges_fit_their_settings(cls, space: dict[str, Range]) -> dict[str, Range]:
        return {name: _check_range(name, space[name]) for name in sorted(space)}

    @property
    def direction(self) -> Literal["max", "min"]:
        return self.mode or ("min" if _LOWER_IS_BETTER.search(self.metric.lower()) else "max")

    def fitted(self, params: Mapping[str, Value]) -> Self:
        """Whole ends give whole numbers, unless they are 0 and 1 or the value in `params` is a fraction."""
        space = dict(self.space)
        for name, values in self.space.items():
            if not values.choice:
                low, high = ends = values.bounds
                whole = all(isinstance(end, int) for end in ends) and ends != (0, 1)
                if not whole or isinstance(params.get(name), float):
                    ends = float(low), float(high)
                space[name] = Range(uniform=ends) if values.uniform else Range(loguniform=ends)
        return self.model_copy(update={"space": space})


def _check_range(name: str, values: Range) -> Range:
    if values.choice:
        choice = tuple(map(_as_value, values.choice))
        if repeated := [value for position, value in enumerate(choice) if value in choice[:position]]:
            raise ValueError(f"`{name}` lists {repeated[0]!r} twice. Remove one")
        return Range(choice=choice)
    low, high = values.bounds
    if low >= high or (values.loguniform and low <= 0):
        advice = "Put the lower end first" if low >= high else "A `loguniform` range starts above 0"
        raise ValueError(f"`{name}` ranges from {low} to {high}. {advice}")
    return values


class Script(Section):
    """Your own program, in any language."""

    command: tuple[Word, ...] = Field(min_length=1)
    """The program and its arguments, as a list. It is not run through a shell. `{NAME}` is a placeholder for
    one of `inputs` or `params`, or for `seed`, `out`, `checkpoints` or `metrics`."""
    inputs: dict[Name, Annotated[ScriptInput, _PATH_ALONE]] = Field(default_factory=dict)
    """The files and stages that the script reads. It waits for them, and is rerun when one changes."""
    params: dict[Name, Annotated[Value, BeforeValidator(_as_value)]] = Field(default_factory=dict)
    """Values for the command's placeholders."""
    seeds: Annotated[tuple[NonNegativeInt, ...], OneOrMore] = ()
    """The script runs once for each seed. By default it runs once, and `{seed}` is 1."""
    resources: Literal["corpus", "pretrain", "finetune"] = "finetune"
    """The resource class. `corpus` runs one CPU process. `pretrain` runs one process for each rank, with
    torchrun's environment variables. `finetune` runs one Ray Tune trial, with the site's `gpus_per_trial`."""
    metrics: InnerPath | None = None
    """The path in `{out}` where the script writes its metrics: a JSON or JSON Lines file,
    `trainer_state.json`, or a folder of TensorBoard events. By default, Sarto reads JSON lines from the file
    `{metrics}`."""
    search: ScriptSearch | None = None
    """Run a hyperparameter sweep first, then run the best parameters on each seed."""
    signal: Annotated[Literal["TERM", "INT", "HUP", "USR1", "USR2"], EXECUTION] = "TERM"
    """The signal that tells the program to save and exit."""
    code: Annotated[tuple[Location, ...], OneOrMore] = ()
    """The script's source code, as files, folders or globs. By default, Sarto finds it by following the
    command and its imports."""
    folder: Location = ""
    """The working directory. The script runs in a copy of it. The default is the recipe's folder."""

    @model_validator(mode="before")
    @classmethod
    def _runs_where_it_was_written(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("folder"):
            return given
        words = given.get("command")
        folders = [getattr(word, "folder", None) for word in words] if isinstance(words, list) else []
        return given | {"folder": str(next(filter(None, folders), Path.cwd()))}

    @field_validator("command", mode="before")
    @classmethod
    def _is_no_shell_line(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError("write the command as a list of words, such as [python, train.py, --lr, 3e-5]")
        return command

    @field_validator("signal", mode="before")
    @classmethod
    def _is_a_short_name(cls, name: Any) -> Any:
        return name.upper().removeprefix("SIG") if isinstance(name, str) else name

    @model_validator(mode="after")
    def _knows_its_placeholders(self) -> Self:
        searched = self.search.space if self.search else {}
        names = [*OWN_PLACEHOLDERS, *self.inputs, *dict.fromkeys([*self.params, *searched])]
        for name in names:
            if names.count(name) > 1:
                hint = " List seeds under `seeds`" if name == "seed" else " Rename the input or parameter"
                raise ValueError(f"{{{name}}} would have two meanings.{hint}")
        for name in self.placeholders:
            if name not in names:
                raise ValueError(
                    f"the command has an unknown placeholder {{{name}}}. {suggest(name, names)} "
                    f"To pass the braces on, write {{{{{name}}}}}"
                )
        for name in searched:
            if name not in self.placeholders:
                raise ValueError(f"`{name}` is searched, but the command has no {{{name}}}. Add it")
        if self.search and self.resources == "pretrain":
            raise ValueError("a sweep's trial is one process. Remove `search`, or set `resources: finetune`")
        return self

    @property
    def placeholders(self) -> list[str]:
        return [name for word in self.command for name in placeholders(word)]
