import random
from collections import Counter

import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.fold import KIND, FoldSettings
from sarto.jobs.stages.fold.stage import assign, inseparable
from sarto.jobs.stages.task.stage import build_task
from tests.synthetic_tasks import labelled_rows, task_files


def folds_of(folder, rows, folds, **columns):
    files = task_files(folder / "files", train=rows, dev=rows[:5])
    build_task(Task(**files, columns=columns), folder / "task")
    for number in range(1, folds + 1):
        settings = FoldSettings(number=number, folds=folds)
        context = Context("fold", settings, {"task": folder / "task"}, folder / str(number))
        KIND.run(context)
        yield open_task(context.out)


def test_every_class_and_every_fold_get_their_share_to_within_one_row():
    strata = random.Random(0).choices("abcde", [200, 50, 10, 3, 1], k=1003)
    found = assign([[row] for row in range(1003)], strata, 5)
    for stratum in (*"abcde", None):
        held = Counter(fold for fold, own in zip(found, strata, strict=True) if stratum in (own, None))
        assert max(held.values()) - min(held[fold] for fold in range(5)) <= 1


def test_rows_that_are_linked_through_another_stay_together():
    assert inseparable(["a", "b", "a", "c", "d"], [None, "x", "x", None, None]) == [[0, 1, 2], [3], [4]]


def test_each_row_is_held_out_once_with_its_copies_and_its_group(tmp_path):
    rows = [row | {"author": f"a{n % 40}"} for n, row in enumerate(labelled_rows("abc", 200, 1))]
    rows += [
        row | {"id": f"copy{n}", "text": f" {row['text']}", "author": f"b{n}"}
        for n, row in enumerate(rows[:30])
    ]
    held_out, whole = [], Counter(row["label"] for row in rows)
    for fold in folds_of(tmp_path, rows, 4, group="author"):
        assert set(fold.keys("train")).isdisjoint(fold.keys("held_out"))
        assert set(fold.column("train", "group")).isdisjoint(fold.column("held_out", "group"))
        assert len(fold.table("train")) + len(fold.table("held_out")) == len(rows)
        assert [rows[n]["id"] for n in fold.column("held_out", "row")] == fold.column("held_out", "id")
        assert Counter(fold.column("held_out", "label")) == pytest.approx(
            {k: n / 4 for k, n in whole.items()}, abs=3
        )
        held_out += fold.column("held_out", "row")
    assert sorted(held_out) == list(range(len(rows)))


@pytest.mark.parametrize(("folds", "message"), [(3, "leaves only 2 groups"), (2, "one label only")])
def test_groups_that_cannot_fill_the_folds_are_refused(tmp_path, folds, message):
    rows = [row | {"author": row["label"].upper()} for row in labelled_rows("ab", 20, 1)]
    with pytest.raises(InputError, match=message):
        list(folds_of(tmp_path, rows, folds, group="author"))
