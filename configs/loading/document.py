"""A YAML file and its overrides as plain values, with the place where each was written.

PyYAML parses, but the values are typed here, as YAML 1.2 would: to YAML 1.1, `no` is false, `5e-5` is text
and `24:00:00` is 86400, and a repeated key silently wins.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sarto.configs.errors import InputError
from sarto.configs.schema.values import Number, Text

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000
VARY = "vary"
"""The one section whose own keys have dots."""

Key = tuple[str | int, ...]


@dataclass
class Document:
    source: str
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, str] = field(default_factory=dict)
    removed: list[Key] = field(default_factory=list)
    """Keys that an override removed although they were not there: harmless, or a slip of the pen."""

    def place(self, key: Key) -> str:
        """Where a key, or the nearest one above it, was written."""
        above = (key[:length] for length in range(len(key), 0, -1))
        return next((self.places[start] for start in above if start in self.places), self.source)

    def override(self, assignment: str, prefix: str = "") -> None:
        """Apply `dotted.key=value`. It replaces what is at the key, and `null` removes it."""
        place = f"override {assignment!r}"
        dotted, equals, text = assignment.removeprefix(prefix).partition("=")
        key = tuple(dotted.split("."))
        if not equals or not all(key):
            raise InputError(f"{place}: write it as key=value, such as finetune.main.epochs=3.")
        if key[0] == VARY and key[1:]:
            key = (VARY, ".".join(key[1:]))
        elif isinstance(varied := self.values.get(VARY), dict):
            varied.pop(dotted, None)  # An override holds a key to one value.
            if outer := next((other for other in varied if dotted.startswith(f"{other}.")), None):
                raise InputError(f"{place}: `vary` replaces all of {outer}. Override vary.{outer} instead.")
        self.forget_places(key, place)
        builder = _Builder(self.places, Path.cwd(), place, numbered=False)
        # Only lists, mappings and quoted text are YAML, so that `a #1.csv` and `a: b` stay whole.
        self.put(key, builder.parse(text, key) if text[:1] in tuple("[{'\"") else builder.scalar(text), place)

    def forget_places(self, key: Key, place: str) -> None:
        """From now on, all that is at a key was written in this place."""
        self.places = {at: where for at, where in self.places.items() if at[: len(key)] != key}
        self.places[key] = place

    def put(self, key: tuple[str, ...], value: Any, place: str) -> None:
        """None removes the key."""
        *parents, last = key
        mapping = self.values
        for depth, name in enumerate(parents, 1):
            if mapping.get(name) is None:
                if value is None:
                    self.removed.append(key)
                    return
                mapping[name] = {}
                self.places[key[:depth]] = place
            mapping = mapping[name]
            if not isinstance(mapping, dict):
                raise InputError(f"{place}: {'.'.join(key[:depth])} has no keys. Replace it as a whole.")
        if value is not None:
            mapping[last] = value
        elif last in mapping:
            del mapping[last]
        else:
            self.removed.append(key)


def read_document(path: Path, folder: Path, source: str) -> Document:
    """Read a file whose paths are relative to `folder`, and which messages call `source`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{source} is over {MAX_BYTES // 2**20} MB, too large for settings. Is it data?")
    document = Document(source)
    values = _Builder(document.places, folder, source, numbered=True).parse(content, ())
    if not isinstance(values, dict | None):
        raise InputError(f"{source}: expected settings, as lines of `key: value`.")
    document.values = values or {}
    return document


def python_document(values: Mapping[str, Any], folder: Path, source: str) -> Document:
    """The same for a dictionary, which is copied. It may hold paths, tuples, ranges and NumPy's numbers."""
    builder = _Builder({}, folder, source, numbered=False)
    return Document(source, builder.adopt(values, ()))


@dataclass
class _Builder:
    places: dict[Key, str]
    folder: Path
    source: str
    numbered: bool
    count: int = 0

    def parse(self, content: str | bytes, key: Key) -> Any:
        try:
            node = yaml.compose(content, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            cause = ", ".join(filter(None, (error.context, error.problem)))
            raise InputError(f"{self._at(error.problem_mark)}: not valid YAML: {cause}.") from None
        except yaml.reader.ReaderError as error:
            raise InputError(
                f"{self.source}, position {error.position}: {error.reason}. Save the file as UTF-8 text."
            ) from None
        except RecursionError:
            raise InputError(f"{self.source}: nested more than {MAX_DEPTH} levels deep.") from None
        return self._build(node, key) if node else None

    def scalar(self, text: str, quoted: bool = False) -> Any:
        if not quoted:
            if text in ("", "~", "null", "Null", "NULL"):
                return None
            if text.lower() in ("true", "false"):
                return text.lower() == "true"
            if re.fullmatch(r"-?(0|[1-9][0-9]{0,30})", text):
                return int(text)
            if re.fullmatch(r"-?([0-9]*\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?", text):
                number = Number(text)
                number.spelling = text
                return number
        written = Text(text)
        written.folder = self.folder
        return written

    def adopt(self, value: Any, key: Key) -> Any:
        self.count += 1
        if len(key) > MAX_DEPTH or self.count > MAX_VALUES:
            raise InputError(f"{self.source}: more than {MAX_DEPTH} levels or {MAX_VALUES:,} values.")
        value = value.tolist() if hasattr(value, "tolist") else value
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, str | os.PathLike):
            return self.scalar(os.fsdecode(value), quoted=True)
        if isinstance(value, Mapping):
            return {str(name): self.adopt(item, (*key, str(name))) for name, item in value.items()}
        if isinstance(value, Sequence) and not isinstance(value, bytes):
            return [self.adopt(item, (*key, index)) for index, item in enumerate(value)]
        raise InputError(
            f"{self.source}: {'.'.join(map(str, key))}: a {type(value).__name__} cannot be a setting. "
            "Use text, numbers, lists and dictionaries."
        )

    def _at(self, mark: yaml.Mark | None) -> str:
        return f"{self.source} line {mark.line + 1}" if self.numbered and mark else self.source

    def _build(self, node: yaml.Node, key: Key) -> Any:
        self.count += 1
        if len(key) > MAX_DEPTH or self.count > MAX_VALUES:
            raise InputError(
                f"{self._at(node.start_mark)}: more than {MAX_DEPTH} levels or {MAX_VALUES:,} values. "
                "Does an alias refer to itself?"
            )
        if isinstance(node, yaml.ScalarNode):
            return self.scalar(node.value, quoted=bool(node.style))
        if isinstance(node, yaml.SequenceNode):
            self.places.update({(*key, i): self._at(item.start_mark) for i, item in enumerate(node.value)})
            return [self._build(item, (*key, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for name, (name_node, value_node) in self._entries(node, 0).items():
            self.places[(*key, name)] = self._at(name_node.start_mark)
            mapping[name] = self._build(value_node, (*key, name))
        return mapping

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own entries, over those that `<<` merges in."""
        self.count += 1
        if not isinstance(node, yaml.MappingNode) or depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise InputError(f"{self._at(node.start_mark)}: `<<` takes other mappings, as in `<<: *anchor`.")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for name_node, value_node in node.value:
            place = self._at(name_node.start_mark)
            if not isinstance(name_node, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be a plain word.")
            if (name := name_node.value) in own:
                first = own[name][0].start_mark.line + 1
                raise InputError(f"{place}: the key '{name}' is repeated from line {first}. Keep one.")
            own[name] = (name_node, value_node)
        if "<<" not in own:
            return own
        merged = own.pop("<<")[1]
        for other in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
            own = self._entries(other, depth + 1) | own
        return own
