"""Small files, in `cases/`, that recreate what went wrong with public data sets and in bug reports."""

import json
import re
import shutil

import pytest
from typer.testing import CliRunner

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe, load_site
from sarto.configs.schema.task import Task
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.task import KIND, add
from sarto.jobs.stages.task.stage import check_task
from sarto.launcher.cli import app
from tests.user import ROOT

CASES = ROOT / "tests/cases"
TEXTS = [
    *("The parcel came early", "Cold soup, slow waiter", "A bright and quiet room"),
    *("The handle broke in a week", "Friendly staff at the desk", "Nobody answered the phone"),
]
REVIEWS = list(zip(TEXTS, ["pos", "neg"] * 3, strict=True))
DIGITS = [("the parcel came early", "1"), ("cold soup and a slow waiter", "0")]
DIGITS += [("a bright and quiet room", "1"), ("the handle broke", "0")]
SMS = [("See you at six", "ok"), ("Win a prize today", "junk"), ("Bring the keys", "ok")]
SMS = [*SMS, ("Claim your voucher", "junk")] * 3
SMS += [("Write to Box 9, Oldtown, for terms", "junk"), ("Back by noon", "ok")]
TRIPS = [
    ("Mara Venn visited Lucca .", "B-PER I-PER O B-LOC O"),
    ("Ivo left Monte Rosso .", "B-PER O B-LOC I-LOC O"),
    ("Rain fell on Prato .", "O O O B-LOC O"),
]
PAID = [*[("Ivo left early", "B-PER O O")] * 8, ("Mara paid 2,500", "B-PER O O")]
NUMBERED = [("Mara visited Lucca", None), ("Ivo left", None)]
NAMES = "--labels O,B-PER,I-PER,B-LOC,I-LOC"


def inspect(command):
    result = CliRunner().invoke(app, ["inspect", "--rows", *command.split()], catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()], " ".join(result.stderr.split())


def trips(old, new):
    return [(text, re.sub(old, new, tags)) for text, tags in TRIPS]


@pytest.fixture(autouse=True)
def among_the_cases(monkeypatch):
    monkeypatch.chdir(CASES)


READ = {
    "folder-or-two-files/reviews --kind classification": (
        [("Cold soup.", "neg"), ("A broken lamp.", "neg"), ("A bright room.", "pos"), ("Kind staff.", "pos")],
        "",
    ),
    "folder-or-two-files/train_text.txt --label-file folder-or-two-files/train_labels.txt": (
        [("A bright room", "1"), ("Cold soup", "0")],
        "only one example",
    ),
    "label-prefix-lines/ft.txt": (REVIEWS, ""),
    "label-prefix-lines/trec.label": (
        [(text, f"{label.upper()}:other") for text, label in REVIEWS],
        "`--input-format label_first`",
    ),
    "label-prefix-lines/digit.txt": (DIGITS, "`--input-format text`"),
    "label-prefix-lines/digit.txt --delimiter space": (DIGITS, ""),
    "label-studio/lsfull.json": (REVIEWS, ""),
    "label-studio/lsfull.json --text-column data.text": (REVIEWS, ""),
    "label-studio/lsspace.conll": (trips("LOC", "Place name"), ""),
    "numbered-unlabelled-conll/num.tsv": (NUMBERED, ""),
    "numbered-unlabelled-conll/num.tsv --kind ner": (NUMBERED, ""),
    "numbered-unlabelled-conll/num.tsv --input-format conll": (NUMBERED, ""),
    f"numeric-tags/ints.jsonl {NAMES}": (TRIPS, ""),
    "one-item-label-list/doccano.jsonl": (REVIEWS, ""),
    "quoted-token-after-empty-cell/k2.csv": (PAID, "'POS' is left out"),
    "quoted-token-after-empty-cell/k2.csv --quoting": (PAID, "'POS' is left out"),
    "sentence-id-column/st.csv": (TRIPS, ""),
    "sentence-id-column/st.csv --id-column sentence_id": (TRIPS, ""),
    "sentence-id-column/kaggle.csv": (TRIPS, ""),
    "sentence-pair/qnli.tsv": (REVIEWS, "'question' is left out. For more input, set `--text-pair-column`"),
    "single-quote-csv/single.csv --quote-char '": (
        [
            *(("Cold soup; slow waiter", "food"), ("A bright and quiet room", "room")),
            *(("The chef's bread; very fresh", "food"), ("The lamp was broken", "room")),
        ],
        "",
    ),
    "token-lists-in-csv/autotrain.csv": (TRIPS, ""),
    "token-lists-in-csv/autotrain.csv --kind ner": (TRIPS, ""),
    "token-lists-in-csv/spaced.csv": (TRIPS, ""),
    f"unknown-tags-dropped/ints.conll {NAMES}": (TRIPS, ""),
    "unknown-tags-dropped/lower.conll": (trips("PER|LOC", lambda match: match[0].lower()), "the tag 'o'"),
    "unnamed-spill-columns/sms.csv": (SMS, "line 14: text in unnamed columns"),
    "unnamed-spill-columns/sms.csv --header --text-column v2 --label-column v1": (SMS, "unnamed columns"),
    "whitespace-token/blanktok.conll": (
        [("Ivo left Lucca", "B-PER O B-LOC"), ("Mara stayed", "B-PER O")],
        "line 3: a blank token",
    ),
    "wikiann-prefix/wikiann.txt": (TRIPS, "'en:Mara'"),
}


@pytest.mark.parametrize("command", READ)
def test_a_file_gives_its_rows_and_the_warning_that_is_due(command):
    (expected, warning), (rows, warnings) = READ[command], inspect(command)
    assert [
        (row["text"], row["label"] or " ".join(row.get("tags") or ()) or None) for row in rows
    ] == expected
    assert warning in warnings if warning else not warnings


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("numeric-tags/ints.jsonl", "line 1: .* the tag '1'.*`--labels`"),
        ("single-quote-csv/single.csv", "line 1: .*`--quote-char` to a single quote"),
        ("unknown-tags-dropped/zero.conll", "the tag '0'"),
        ("unknown-tags-dropped/ints.conll", "the tag '1'.*`--labels`"),
    ],
)
def test_a_file_is_refused_with_the_setting_that_decides(command, message):
    with pytest.raises(InputError, match=message):
        inspect(command)


def test_numbered_tokens_without_tags_or_empty_lines_do_not_pass_as_classes(tmp_path):
    (file := tmp_path / "in.tsv").write_text("1\tMara\n2\tvisited\n3\tLucca\n1\tIvo\n2\tleft\n")
    assert "look like numbered tokens" in inspect(str(file))[1]
    assert "numbered tokens" not in inspect(f"{file} --text-column 2")[1]
    file.write_text("".join(f"{n % 3 + 1}\t{text}\n" for n, text in enumerate(TEXTS)))
    assert not inspect(str(file))[1]


def test_a_column_named_text_pair_makes_pairs():
    rows, warnings = inspect("sentence-pair/pair3.csv")
    assert ([row["text_pair"] for row in rows], warnings) == ([TEXTS[-1], *TEXTS[:-1]], "")


@pytest.mark.parametrize(
    ("name", "kind"), [("multi", "multilabel"), ("multi2", "multilabel"), ("float", "regression")]
)
def test_labels_that_are_no_classes_get_a_warning_that_names_their_kind(name, kind):
    assert kind in inspect(f"not-one-class/{name}.csv")[1]


@pytest.mark.slow
def test_tokens_without_empty_lines_are_cut_into_sentences(tmp_path):
    (tmp_path / "long.bio").write_text("Ivo B-PER\nleft O\nearly O\n. O\n" * 26_000)
    rows, warnings = inspect(str(tmp_path / "long.bio"))
    assert [row["text"] for row in rows] == ["Ivo left early ."] * 26_000
    assert "cut at full stops" in warnings


def test_a_test_file_with_unknown_tags_does_not_pass_as_unlabelled():
    files = {"train": "train", "dev": "dev", "test": "zero"}
    with pytest.raises(InputError, match=r"zero\.conll line 1: .* the tag '0'"):
        check_task(Task(kind="ner", **{k: f"unknown-tags-dropped/{name}.conll" for k, name in files.items()}))


def test_each_file_of_a_task_has_its_own_layout_split_and_labels(tmp_path):
    (tmp_path / "all.json").write_text(json.dumps({"train": REVIEWS[:4], "validation": REVIEWS[4:]}))
    texts, labels = (f"folder-or-two-files/train_{name}.txt" for name in ("text", "labels"))
    whole = str(tmp_path / "all.json")
    splits, _ = check_task(
        Task(train=whole, dev=whole, test=texts, label_file={"test": labels}, labels=["neg", "pos"])
    )
    assert [[item.gold for item in items] for items in splits.values()] == [
        ["pos", "neg"] * n for n in (2, 1, 1)
    ]
    splits, _ = check_task(Task(train="label-prefix-lines/ft.txt", dev="folder-or-two-files/reviews"))
    assert list(map(len, splits.values())) == [6, 4]


def test_a_tasks_key_follows_its_class_folders_and_label_files_but_not_their_place(tmp_path):
    def key(folder):
        task = "{train: reviews, dev: train_text.txt, label_file: {dev: train_labels.txt}}"
        (folder / "recipe.yaml").write_text(f"tasks: {{t: {task}}}")
        recipe, site = load_recipe(folder / "recipe.yaml"), load_site("local")
        return add(Graph(recipe, site, {"task": KIND.find(recipe, site, [])}), "t").key

    first, second = (shutil.copytree("folder-or-two-files", tmp_path / name) for name in "ab")
    keys = [key(first), key(second)]
    (second / "reviews/neg/d.txt").rename(second / "reviews/pos/0.txt")
    keys.append(key(second))
    (second / "train_labels.txt").write_text("0\n1\n")
    assert keys[0] == keys[1] != keys[2] != key(second)
