"""The task stage: read and check labelled files. It runs on the login node, before anything is queued."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from sarto.configs.errors import InputError
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.folder import SCHEMAS, write_task
from sarto.corpus.labelled.labels import label_warnings, labels_of
from sarto.corpus.readers import Notes, Row, Tagged, looks_tagged, read_rows, read_tagged
from sarto.corpus.readers.columns import MissingColumn
from sarto.corpus.readers.findings import shown

Example = Row | Tagged


@dataclass(frozen=True)
class Checked:
    """A task's rows by split, and what the user should know of them."""

    splits: dict[str, list[Example]]
    warnings: list[str]

    @property
    def rows(self) -> dict[str, int]:
        return {split: len(examples) for split, examples in self.splits.items()}


def check_task(task: Task) -> Checked:
    """Read all of a task's files and write nothing. A fault raises `InputError`."""
    paths = {split: path for split in ("train", "dev", "test") if (path := getattr(task, split))}
    splits, warnings = _read_files(task, paths)
    known = Counter(label for example in splits["train"] for label in labels_of(example))
    if len(known) < (1 if task.kind == "ner" else 2):
        found = f"every row has the label {next(iter(known))!r}" if known else "no token is part of an entity"
        raise InputError(f"{task.train}: {found}, so there is nothing to learn. Check `columns.label`.")
    if "test" in splits:
        splits["test"], doubts = _without_placeholders(splits["test"], paths["test"], set(known))
        warnings += doubts
    if task.dev is None:
        splits["train"], splits["dev"] = _set_aside(splits["train"], task)
    if not any(map(labels_of, splits["dev"])):
        raise InputError(
            f"{task.dev or task.train}: no dev sentence has an entity, so every score would be 0. "
            + ("Check `columns.label`." if task.dev else "Raise `dev_share`, or name a `dev` file.")
        )
    splits = {split: splits[split] for split in ("train", "dev", "test") if split in splits}
    warnings += label_warnings(splits, {"dev": task.train} | paths)
    for split, seen in _seen(splits).items():
        if any(seen):
            warnings.append(
                f"{sum(seen):,} of the {len(seen):,} {split} rows ({sum(seen) / len(seen):.1%}) have a text "
                "that is also in train. Scores on the other rows are reported too."
            )
    return Checked(splits, warnings + _shared_with_dev(splits))


def build_task(task: Task, out: Path) -> Checked:
    """Check a task, and write the folder that `open_task` reads."""
    checked = check_task(task)
    seen, tables = _seen(checked.splits), {}
    counts: dict[str, dict[str, Any]] = {}
    for split, examples in checked.splits.items():
        schema = SCHEMAS[task.kind]
        columns: dict[str, list[Any]] = {
            "text": [_text(example) for example in examples],
            "seen": seen[split],
        }
        columns |= {
            name: [getattr(e, name) for e in examples] for name in schema.names if name not in columns
        }
        tables[split] = pa.table(columns, schema=schema)
        counts[split] = {
            "rows": len(examples),
            "seen": sum(seen[split]),
            "labelled": columns["tags" if task.kind == "ner" else "label"][0] is not None,
            "labels": dict(sorted(Counter(label for e in examples for label in labels_of(e)).items())),
        }
    summary = {
        "kind": task.kind,
        "labels": list(counts["train"]["labels"]),
        "splits": counts,
        "dev_from_train": task.dev is None,
        "warnings": [_without_paths(warning, task) for warning in checked.warnings],
    }
    write_task(out, summary, tables)
    return checked


def _read_files(task: Task, paths: dict[str, str]) -> tuple[dict[str, list[Example]], list[str]]:
    splits: dict[str, list[Example]] = {}
    warnings: list[str] = []
    without_ids, columns = [], task.columns
    for split, path in paths.items():
        labelled, notes = None if split == "test" else True, Notes()
        try:
            splits[split] = list(_read(task, path, labelled, notes))
        except MissingColumn as error:
            if error.role != "id":
                raise
            # Often only the test file has ids.
            without_ids.append(error)
            reading = task.model_copy(update={"columns": columns.model_copy(update={"id": None})})
            splits[split] = list(_read(reading, path, labelled, notes))
        if not splits[split]:
            raise InputError(f"{path} has no rows. Fill it, or name another file as `{split}`.")
        ids = Counter(example.id for example in splits[split] if example.id is not None)
        for example in splits[split]:
            if example.id is not None and ids[example.id] > 1:
                notes.warn(path, "another row has the same id.", f"line {example.line}")
        warnings += notes.warnings
    if len(without_ids) == len(paths):
        raise without_ids[-1]
    return splits, warnings


def _read(task: Task, path: str, labelled: bool | None, notes: Notes) -> Iterator[Example]:
    if task.kind == "ner":
        return read_tagged(path, task, labelled, notes)
    if task.format is None and task.columns.text is None and looks_tagged(path, task):
        raise InputError(
            f"{path} looks like tokens with entity tags. Set `kind: ner`, or `columns.text` if it is not."
        )
    return read_rows(path, task, labelled, notes)


def _text(example: Example) -> str:
    return example.text if isinstance(example, Row) else " ".join(example.tokens)


def _without_placeholders(test: list[Example], path: str, known: set[str]) -> tuple[list[Example], list[str]]:
    """Withheld test labels are often filled with one value, which must not be scored as if it were true."""
    labels = {label for example in test for label in labels_of(example)}
    if isinstance(test[0], Tagged):
        if labels or test[0].tags is None:
            return test, []
        untagged: list[Example] = [s._replace(tags=None) for s in test if isinstance(s, Tagged)]
        return untagged, [f"{path}: every tag is O, so it counts as unlabelled."]
    if len(labels) != 1:
        return test, []
    found = f"{path}: every label is {shown(*labels)}"
    if labels <= known:
        return test, [f"{found}. If that is a placeholder, its scores mean nothing: remove the column."]
    unlabelled: list[Example] = [Row(_text(row), None, row.id, row.line) for row in test]
    return unlabelled, [f"{found}, so it counts as unlabelled."]


def _shared_with_dev(splits: dict[str, list[Example]]) -> list[str]:
    test = splits.get("test", [])
    train, dev = ({_text(example).strip() for example in splits[split]} for split in ("train", "dev"))
    dev -= train
    shared = sum(_text(example).strip() in dev for example in test)
    if not shared or not any(map(labels_of, test)):
        return []
    return [
        f"{shared:,} of the {len(test):,} test rows have a text that is in dev and not in train. They count "
        "as unseen, but a model with `refit: true` has learnt them."
    ]


def _seen(splits: dict[str, list[Example]]) -> dict[str, list[bool]]:
    train = {_text(example).strip() for example in splits["train"]}
    return {
        split: [split != "train" and _text(example).strip() in train for example in examples]
        for split, examples in splits.items()
    }


def _set_aside(examples: list[Example], task: Task) -> tuple[list[Example], list[Example]]:
    """Train and dev, with each label in proportion and at least one row of each left in train.

    A sentence counts under its rarest entity type. Rows are drawn by a hash, which no upgrade of a
    library's random generator can change.
    """
    frequency = Counter(label for example in examples for label in labels_of(example))
    strata: dict[str, list[int]] = defaultdict(list)
    for index, example in enumerate(examples):
        strata[min(labels_of(example), key=lambda label: (frequency[label], label), default="")].append(index)
    quota = {label: len(members) * task.dev_share for label, members in strata.items()}
    taken = {label: int(share) for label, share in quota.items()}
    spare = [label for label in sorted(strata) if taken[label] + 1 < len(strata[label])]
    missing = max(1, round(len(examples) * task.dev_share)) - sum(taken.values())
    for label in sorted(spare, key=lambda label: taken[label] - quota[label])[:missing]:
        taken[label] += 1

    def draw(index: int) -> bytes:
        return hashlib.blake2b(f"{task.split_seed} {index}".encode(), digest_size=8).digest()

    dev = {index for label, members in strata.items() for index in sorted(members, key=draw)[: taken[label]]}
    # A type can lose its only sentences to dev when they count under another type.
    kept = {label for i, example in enumerate(examples) if i not in dev for label in labels_of(example)}
    for index in sorted(dev):
        if not kept.issuperset(labels := labels_of(examples[index])):
            dev.remove(index)
            kept.update(labels)
    if not dev:
        raise InputError(
            f"{task.train}: no label has a row to spare for dev. Add rows, or name a `dev` file."
        )
    return [e for i, e in enumerate(examples) if i not in dev], [examples[i] for i in sorted(dev)]


def _without_paths(warning: str, task: Task) -> str:
    """The folder is named by the files' content, so it must not depend on where they are."""
    roles = {path: split for split in ("test", "dev", "train") if (path := getattr(task, split))}
    paths = "|".join(re.escape(path) for path in sorted(roles, key=len, reverse=True))
    return re.sub(f"^({paths})", lambda match: f"The {roles[match[0]]} file", warning)
