"""The task stage: read and check labelled files. It runs on the login node, before anything is queued."""

import re
from collections import Counter
from pathlib import Path

import pyarrow as pa

from sarto.configs.errors import InputError
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.dev_split import set_aside
from sarto.corpus.labelled.folder import SplitCounts, TaskData, write_task
from sarto.corpus.labelled.labels import Item, TextPair, count_labels, label_warnings
from sarto.corpus.readers import Notes
from sarto.corpus.readers.columns import MissingColumn
from sarto.jobs.tasks.kinds import TASK_KINDS

Splits = dict[str, list[Item]]


def check_task(task: Task) -> tuple[Splits, list[str]]:
    """A task's rows, and what the user should know of them. A fault raises `InputError`."""
    kind = TASK_KINDS[task.kind]
    splits, warnings = _read_files(task)
    gold, test = [item.gold for item in splits["train"]], splits.get("test")
    if reason := kind.nothing_to_learn(gold):
        raise InputError(f"{task.train}: {reason}, so there is nothing to learn. Check `columns.label`.")
    warnings += [f"{task.train}: {doubt}" for doubt in kind.doubts(count_labels(splits["train"]))]
    # Withheld test labels are often filled with one value, which must not be scored as if it were true.
    if test and test[0].gold is not None and (doubt := kind.withheld([item.gold for item in test], gold)):
        drop, warning = doubt
        warnings.append(f"{task.test}: {warning}")
        if drop:
            splits["test"] = [item._replace(gold=None, labels=()) for item in test]
    if task.dev is None:
        splits["train"], splits["dev"] = set_aside(splits["train"], kind.strata(gold), task)
    if count_labels(splits["train"]) and not count_labels(splits["dev"]):
        raise InputError(
            f"{task.dev or task.train}: dev has none of the {kind.nouns[0]}, so every score would be 0. "
            + ("Check `columns.label`." if task.dev else "Raise `dev_share`, or name a `dev` file.")
        )
    splits = {split: splits[split] for split in ("train", "dev", "test") if split in splits}
    warnings += label_warnings(splits, {"dev": task.train} | task.files())
    text = "a pair of texts" if _paired(splits["train"]) else "a text"
    for split, seen in _seen(splits).items():
        if any(seen):
            warnings.append(
                f"{sum(seen):,} of the {len(seen):,} {split} rows ({sum(seen) / len(seen):.1%}) have {text} "
                "that is also in train. Scores on the other rows are reported too."
            )
    return splits, warnings + _shared_with_dev(splits)


def build_task(task: Task, out: Path) -> None:
    """Check a task, and write the folder that `open_task` reads."""
    kind, (splits, warnings) = TASK_KINDS[task.kind], check_task(task)
    tables: dict[str, pa.Table] = {}
    counts, grouped = {}, any(item.group is not None for item in splits["train"])
    for split, seen in _seen(splits).items():
        items = splits[split]
        rows = [
            {"text": item.text, **kind.fields(item), "seen": known, "line": item.line}
            for item, known in zip(items, seen, strict=True)
        ]
        columns = {"id": pa.array([item.id for item in items], pa.string())}
        columns |= {name: [row[name] for row in rows] for name in rows[0]}
        if grouped:
            columns["group"] = [item.group for item in items]
        # Train sets the columns' types, since test may have no answer to tell them by.
        tables[split] = pa.table(columns, schema=tables["train"].schema if tables else None)
        labelled, labels = items[0].gold is not None, dict(sorted(count_labels(items).items()))
        counts[split] = SplitCounts(rows=len(items), seen=sum(seen), labelled=labelled, labels=labels)
    warnings = [_without_paths(warning, task) for warning in warnings]
    # A model's outputs are numbered as the user's classes are. A tagger's numbers stand for tags instead.
    ordered = list(dict.fromkeys([*(task.labels if kind.head == "text" else ()), *counts["train"]["labels"]]))
    paired = _paired(splits["train"])
    form = kind.input_form(task)
    write_task(TaskData(out, task.kind, ordered, counts, task.dev is None, warnings, paired, form), tables)


def _read_files(task: Task) -> tuple[Splits, list[str]]:
    splits: Splits = {}
    warnings, without_ids = [], []
    for split, path in task.files().items():
        labelled, notes = None if split == "test" else True, Notes()
        reading = task.for_split(split)
        while split not in splits:
            try:
                splits[split] = _read(reading, path, labelled, notes)
            except MissingColumn as error:
                # Often only the test file has ids, and only train needs groups.
                if error.role == "id":
                    without_ids.append(error)
                elif error.role != "group" or split == "train":
                    raise
                columns = reading.columns.model_copy(update={error.role: None})
                reading = reading.model_copy(update={"columns": columns})
        if not splits[split]:
            raise InputError(f"{path} has no rows. Fill it, or name another file as `{split}`.")
        if _paired(splits[split]) != _paired(splits["train"]):
            pairs, single = (path, task.train) if _paired(splits[split]) else (task.train, path)
            raise InputError(
                f"{pairs} has pairs of texts, and {single} has single ones. Give the files the same columns, "
                "and set `columns.text` and any `columns.text_pair`."
            )
        ids = Counter(item.id for item in splits[split])
        for item in splits[split]:
            if item.id is not None and ids[item.id] > 1:
                notes.warn(path, "another row has the same id.", f"line {item.line}")
        warnings += notes.warnings
    if len(without_ids) == len(splits):
        raise without_ids[-1]
    return splits, warnings


def _read(task: Task, path: str, labelled: bool | None, notes: Notes) -> list[Item]:
    if task.format is None and task.columns.text is None:
        for name, other in TASK_KINDS.items():
            if name != task.kind and other.recognises(path, task):
                remedy = f"Set `kind: {name}`, or `columns.text` if it is not."
                raise InputError(f"{path} looks like {other.content}. {remedy}")
    return list(TASK_KINDS[task.kind].with_form({"context": task.context}).read(path, task, labelled, notes))


def _paired(items: list[Item]) -> bool:
    return isinstance(items[0].input, TextPair)


def _shared_with_dev(splits: Splits) -> list[str]:
    test = splits.get("test", [])
    train, dev = ({item.key for item in splits[split]} for split in ("train", "dev"))
    dev -= train
    shared = sum(item.key in dev for item in test)
    if not shared or test[0].gold is None:
        return []
    return [
        f"{shared:,} of the {len(test):,} test rows have a text that is in dev and not in train. They count "
        "as unseen, but a model with `refit: true` has learnt them."
    ]


def _seen(splits: Splits) -> dict[str, list[bool]]:
    train = {item.key for item in splits["train"]}
    return {s: [s != "train" and item.key in train for item in splits[s]] for s in splits}


def _without_paths(warning: str, task: Task) -> str:
    """The folder is named by the files' content, so it must not depend on where they are."""
    roles = {path: split for split, path in reversed(task.files().items())}
    paths = "|".join(re.escape(path) for path in sorted(roles, key=len, reverse=True))
    return re.sub(f"^({paths})", lambda match: f"The {roles[match[0]]} file", warning)
