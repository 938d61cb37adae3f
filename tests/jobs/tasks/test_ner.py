import json
import random

import pytest
from sklearn.metrics import f1_score

from sarto.configs.schema.task import Task
from sarto.configs.schema.training import Training
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.models.export import export_model
from sarto.jobs.models.folder import ModelInfo, write_model_info
from sarto.jobs.models.lineage import task_columns
from sarto.jobs.models.network.examples import Preparation
from sarto.jobs.models.stream import evaluate_file
from sarto.jobs.stages.task.stage import build_task
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.neighbours import in_context
from sarto.jobs.tasks.predictions import inputs_of, read_probabilities, read_scores
from sarto.launcher import api
from tests.tiny_models import tiny_model
from tests.tiny_tasks import fit

NER = TASK_KINDS["ner"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("encoder"))


def trained(folder, encoder, content, name, **settings):
    (file := folder / name).write_text(content)
    build_task(Task(kind="ner", train=str(file), dev=str(file), **settings), folder / "task")
    fit(folder / "task", encoder, folder, epochs=12)
    export_model(folder / "out", folder / "export")
    return folder / "out", folder / "export"


def test_token_scores_are_scikit_learns_over_the_entity_types():
    draw, tags = random.Random(0), ["O", "O", "B-LOC", "I-LOC", "B-PER", "I-PER"]
    gold, answers = ([draw.choices(tags, k=9) for _ in range(30)] for _ in range(2))
    scores = NER.score(["LOC", "PER"], gold, answers)
    flat = [[tag[2:] for row in rows for tag in row] for rows in (gold, answers)]
    for average in ("micro", "macro"):
        expected = f1_score(*flat, labels=["LOC", "PER"], average=average)
        assert scores[f"token_{average}_f1"] == pytest.approx(expected)


def test_context_fills_the_room_that_a_sentence_leaves_and_is_never_read(encoder):
    tokenizer = load_tokenizer(encoder)
    document = [["il", "la", "un", "di"], ["banca", "cliente"], ["per", "con", "che"]]
    example = Preparation(tokenizer, NER, Training(), 8).examples(list(in_context(document, 1)))[1]
    tokens = tokenizer.convert_ids_to_tokens(example.ids)
    assert tokens[1:-1] == ["un", "di", "banca", "cliente", "per", "con"]
    assert [tokens[place] for place in example.reads] == ["banca", "cliente"]


@pytest.mark.parametrize(("form", "remembered"), [({"context": 1}, {"group": "doc"}), ({}, {})])
def test_a_model_with_context_remembers_where_documents_end(tmp_path, form, remembered):
    details = {"columns": {"group": "doc"}}
    write_model_info(tmp_path, ModelInfo("transformer", "ner", (), {}, details=details, form=form))
    assert task_columns(tmp_path, str) == remembered


@pytest.mark.slow
def test_a_tagger_learns_what_only_the_sentence_before_tells_and_predicts_the_same_way(tmp_path, encoder):
    cues = [("good", "PER"), ("bad", "ORG")] * 24
    conll = "".join(f"-DOCSTART-\tO\n\n{cue}\tO\n.\tO\n\nbanca\tB-{label}\n.\tO\n\n" for cue, label in cues)
    model, export = trained(tmp_path, encoder, conll, "rows.conll", context=1)
    rows = inputs_of(open_task(tmp_path / "task"), "dev")
    assert rows[2] == {"before": [], "words": ["bad", "."], "after": ["banca", "."]}
    assert (
        read_scores(model)["dev"]["micro_f1"]
        == evaluate_file(export, tmp_path / "rows.conll")[0]["micro_f1"]
        == 1
    )
    answers = api.predict(export, ["good.\n\nbanca.", "bad.\n\nbanca."])
    assert [[entity["label"] for entity in answer["entities"]] for answer in answers] == [["PER"], ["ORG"]]


@pytest.mark.slow
def test_a_tagger_of_whole_texts_answers_with_offsets_into_the_users_text(tmp_path, encoder):
    texts = {"good.\n\n  (banca)": "PER", "bad.\n\n   (banca)": "ORG"}
    entity = {"start": 10, "end": 15}
    rows = [{"text": text, "spans": [entity | {"label": label}]} for text, label in texts.items()] * 40
    rows[0] = {"text": rows[0]["text"], "spans": rows[1]["spans"]}
    model, export = trained(tmp_path, encoder, "\n".join(map(json.dumps, rows)), "rows.jsonl")
    stored = list(map(json.loads, (model / "predictions/dev.jsonl").read_text().splitlines()))
    assert [(row["text"], row["gold"]) for row in stored] == [(row["text"], row["spans"]) for row in rows]
    assert [row["entities"] for row in stored[1:]] == [row["spans"] for row in rows[1:]]
    found = [
        [(e["start"], e["text"], e["label"]) for e in one["entities"]]
        for one in api.predict(export, list(texts))
    ]
    assert found == [[(10, "banca", "PER")], [(10, "banca", "ORG")]]
    task, probabilities = open_task(tmp_path / "task"), read_probabilities(model, "dev")
    columns = (task.column("dev", name) for name in ("tokens", "text", "tags"))
    [wrong] = [one for one in NER.judge(task.labels, probabilities, *columns) if not one.right]
    assert (wrong.row, wrong.gold, wrong.answer, wrong.part) == (0, "ORG", "PER", "banca")
