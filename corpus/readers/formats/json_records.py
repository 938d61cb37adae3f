"""JSON Lines and JSON, streamed: a list of any length is read one record at a time."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sarto.configs.errors import InputError, suggest
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.columns import TAGGED_NAMES, names_for, plain_name
from sarto.corpus.readers.files import SPLITS
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.formats.exports import is_unanswered, with_choices, with_roles
from sarto.corpus.readers.source import Source, read_chunks
from sarto.corpus.readers.table import FileTable, Record, first_items
from sarto.corpus.safe_lines import without_surrogates

_GAP = re.compile(r"[\s,\x1e]*")
_LIST_A_LINE = re.compile(r'\[\s*"[^\n]*\] *\n\s*\[')
_SPLIT_NAME = re.compile(rf"(?i)(?<![a-z])({'|'.join(SPLITS)})(ing|set)?(?![a-z])")
_MOST_FIELDS = 1000


def open_json(
    source: Source, reading: Reading, notes: Notes, sought: Collection[str] | None = ()
) -> FileTable:
    """Columns are the first records' fields, and those `sought` in later ones. None seeks all."""
    sample = first_items(json_records(source, reading, notes), lambda item: len(str(item[1])))
    sample = [(line, with_choices(record)[0]) for line, record in sample]
    names = list(dict.fromkeys(name for _, record in sample for name in record))[:_MOST_FIELDS]
    if not sample:
        return FileTable(source.path, None, 1, [])
    if not names:
        raise InputError(f"{source.path} line {sample[0][0]}: the records are empty. Give each a `text`.")
    names += _late_fields(source, reading, names, sought)
    if sought is None and len(names) > _MOST_FIELDS:
        notes.warn(
            source.path, f"only the first {_MOST_FIELDS:,} fields are kept. Name others with `--keep`."
        )
        del names[_MOST_FIELDS:]
    known = set(names)

    def read(wanted: Sequence[int]) -> Iterator[Record]:
        keys = [names[index] for index in wanted]
        with_labels = len(keys) > 1 and not notes.for_prediction
        for line, fields in json_records(source, reading):
            record, disputed = with_choices(fields) if len(keys) > 1 else (fields, False)
            if with_labels and is_unanswered(record, keys):
                notes.warn(source.path, "a skipped or rejected example is left out.", f"line {line}")
                continue
            if keys[0] not in record:
                raise InputError(
                    f"{source.path} line {line}: this record has no {shown(keys[0])}. Add it, remove the "
                    "record, or set `columns.text`."
                )
            if disputed:
                message = "annotators disagree, so the most common answer is used, or else the last."
                notes.warn(source.path, message, f"line {line}")
            if with_labels and not known.issuperset(record):
                notes.warn(source.path, "a field that the first records lack is left out.", f"line {line}")
            yield line, [_whole(record.get(key), source, line, notes) for key in keys]

    rows = [[record.get(name) for name in names] for _, record in sample]
    numbered = names == [str(number + 1) for number in range(len(names))]
    return with_roles(FileTable(source.path, None if numbered else names, len(names), rows, read), notes)


def _late_fields(
    source: Source, reading: Reading, names: list[str], sought: Collection[str] | None
) -> list[str]:
    missing, found = None if sought is None else set(sought).difference(names), dict.fromkeys(names)
    records = json_records(source, reading)
    while len(found) <= _MOST_FIELDS if missing is None else missing - found.keys():
        if not (record := next(records, None)):
            break
        found |= {name: None for name in with_choices(record[1])[0] if missing is None or name in missing}
    return list(found)[len(names) :]


def _whole(value: Any, source: Source, line: int, notes: Notes) -> Any:
    """A program that shortens a text can cut an emoji in two."""
    if (whole := without_surrogates(value)) is not value and whole != value:
        notes.warn(source.path, "half of a surrogate pair is read as U+FFFD.", f"line {line}")
    return whole


def json_records(
    source: Source, reading: Reading | None = None, notes: Notes | None = None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line. The items of a record that is a list are named by their number, from 1."""
    reading = reading or Reading()
    texts = names_for("text", reading.columns) | names_for("text", reading.columns, TAGGED_NAMES)
    values = _values(source)
    first = list(itertools.islice(values, 2))
    lone = first[0][1] if len(first) == 1 and isinstance(first[0][1], dict) else {}
    if whole := _own_split(lone, source, reading, notes or Notes()):
        rows = whole if isinstance(whole, list) else _unwrap(whole, texts)
        first = [(first[0][0], row) for row in ([whole] if rows is None else rows)]
    header: list[str] = []
    for position, (line, value) in enumerate(itertools.chain(first, values)):
        match value:
            case dict():
                yield line, _flatten(value)
            case str():
                yield line, {"text": value}
            case [str(text), dict(annotations)]:  # spaCy's training data.
                yield line, _flatten({**annotations, "text": text})
            case [*cells] if not position and "text" in cells and all(isinstance(c, str) for c in cells):
                header = cells
            case [_, _, *_]:
                yield line, {header[n] if n < len(header) else str(n + 1): v for n, v in enumerate(value)}
            case _:
                raise InputError(
                    f"{source.path} line {line}: {shown(value)} is not a record. Write each as an object, "
                    'such as {"text": "...", "label": "..."}.'
                )


def _own_split(whole: dict[str, Any], source: Source, reading: Reading, notes: Notes) -> Any:
    """If a file is one object that holds several splits, the one to read."""
    parts = {k: v for k, v in whole.items() if v and isinstance(v, list | dict)}
    roles = {name: SPLITS[name.lower()] for name in parts if name.lower() in SPLITS}
    if (name := reading.own_split) is not None:
        if name not in parts:
            raise InputError(f"{source.path} has no split {name!r}. Correct `split`. {suggest(name, parts)}")
        return parts[name]
    has_columns = not names_for("text", reading.columns).isdisjoint(map(plain_name, parts))
    if len(roles) < 2 and (has_columns or sum(bool(_SPLIT_NAME.search(name)) for name in parts) < 2):
        return whole
    names = [name for name, role in roles.items() if role == reading.role]
    if len(names) != 1:
        raise InputError(
            f"{source.path} holds the splits {', '.join(parts)}. Set `split` to the one to read."
        )
    if others := [name for name in parts if name not in roles]:
        notes.warn(source.path, f"{', '.join(map(shown, others))} left out. Set `split` to confirm that.")
    return parts[names[0]]


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    """Fields of inner objects get dotted names."""
    if not any(isinstance(value, dict) for value in record.values()):
        return record
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": item for inner, item in _flatten(value).items()})
        else:
            flat[key] = value
    return flat


def _unwrap(whole: Any, texts: set[str]) -> list[Any] | None:
    """The rows of a file that is one object, in the layouts of pandas and of most APIs."""
    values = list(whole.values()) if isinstance(whole, dict) else []
    if not values or isinstance(whole.get("text"), str):
        return None
    # One record's tokens are a list too, but not of lists or of running text.
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        cells = (cell for name, column in whole.items() if plain_name(name) in texts for cell in column)
        if ("text" in whole and "tokens" not in whole) or any(
            isinstance(cell, list) or (isinstance(cell, str) and " " in cell.strip()) for cell in cells
        ):
            return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    if "tokens" in whole:
        return None
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        if all(isinstance(row, list) and len(row) == len(whole["columns"]) for row in whole["data"]):
            return [dict(zip(map(str, whole["columns"]), row, strict=True)) for row in whole["data"]]
        return None
    match whole:
        case {"classes": list(), "annotations": list(pairs)}:  # NER Annotator writes null for a skipped text.
            return [pair for pair in pairs if pair is not None]
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    # A lone record can have a list of annotations beside its text.
    if len(lists) == 1 and not texts.isdisjoint(plain_name(name) for name in _flatten(lists[0][0])):
        return lists[0]
    if all(isinstance(value, dict) for value in values):
        if all(key.isdigit() for key in whole):
            return values
        if all(key.isdigit() for key in values[0]) and all(v.keys() == values[0].keys() for v in values):
            return [{name: column[row] for name, column in whole.items()} for row in values[0]]
        if len(whole) > 1 and not any(texts.isdisjoint(map(plain_name, value)) for value in values):
            return [{"id": key} | value for key, value in whole.items()]
    return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is given twice")
    return record


def _values(source: Source) -> Iterator[tuple[int, Any]]:
    """The values of a file, each with the line on which it starts. A list at the top gives its items."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    chunks = read_chunks(source)
    buffer, at, line, in_list, started = "", 0, 1, False, False
    too_deep = f"nested more than {limits.NESTING} levels deep, the limit. Flatten the record."
    too_long = (
        f"a record of more than {limits.RECORD_CHARS:,} characters, the limit. Write the file as a list "
        "of smaller records, or as JSON Lines."
    )

    def fail(problem: str, below: int = 0) -> InputError:
        return InputError(f"{source.path} line {line + below}: {problem}")

    while True:
        start = _GAP.match(buffer, at).end()  # type: ignore[union-attr]
        line, at = line + buffer.count("\n", at, start), start
        if at == len(buffer):
            if (following := next(chunks, None)) is None:
                break
            buffer, at = following, 0
            continue
        started = started or bool(_LIST_A_LINE.match(buffer, at))
        if buffer[at] == ("]" if in_list else "[") and (in_list or not started):
            at, in_list, started = at + 1, not in_list, True
            continue
        try:
            value, end = decoder.raw_decode(buffer, at)
        except json.JSONDecodeError as error:
            # No JSON token spans lines, so with a line end after the fault, more text would not mend it.
            if buffer.find("\n", error.pos) < 0:
                if len(buffer) - at > limits.RECORD_CHARS:
                    raise fail(too_long) from None
                if more := "".join(itertools.islice(chunks, 1 + (len(buffer) - at) // (2 << 20))):
                    buffer, at = buffer[at:] + more, 0
                    continue
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            problem = f"not valid JSON ({cause}). Fix it, or set `format` if it is not JSON."
            raise fail(problem, buffer.count("\n", at, error.pos)) from None
        except RecursionError:
            raise fail(too_deep) from None
        except ValueError as error:
            raise fail(f"{str(error).partition(':')[0]}. Fix the record.") from None
        if end - at > limits.RECORD_CHARS:
            raise fail(too_long)
        if buffer.count("[", at, end) + buffer.count("{", at, end) > limits.NESTING and _is_too_deep(value):
            raise fail(too_deep)
        yield line, value
        line, at, started = line + buffer.count("\n", at, end), end, True
    if in_list:
        raise fail("the file ends inside its list, so it was cut short. Copy it again.")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    return bool(level)
