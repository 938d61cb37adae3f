"""A data set in a random layout is read back equal, or refused with a setting that then works."""

import csv
import io
import json
import random
import re
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes, looks_tagged, read_rows, read_tagged

WORDS = [
    "Ada",
    "left",
    "the",
    "città",
    "on",
    "NA",
    "2,500",
    "chef's",
    '"',
    ",",
    ";",
    "#",
    "7",
    "-",
    "and",
    "so",
]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
CLASSES = ["neg", "pos"]


def table(rng, rows, **options):
    text = io.StringIO()
    options.setdefault("quoting", rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    csv.writer(text, delimiter=rng.choice(",;\t"), lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def lines(items):
    return "".join(f"{item}\n" for item in items)


def class_layouts(rng, rows, save):
    """Each gives a path, and the settings that decide if it is refused."""
    texts, labels = zip(*rows, strict=True)
    header = [("text", "label"), *rows]
    records = [{"text": text, "label": label} for text, label in rows]
    tasks = [
        {"data": {"text": t}, "annotations": [{"result": [{"value": {"choices": [c]}}]}]} for t, c in rows
    ]
    by_id = [("id", "label"), *reversed(list(enumerate(labels)))]
    return {
        "table": lambda: (save(table(rng, header)), {}),
        "no header": lambda: (save(table(rng, rows)), {"header": False}),
        "unknown header": lambda: (save(table(rng, [("opinion", "verdict"), *rows])), {"header": True}),
        "single quotes": lambda: (save(table(rng, header, quotechar="'")), {"quote_char": "'"}),
        "backslashes": lambda: (
            save(table(rng, header, escapechar="\\", doublequote=False, quoting=csv.QUOTE_ALL)),
            {"escape_char": "\\"},
        ),
        "spill": lambda: (save("label,text" + "," * 12 + "\n" + lines(f"{c},{t}" for t, c in rows)), {}),
        "fastText": lambda: (save(lines(f"__label__{c} {t}" for t, c in rows), ".txt"), {}),
        "label first": lambda: (save(lines(f"{c} {t}" for t, c in rows), ".txt"), {"format": "label_first"}),
        "doccano": lambda: (
            save(lines(json.dumps(r | {"label": [r["label"]]}) for r in records), ".jsonl"),
            {},
        ),
        "Label Studio": lambda: (save(json.dumps(tasks), ".json"), {}),
        "splits": lambda: (
            save(json.dumps({"train": records, "test": records[:1]}), ".json"),
            {"split": "train"},
        ),
        "pairs in splits": lambda: (
            save(json.dumps({"train": rows, "val": rows[:1]}), ".json"),
            {"split": "train"},
        ),
        "splits by other names": lambda: (
            save(json.dumps({"train_set": records, "testing": records[:1]}), ".json"),
            {"split": "train_set"},
        ),
        "object of columns": lambda: (
            save(
                json.dumps({"sentence": texts, "label": labels, "in_train": labels, "in_test": labels}),
                ".json",
            ),
            {},
        ),
        "records by id": lambda: (save(json.dumps({f"r{n}": r for n, r in enumerate(records)}), ".json"), {}),
        "second file": lambda: (save(lines(texts), ".txt"), {"label_file": str(save(lines(labels), ".txt"))}),
        "second file by id": lambda: (
            save(table(rng, [("id", "text"), *enumerate(texts)])),
            {"label_file": str(save(table(rng, by_id)))},
        ),
    }


def entity_layouts(rng, sentences, save):
    def conll(form, tag_of=str):
        blocks = (zip(count(1), tokens, map(tag_of, tags)) for tokens, tags in sentences)
        return save("\n".join(lines(form.format(*row) for row in block) for block in blocks), ".txt")

    def cells(printed):
        return save(table(rng, [("tokens", "tags"), *(map(printed, sentence) for sentence in sentences)]))

    def parquet():
        columns = dict(zip(("sentence_id", "word", "tag"), zip(*flat, strict=True), strict=True))
        pq.write_table(pa.table(columns), path := save("", ".parquet"))
        return path

    flat = [(n, *row) for n, sentence in enumerate(sentences) for row in zip(*sentence, strict=True)]
    kaggle = [
        (f"Sentence: {n}" * (not i or flat[i - 1][0] != n), token, "X", tag)
        for i, (n, token, tag) in enumerate(flat)
    ]
    numbered = [{"tokens": tokens, "ner_tags": list(map(TAGS.index, tags))} for tokens, tags in sentences]
    return {
        "CoNLL": lambda: (conll(rng.choice(["{1}\t{2}", "{1} X {2}", "{0}\t{1}\t{2}", "{1} -X- _ {2}"])), {}),
        "CoNLL with numbers": lambda: (conll("{1}\t{2}", TAGS.index), {"labels": TAGS}),
        "records with numbers": lambda: (save(lines(map(json.dumps, numbered)), ".jsonl"), {"labels": TAGS}),
        "sentence ids": lambda: (save(table(rng, [("sentence_id", "words", "labels"), *flat])), {}),
        "sentence ids, no header": lambda: (save(table(rng, flat)), {}),
        "Kaggle": lambda: (save(table(rng, [("Sentence #", "Word", "POS", "Tag"), *kaggle])), {}),
        "Parquet": lambda: (parquet(), {}),
        "printed lists": lambda: (cells(rng.choice([repr, json.dumps, lambda x: str(np.array(x))])), {}),
        "spaced lists": lambda: (cells(" ".join), {}),
    }


def random_sentence(rng):
    tags = [tag for _ in range(rng.randint(2, 4)) for tag in rng.choice([["O"]] * 4 + [TAGS[1:3], TAGS[3:4]])]
    return [rng.choice(WORDS[:5]), *rng.choices(WORDS, k=len(tags) - 1), "."], [*tags, "O"]


def read_or_settle(read, settings):
    if "label_file" in settings:  # Nothing in the first file can tell of a second.
        return read(Reading(**settings))
    try:
        return read(Reading())
    except InputError as error:
        named = set(re.findall(r"`(\w+)", str(error)))
        assert named.intersection(settings), error  # noqa: PT017
    return read(Reading(**settings))


@pytest.mark.parametrize("seed", range(22))
def test_every_layout_gives_the_data_set_back(write, seed):
    rng, names = random.Random(seed), count()
    sentences = [random_sentence(rng) for _ in range(rng.choice([6, 12, 40]))]
    rows = [(" ".join(tokens), CLASSES[n % 2]) for n, (tokens, _) in enumerate(sentences)]

    def save(text, suffix=".csv"):
        text = text.replace("\n", rng.choice(["\n", "\r\n"]))
        return write(
            text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), f"{next(names)}{suffix}"
        )

    for name, make in class_layouts(rng, rows, save).items():
        path, settings = make()
        assert not looks_tagged(path, Reading()), name
        found = read_or_settle(lambda reading, path=path: list(read_rows(path, reading, True)), settings)
        assert [row[:2] for row in found] == rows, name
    for name, make in entity_layouts(rng, sentences, save).items():
        path, settings = make()
        assert looks_tagged(path, Reading()), name
        found = read_or_settle(lambda reading, path=path: list(read_tagged(path, reading)), settings)
        assert [sentence[:2] for sentence in found] == sentences, name


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("a\nb\nc\n", "x\ny\n", "3 texts, but .* 2 labels"),
        ("a\n\nb\nc\n", "x\ny\n\nx\n", "empty lines in different places"),
        ("id,text\n1,a\n2,b\n", "1,x\n3,y\n", "line 3: .* lacks the id '2'"),
        ("id,text\n1,a\n2,b\n", "1,x\n2,y\n2,x\n", "line 3: the id '2' has another label"),
    ],
)
def test_labels_that_may_not_match_their_texts_are_refused(write, texts, labels, message):
    with pytest.raises(InputError, match=message):
        list(read_rows(write(texts), Reading(label_file=str(write(labels, "labels.txt")))))


def test_trecs_codes_are_labels_even_if_none_repeats(write):
    codes = ["DESC:manner", "HUM:ind", "NUM:date", "LOC:city"]
    rows = read_rows(write(lines(f"{code} What is it ?" for code in codes), "trec.label"), Reading())
    assert [row[:2] for row in rows] == [("What is it ?", code) for code in codes]


def test_sentences_and_their_tags_can_be_in_two_files(write):
    reading = Reading(label_file=str(write("B-PER O\nO O O\n", "seq.out")))
    assert looks_tagged(path := write("Ada ran\nso , then\n", "seq.in"), reading)
    assert [sentence.tags for sentence in read_tagged(path, reading)] == [["B-PER", "O"], ["O"] * 3]


def test_what_a_folder_of_classes_leaves_out_is_reported(write, tmp_path):
    for name in ("pos/1.txt", "neg/2", "unsup/3.txt", "urls.txt", "pos/.DS_Store", "neg/logo.png"):
        write(f"in {name}\n", f"imdb/train/{name}")
    notes = Notes()
    rows = read_rows(tmp_path / "imdb/train", Reading(labels=CLASSES), True, notes)
    assert [row[:3] for row in rows] == [("in neg/2", "neg", "neg/2"), ("in pos/1.txt", "pos", "pos/1.txt")]
    assert re.findall(r"logo|urls|unsup|DS_", " ".join(notes.warnings)) == ["logo", "urls", "unsup"]
    assert [row.label for row in read_rows(tmp_path / "imdb/train/pos", Reading())] == [None]
    with pytest.raises(InputError, match="subfolder of text files for each class"):
        list(read_rows(tmp_path / "imdb", Reading()))
