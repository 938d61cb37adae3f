import csv
import json

import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.configs.schema.task import Task
from sarto.corpus.readers import Notes
from sarto.jobs.stages.task.stage import check_task
from sarto.jobs.tasks.kinds import TASK_KINDS, detect_kind

NER = TASK_KINDS["ner"]
ROWS = [
    ("No entity here.", []),
    ("Anna 😀 flew to New  York.", [(0, 4, "PER"), (15, 24, "LOC")]),
    ("Roma,Milano", [(0, 4, "LOC"), (5, 11, "LOC")]),
]
TAGGED = [
    (["No", "entity", "here", "."], ["O", "O", "O", "O"]),
    (["Anna", "😀", "flew", "to", "New", "York", "."], ["B-PER", "O", "O", "O", "B-LOC", "I-LOC", "O"]),
    (["Roma", ",", "Milano"], ["B-LOC", "O", "B-LOC"]),
]


def spans(marks, start="start", end="end"):
    return [{start: first, end: after, "label": label} for first, after, label in marks]


def regions(text, marks, count=len):
    return [
        {"start": count(text[:a]), "end": count(text[:b]), "text": text[a:b], "labels": [label]}
        for a, b, label in marks
    ]


def prodigy(text, marks, answer="accept"):
    tokens = [{"text": text[:2], "start": 0, "end": 2, "id": 0}]
    return {"text": text, "tokens": tokens, "answer": answer} | ({"spans": spans(marks)} if marks else {})


def annotation(text, marks, count=len, **more):
    result = [{"type": "labels", "value": value} for value in regions(text, marks, count)]
    return {"result": [*result, {"type": "relation"}], **more}


def label_studio(text, marks, count=len):
    return {"data": {"note": text}, "annotations": [annotation(text, marks, count)], "predictions": []}


LAYOUTS = {
    "Prodigy": prodigy,
    "doccano": lambda text, marks: {"text": text, "label": marks, "Comments": []},
    "doccano 1.3": lambda text, marks: {"data": text, "label": marks},
    "doccano, relations": lambda text, marks: {
        "text": text,
        "entities": spans(marks, "start_offset", "end_offset"),
    },
    "Label Studio": label_studio,
    "Label Studio, UTF-16": lambda *row: label_studio(*row, lambda text: len(text.encode("utf-16-le")) // 2),
    "Label Studio, JSON-MIN": lambda text, marks: (
        {"text": text} | ({"ner": regions(text, marks)} if marks else {})
    ),
    "spaCy": lambda text, marks: {"text": text, "ents": spans(marks), "sents": [{"start": 0, "end": 1}]},
    "spaCy's pairs": lambda text, marks: [text, {"entities": marks}],
}


def written(folder, records, name="rows.jsonl"):
    whole = json.dumps(records) if name.endswith(".json") else "\n".join(map(json.dumps, records))
    (folder / name).write_text(whole)
    return folder / name


def read(path, labelled=True, **settings):
    notes = Notes()
    return list(NER.read(path, Reading(**settings), labelled, notes)), notes.warnings


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_tool_gives_the_same_rows(tmp_path, layout, name):
    path = written(tmp_path, [LAYOUTS[layout](*row) for row in ROWS], name)
    items, warnings = read(path)
    assert [(item.input, item.gold) for item in items] == TAGGED
    assert (
        [item.text for item in items] == [item.input for item in read(path, False)[0]] == [r[0] for r in ROWS]
    )
    assert not warnings
    assert detect_kind(path, Reading()) == "ner"


@pytest.mark.parametrize(
    "cell", [lambda *row: json.dumps(regions(*row)) if row[1] else "", lambda _, m: repr(m)]
)
def test_a_table_holds_the_list_as_text(tmp_path, cell):
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *((row[0], cell(*row)) for row in ROWS)])
    assert [(item.input, item.gold) for item in read(tmp_path / "rows.csv")[0]] == TAGGED
    assert detect_kind(tmp_path / "rows.csv", Reading()) == "ner"


def test_entities_beside_a_class_leave_a_file_to_classification(tmp_path):
    path = written(tmp_path, [{"text": text, "label": "x", "entities": spans(marks)} for text, marks in ROWS])
    assert detect_kind(path, Reading()) == "classification"
    assert [item.gold for item in read(path)[0]] == [tags for _, tags in TAGGED]
    doccano = [{"text": "a", "cats": cats, "entities": []} for cats in ([], ["x"])]
    assert detect_kind(written(tmp_path, doccano), Reading()) == "classification"
    rows = [{"text": text, "entities": spans(marks)} for text, marks in ROWS]
    train = written(tmp_path, [row | {"label": str(n)} for n, row in enumerate(rows)])
    splits, _ = check_task(
        Task(train=str(train), dev=str(train), test=str(written(tmp_path, rows, "new.json")))
    )
    assert [item.input for item in splits["test"]] == [text for text, _ in ROWS]


@pytest.mark.parametrize("columns", [{"text": "pieces", "label": "marks"}, {"text": 2, "label": 3}])
@pytest.mark.parametrize("more", [{}, {"ents": [[0, 2, "X"]]}])
def test_tokens_and_tags_of_any_name_are_read_beside_their_raw_text(tmp_path, columns, more):
    path = written(tmp_path, [{"text": " ".join(w), "pieces": w, "marks": tags} | more for w, tags in TAGGED])
    assert [(item.input, item.gold) for item in read(path, columns=columns)[0]] == TAGGED


def test_texts_that_are_only_to_be_predicted_may_have_prodigys_tokens(tmp_path):
    assert read(written(tmp_path, [prodigy(*ROWS[0])]), False)[0][0].input == ROWS[0][0]


def test_context_without_a_group_is_pointed_out(tmp_path):
    path = str(written(tmp_path, [prodigy(*row) for row in ROWS]))
    assert "`context` adds nothing" in check_task(Task(kind="ner", train=path, dev=path, context=1))[1][0]


def test_rejected_texts_are_left_out_and_counted_but_still_predicted(tmp_path):
    answers = ["accept", "reject", "ignore", "reject"]
    path = written(tmp_path, [prodigy(*ROWS[2], answer) for answer in answers])
    items, warnings = read(path)
    assert [item.line for item in items] == [1]
    assert warnings == [
        f"{path} line 2 and 1 more: a text whose answer is 'reject' is left out.",
        f"{path} line 3: a text whose answer is 'ignore' is left out.",
    ]
    assert len(read(path, False)[0]) == 4


def test_label_studio_takes_the_ground_truth_and_leaves_out_what_nobody_annotated(tmp_path):
    text, marks = ROWS[2]
    work = [
        [annotation(text, marks, ground_truth=True), annotation(text, [])],
        [annotation(text, marks), annotation(text, marks[:1])],
        [annotation(text, [], was_cancelled=True)],
        [],
    ]
    items, warnings = read(written(tmp_path, [{"data": {"text": text}, "annotations": a} for a in work]))
    assert [item.gold for item in items] == [["B-LOC", "O", "B-LOC"], ["B-LOC", "O", "O"]]
    assert "line 2: its annotations disagree" in warnings[0]
    assert "line 3 and 1 more: a text that was skipped or never annotated" in warnings[1]


def test_no_entity_is_moved_or_dropped_without_its_line(tmp_path):
    rows = [
        ("Bank of Italy", [(8, 13, "LOC"), (0, 13, "ORG")]),
        ("two Xanaxes", [(4, 9, "DRUG")]),
        ("in Rome now", [(2, 8, "LOC")]),
        ("a b", [(1, 2, "LOC")]),
    ]
    path = written(tmp_path, [prodigy(*row) for row in rows])
    items, warnings = read(path)
    tags = [["B-ORG", "I-ORG", "I-ORG"], ["O", "B-DRUG"], ["O", "B-LOC", "O"], ["O", "O"]]
    assert [item.gold for item in items] == tags
    assert sorted(warning.removeprefix(f"{path} ") for warning in warnings) == [
        "line 1: LOC 'Italy' (8 to 13) overlaps ORG 'Bank of Italy' (0 to 13), and is left out.",
        "line 2: DRUG 'Xanax' (4 to 9) cuts a word, and is read as 'Xanaxes'.",
        "line 3: spaces at an entity's ends are not part of it.",
        "line 4: LOC ' ' (1 to 2) holds no word, and is left out.",
    ]
    _, warnings = read(written(tmp_path, [prodigy(*rows[0])] * 12))
    assert warnings[-1].endswith("2 more entities overlap another, in line 11, line 12.")
    _, [warning] = read(written(tmp_path, [prodigy(*ROWS[2]), prodigy(*rows[0])], "one-line.json"))
    assert "line 1 (record 2): LOC 'Italy'" in warning


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([prodigy("in Rome", [(3, 6, "LOC")])] * 11, "line 1: .* cuts 'Rome', and 11 of the 11 entities"),
        ([prodigy(*ROWS[2]), prodigy("Rome", [(0, 5, "LOC")])], "line 2: an entity from 0 to 5 does not lie"),
        ([{"text": "in Rome", "label": regions("Rome in", [(0, 4, "LOC")])}], "but the entity says 'Rome'"),
        ([prodigy(*ROWS[2]), {"text": "Rome", "spans": [{"start": 0}]}], "line 2: .* is not an entity"),
        ([prodigy(*ROWS[2]), {"spans": []}], "line 2: no text"),
        ([prodigy(*ROWS[2]) | {"ents": spans(ROWS[2][1])}], "in spans and ents. Set `columns.label`"),
        ([{"text": "Rome"}], "has no entities"),
    ],
)
def test_offsets_that_cannot_be_right_are_refused(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, records))


def test_the_real_drug_names_are_read_whole(real_data):
    items, warnings = read(real_data / "drugs/drugs_training.jsonl")
    assert (len(items), sum(len(item.labels) for item in items), warnings) == (1477, 1105, [])
