import re
from collections import Counter

import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.task import KIND
from sarto.jobs.stages.task.stage import build_task, check_task

TRAIN = "text,label\n" + "".join(f"text {n},{'aaaaaaabbc'[n % 10]}\n" for n in range(100))
RATED = "text,label\n" + "".join(f"text {n},{n * n}\n" for n in range(100))


def task_in(folder, train=TRAIN, dev=None, test=None, **settings):
    folder.mkdir(exist_ok=True)
    for split, content in {"train": train, "dev": dev, "test": test}.items():
        if content is not None:
            (folder / f"{split}.csv").write_text(content)
            settings[split] = str(folder / f"{split}.csv")
    return Task(**settings)


def test_the_stage_stores_rows_ids_and_what_was_seen_in_train(tmp_path):
    task = task_in(
        tmp_path,
        dev="text,label\ntext 1 ,a\nnew,b\n",
        test="key,text\n007,text 2\n8,x\n",
        columns={"id": "key"},
    )
    context = Context("task", task, {}, tmp_path / "scratch")
    KIND.run(context)
    data = open_task(context.out)
    assert (data.kind, data.labels) == ("classification", ["a", "b", "c"])
    assert data.table("dev").to_pylist() == [
        {"id": None, "text": "text 1 ", "label": "a", "seen": True, "line": 2},
        {"id": None, "text": "new", "label": "b", "seen": False, "line": 3},
    ]
    assert data.table("test").to_pylist()[0] == {
        "id": "007",
        "text": "text 2",
        "label": None,
        "seen": True,
        "line": 2,
    }
    assert [(split, n["labelled"]) for split, n in data.splits.items()] == [
        ("train", True),
        ("dev", True),
        ("test", False),
    ]
    assert "1 of the 2 dev rows (50.0%)" in data.warnings[0]


def test_without_a_dev_file_a_seeded_stratified_share_is_set_aside(tmp_path):
    def split(seed):
        return check_task(task_in(tmp_path, TRAIN + "alone,d\n", dev_share=0.2, split_seed=seed))[0]

    first = split(0)
    assert Counter(row.gold for row in first["dev"]) == {"a": 14, "b": 4, "c": 2}
    assert sorted(row.line for rows in first.values() for row in rows) == list(range(2, 103))
    assert first == split(0) != split(1)


def test_a_regressions_dev_share_covers_the_range_of_its_values(tmp_path):
    dev = check_task(task_in(tmp_path, RATED, kind="regression"))[0]["dev"]
    assert [int(row.gold**0.5) // 10 for row in dev] == list(range(10))


def test_a_group_is_never_split_between_train_and_dev(tmp_path):
    train = "text,label,author\n" + "".join(f"text {n},{'ab'[n % 2]},w{n % 21}\n" for n in range(105))
    build_task(task_in(tmp_path, train, test="text\nx\n", columns={"group": "author"}), tmp_path / "out")
    data = open_task(tmp_path / "out")
    kept, held = (set(data.column(split, "group")) for split in ("train", "dev"))
    assert (len(kept), len(held), data.column("test", "group")) == (19, 2, [None])


def test_a_pair_is_seen_only_if_both_of_its_texts_were(tmp_path):
    header = "text,text_pair,label\n"
    task = task_in(
        tmp_path, header + "x,y,1\nx,z,0\n", header + "x,y ,1\nx,x,0\n", labels=["no", "maybe", "a"]
    )
    build_task(task, tmp_path / "out")
    data = open_task(tmp_path / "out")
    assert (data.column("dev", "seen"), data.texts("dev")) == ([True, False], [("x", "y "), ("x", "x")])
    assert data.labels == ["no", "maybe", "a"], "outputs are numbered as the user's classes are"


@pytest.mark.parametrize(
    "labels", [["food#price", "food#taste", "staff#speed"], ["0", "1", "2"], ["A, B", "C"]]
)
def test_ordinary_classes_draw_no_warning(tmp_path, labels):
    rows = "".join(f'text {n},"{label}"\n' for n, label in enumerate(labels * 9))
    assert check_task(task_in(tmp_path, "text,label\n" + rows))[1] == []


def test_an_entity_task_has_tokens_and_bio_tags(tmp_path):
    train = "Ada\tI-PER\nran\tO\n\nto\tO\nRome\tS-LOC\n\n" * 10
    build_task(task_in(tmp_path, train, test="Eva\nran\n", kind="ner"), tmp_path / "out")
    data = open_task(tmp_path / "out")
    assert data.labels == ["LOC", "PER"]
    assert data.splits["dev"]["labels"] == {"LOC": 1, "PER": 1}
    assert data.table("train")["tags"].to_pylist()[0] in (["B-PER", "O"], ["O", "B-LOC"])
    assert data.table("test").to_pylist() == [
        {"id": None, "text": "Eva ran", "tokens": ["Eva", "ran"], "tags": None, "seen": False, "line": 1}
    ]


def test_a_test_file_whose_tags_are_all_o_is_not_scored(tmp_path):
    task = task_in(tmp_path, "Ada\tB-PER\nran\tO\n\n" * 10, test="Eva\tO\nran\tO\n", kind="ner")
    build_task(task, tmp_path / "out")
    data = open_task(tmp_path / "out")
    assert "every tag is O" in data.warnings[0]
    assert not data.splits["test"]["labelled"]


def test_dev_never_takes_the_only_sentence_of_an_entity_type(tmp_path):
    train = "Act\tB-LAW\n" * 4 + "Fiat\tB-ORG\n\n" * 3 + "Ada\tB-PER\n\n" * 42
    for seed in range(12):
        splits = check_task(task_in(tmp_path, train, kind="ner", dev_share=0.2, split_seed=seed))[0]
        assert {tag for sentence in splits["train"] for tag in sentence.gold} == {"B-LAW", "B-ORG", "B-PER"}
        assert len(splits["train"]) + len(splits["dev"]) == 45


def test_the_output_does_not_depend_on_where_the_files_are(tmp_path):
    def build(name):
        build_task(task_in(tmp_path / name, dev="text,label\nx,a\n,z\n"), tmp_path / name / "out")
        return {path.name: path.read_bytes() for path in (tmp_path / name / "out").iterdir()}

    assert build("here") == build("there")
    assert open_task(tmp_path / "here/out").warnings[0] == "The dev file line 3: the text is empty."


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"train": TRAIN + "x,A\ny,A\n"}, r"'A' \(2\) and 'a' \(70\) differ only by case"),
        ({"train": "text,label\n" + "x,1\ny,1.0\nz,0\n" * 9}, r"'1' \(9\) and '1.0' \(9\)"),
        ({"train": TRAIN + "Total,100\n"}, "only one example each of '100'"),
        ({"train": "text,label\n" + "x,a#b\ny,b#a\nz,c\n" * 9}, "'a#b' look like lists.*`kind: multilabel`"),
        ({"train": "text,label\n" + 'x,"[1, 0]"\ny,"[0, 1]"\n' * 9}, "look like lists"),
        ({"train": "text,label\n" + "x,4.2\ny,5.0\nz,0.2\n" * 9}, "look like scores.*`kind: regression`"),
        ({"train": RATED, "test": "text,label\nx,0\ny,0\n", "kind": "regression"}, "every value is 0"),
        ({"test": "text,label\nx,\ny,\n", "kind": "multilabel"}, "no row has a label, so it counts as"),
        ({"dev": "text,label\nx,a\ny,z\n"}, "dev.csv line 3: train lacks 'z'"),
        ({"test": "id,text\n1,x\n1,y\n"}, "test.csv line 2 and 1 more: another row has the same id"),
        ({"test": "text,label\nx,-1\ny,-1\n"}, "every label is '-1', so it counts as unlabelled"),
        ({"test": "text,label\nx,a\ny,a\n"}, "every label is 'a'. If that is a placeholder"),
        (
            {"dev": "text,label\nx,a\ntext 1,a\n", "test": "text,label\nx,a\ntext 1,a\ny,b\n"},
            "1 of the 3 test rows have a text that is in dev and not in train",
        ),
    ],
)
def test_doubtful_labels_are_reported(tmp_path, files, warning):
    assert any(re.search(warning, found) for found in check_task(task_in(tmp_path, **files))[1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": "text,label\n"}, "train.csv has no rows"),
        ({"train": "text,label\nx,a\ny,a\n"}, "every row has the label 'a'"),
        ({"train": "text,label\nx,a\ny,b\n"}, "too few rows of each label"),
        ({"train": "Ada\tB-PER\nran\tO\n"}, "Set `kind: ner`"),
        ({"train": "he\tO\nran\tO\n", "kind": "ner"}, "no token is part of an entity"),
        (
            {"train": "Ada\tB-PER\nran\tO\n", "dev": "Eva\tO\nran\tO\n", "kind": "ner"},
            "dev.csv: dev has none of the entity types",
        ),
        ({"dev": "text\nx\n"}, "dev.csv: found no label column"),
        ({"dev": "text,label\nx,0\ny,1\n"}, "dev.csv line 2: none of its labels"),
        ({"train": "text,label\nx,2\ny,2.0\n", "kind": "regression"}, "every row has the value 2,"),
        ({"train": "text,label\nx,\ny,\n", "kind": "multilabel"}, "no row has a label"),
        ({"dev": "text,text_pair,label\nx,y,a\n"}, "dev.csv has pairs of texts, and .*train.csv has single"),
        ({"columns": {"group": "author"}}, "has no column 'author'"),
        ({"columns": {"id": "key"}}, "has no column 'key'"),
    ],
)
def test_a_task_that_cannot_work_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        check_task(task_in(tmp_path, **settings))


@pytest.mark.parametrize(("name", "seen"), [("kannada", 52), ("mal_full", 944)])
def test_the_dravidian_dev_rows_that_are_also_in_train_are_counted(real_data, tmp_path, name, seen):
    files = {split: str(real_data / f"dravidian/{name}_offensive_{split}.csv") for split in ("train", "dev")}
    build_task(Task(**files), tmp_path)
    assert sum(open_task(tmp_path).table("dev")["seen"].to_pylist()) == seen
