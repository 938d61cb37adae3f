"""A document checked against its schema, with every fault explained at its place."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError

from sarto.configs.errors import InputError, suggest
from sarto.configs.loading.document import Document, Key
from sarto.configs.schema.section import Section

S = TypeVar("S", bound=Section)

Fault = tuple[Key, str]

_ONE_VALUE = ("float_type", "int_type", "bool_type", "string_type", "literal_error")


def validate(document: Document, schema: type[S]) -> S:
    refuse(
        document, (fault for key in document.removed for fault in _needless_removal(document, schema, key))
    )
    # A section with nothing under its heading is an empty one.
    values = {k: v for k, v in document.values.items() if v is not None or k not in schema.model_fields}
    try:
        return schema.model_validate(values)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False)
    misspelt = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
    faults: dict[Key, str] = {}
    for error in errors:
        key = _written_part(error, values)
        follows = error["type"] == "too_short" and any(other[: len(key)] == key for other in faults)
        if not follows and not (error["type"] == "missing" and error["loc"][:-1] in misspelt):
            faults.setdefault(key, _explain(error, schema, ".".join(map(str, key))))
    raise _refusal(document, faults.items())


def refuse(document: Document, faults: Iterable[Fault]) -> None:
    """Raise one error for all the faults, if there are any."""
    if found := list(faults):
        raise _refusal(document, found)


def _refusal(document: Document, faults: Iterable[Fault]) -> InputError:
    lines = []
    for key, message in faults:
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
        lines.append(": ".join(filter(None, (document.place(key), dotted, message))))
    return InputError("\n".join(lines))


def _written_part(error: Mapping[str, Any], values: Any) -> Key:
    """Pydantic's location, less the steps that it adds for unions and for the keys of mappings."""
    key: Key = ()
    for part in error["loc"]:
        held = values if isinstance(values, dict) else range(len(values)) if isinstance(values, list) else ()
        if part not in held:
            return (*key, part) if error["type"] == "missing" and isinstance(values, dict) else key
        key, values = (*key, part), values[part]
    return key


def _explain(error: Mapping[str, Any], schema: type[Section], dotted: str) -> str:
    given = "nothing" if error["input"] is None else repr(error["input"])
    if isinstance(error["input"], list) and error["type"] in _ONE_VALUE and "vary" in schema.model_fields:
        return f"this takes one value, not a list. To run each, write `vary: {{{dotted}: {given}}}`."
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key. {suggest(str(error['loc'][-1]), _keys_at(schema, error['loc'][:-1]))}"
        case "missing":
            return "this setting is required. Add it."
        case "value_error":
            message = str(error["ctx"]["error"])
            return message if message.endswith((".", "?")) else f"{message}."
        case "literal_error":
            choices = [word.strip("'") for word in error["ctx"]["expected"].replace(" or ", ", ").split(", ")]
            return f"{given} is not a valid choice. {suggest(str(error['input']), choices)}"
        case "model_type" | "dict_type":
            return f"expected settings such as {{key: value}}, not {given}."
        case "too_short":
            return "give at least one." if error["ctx"]["min_length"] == 1 else f"{error['msg']}."
    return f"{error['msg'].removeprefix('Input ')}, not {given}."


def _type_at(kind: Any, key: Key) -> Any:
    """The section or mapping that the schema has at a key, if any."""
    if not is_section(kind) and get_origin(kind) is not dict:
        return next(filter(None, (_type_at(inner, key) for inner in get_args(kind))), None)
    if not key:
        return kind
    if get_origin(kind) is dict:
        return _type_at(get_args(kind)[1], key[1:])
    field = kind.model_fields.get(key[0])
    return _type_at(field.annotation, key[1:]) if field else None


def is_section(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section)


def _keys_at(schema: type[Section], key: Key) -> list[str]:
    section = _type_at(schema, key)
    return list(section.model_fields) if is_section(section) else []


def _needless_removal(document: Document, schema: type[Section], key: Key) -> Iterable[Fault]:
    """Removing a setting that is not set is fine. Removing a name that does not exist is a slip."""
    values = document.values
    for depth, name in enumerate(key):
        valid = [*values, *_keys_at(schema, key[:depth])]
        if name not in valid:
            yield key, f"there is no '{name}' to remove. {suggest(str(name), set(valid))}"
            return
        values = values.get(str(name)) or {}
