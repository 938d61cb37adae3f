import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pyarrow.parquet as pq
import pytest
from seqeval.metrics import f1_score as entity_f1
from sklearn.metrics import f1_score

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import read_tagged
from sarto.jobs.models import stream
from sarto.jobs.models.folder import read_model_info, write_model_info
from sarto.jobs.models.lineage import task_columns
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.settings import InputFile, PredictSettings
from sarto.jobs.models.stream import evaluate_file
from sarto.jobs.tasks.predictions import read_probabilities, read_scores

CLASSIFIERS = ["classifier", "romanised", "fusion", "linear", "vote"]
TAGGERS = ["tagger", "weak-tagger", "tagger-vote"]
AWKWARD = [
    "",
    " ",
    "\u200d",
    "good",
    "la 😀 bad\u200b мир",
    "il " * 500 + "song",
    "X" * 3000,
    "<pad> [SEP] </s>",
]


def predict_file(model, file, output=None, **options):
    files = [InputFile(path=file, name=file.name)]
    return stream.predict_files(PredictSettings(model=model, files=files, output=output, **options))


def predicted(model, file, tmp_path, **options):
    predict_file(model, file, tmp_path / "out.jsonl", **options)
    return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def sarto(*arguments, before=""):
    code = f"{before}\nfrom sarto.launcher.cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_predicting_dev_gives_the_stored_probabilities_and_score(trained, name, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_ROWS", 7)
    model, file = trained.models[name], trained.dev_file(name)
    rows, gold = predicted(model, file, tmp_path, probabilities=True), list(csv.DictReader(file.open()))
    assert [row["id"] for row in rows] == [row["key"] for row in gold]
    found = [list(row["probabilities"].values()) for row in rows]
    np.testing.assert_allclose(found, read_probabilities(model, "dev"), atol=1e-5)
    f1 = f1_score([row["kind"] for row in gold], [row["label"] for row in rows], average="weighted")
    assert f1 == read_scores(model)["dev"]["weighted_f1"]


@pytest.mark.parametrize("name", TAGGERS)
def test_predicted_entities_on_dev_give_the_stored_score(trained, name, tmp_path):
    model, file = trained.models[name], trained.dev_file(name)
    sentences, tags = list(read_tagged(file, Reading())), []
    for sentence, row in zip(sentences, predicted(model, file, tmp_path), strict=True):
        tags.append(["O"] * len(sentence.tokens))
        for word, start in enumerate(accumulate((len(token) + 1 for token in sentence.tokens), initial=0)):
            for entity in row["entities"]:
                if entity["start"] <= start < entity["end"]:
                    tags[-1][word] = f"{'B' if start == entity['start'] else 'I'}-{entity['label']}"
    stored = read_scores(model)["dev"]["micro_f1"]
    assert entity_f1([sentence.tags for sentence in sentences], tags) == pytest.approx(stored)
    assert stored > 0


@pytest.mark.parametrize("name", CLASSIFIERS + TAGGERS)
def test_evaluating_dev_gives_the_stored_scores(trained, name):
    scores, warnings = evaluate_file(trained.models[name], trained.dev_file(name))
    assert scores.items() <= read_scores(trained.models[name])["dev"].items()
    assert not warnings


@pytest.mark.parametrize("name", CLASSIFIERS + TAGGERS)
def test_no_prediction_depends_on_its_batch_mates(trained, name):
    predictor = load_predictor(trained.models[name], gpu=False)
    items = [text.split() for text in AWKWARD] if name in TAGGERS else AWKWARD
    alone = np.concatenate([predictor.probabilities([item]) for item in items])
    np.testing.assert_allclose(predictor.probabilities(items), alone, atol=1e-5)
    np.testing.assert_allclose(alone.sum(axis=1), 1, atol=1e-5)
    assert len(alone) == (sum(map(len, items)) if name in TAGGERS else len(items))


def test_romanising_and_trimming_travel_with_the_model(trained):
    texts = ["мир good", "mir good", "il " * 13 + "good", "il " * 13 + "bad"]
    found = load_predictor(trained.models["romanised"]).probabilities(texts)
    np.testing.assert_allclose(found[[0, 2]], found[[1, 3]], atol=1e-6)
    found = load_predictor(trained.models["classifier"]).probabilities(texts)
    assert np.abs(found[[0, 2]] - found[[1, 3]]).max(axis=1).min() > 1e-5


def test_entities_in_raw_text_have_character_offsets_however_long_it_is(trained, tmp_path):
    long = "la cliente di banca  nuovo con\tlegge-atto " * 40
    texts = ["\u200b 😀.\n\n  la banca\nnuovo per cliente.", "", long, "il la"]
    file = write_jsonl(tmp_path / "raw.jsonl", [{"id": n, "text": text} for n, text in enumerate(texts)])
    rows = predicted(trained.models["tagger"], file, tmp_path)
    assert [row["id"] for row in rows] == ["0", "1", "2", "3"]
    found = [
        [(text[e["start"] : e["end"]], e["label"]) for e in row["entities"] if e["text"] != "😀"]
        for text, row in zip(texts, rows, strict=True)
    ]
    each = [("cliente", "PER"), ("banca  nuovo", "ORG_PA"), ("legge-atto", "LAW")]
    assert found == [[("banca\nnuovo", "ORG_PA"), ("cliente", "PER")], [], each * 40, []]

    predict_file(trained.models["tagger"], file, tmp_path / "out.csv")
    lines = list(csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig")))
    assert [line["row"] for line in lines][-122:] == ["2", *["3"] * 120, "4"]
    assert (lines[-2]["text"], lines[-1]["label"]) == ("legge-atto", "")


def test_a_list_of_words_and_its_raw_text_give_the_same_entities(trained):
    text = "la legge - atto di cliente ."
    model = load_predictor(trained.models["tagger"])
    raw, words = model.info.kind.answer(model, [text, text.split()], False)
    assert [entity["text"] for entity in raw["entities"]] == ["legge - atto", "cliente"]
    assert [entity | {"probability": 0} for entity in raw["entities"]] == [
        entity | {"probability": 0} for entity in words["entities"]
    ]


def test_a_few_untagged_sentences_are_read_as_tokens(trained, tmp_path):
    (tmp_path / "in.txt").write_text("la\nbanca\nnuovo\n.\n\n" * 2)
    rows = predicted(trained.models["tagger"], tmp_path / "in.txt", tmp_path)
    assert [[entity["text"] for entity in row["entities"]] for row in rows] == [["banca nuovo"]] * 2


def test_a_tagger_that_remembers_headers_reads_conll_without_any(trained, tmp_path):
    model = shutil.copytree(trained.models["tagger"], tmp_path / "copy")
    (model / "manifest.json").unlink()
    columns = {"text": "words", "label": "fine"}
    write_model_info(model, replace(read_model_info(model), details={"columns": columns}))
    assert task_columns(model, str) == columns
    file = trained.dev_file("tagger")
    assert evaluate_file(model, file) == evaluate_file(trained.models["tagger"], file)


def test_empty_lines_that_shift_the_answers_are_named(trained, tmp_path):
    def warnings(content):
        (tmp_path / "in.txt").write_text(content)
        return predict_file(trained.models["linear"], tmp_path / "in.txt", tmp_path / "out").warnings

    assert not warnings("la good e\nla bad e\n\n")
    (warning,) = warnings("la good e\n\n \nla bad e\n")
    assert "line 2 and 1 more: an empty line gets no answer" in warning


def test_a_column_that_the_task_gave_by_number_is_not_exchanged_in_silence(trained, tmp_path):
    store = shutil.copytree(trained.root / "_store", tmp_path / "_store")
    manifest = json.loads((store / "task/classes/manifest.json").read_text())
    manifest["settings"]["columns"] = {"text": 2}
    (store / "task/classes/manifest.json").write_text(json.dumps(manifest))
    (file := tmp_path / "in.csv").write_text("text,translation,label\nbuono,la good e,positive\n")
    left_out, warning = evaluate_file(store / "linear/linear", file)[1]
    assert "'translation' is left out" in left_out
    assert "read from column 'text', and the model's task read it from column 2" in warning
    scores, warnings = evaluate_file(store / "linear/linear", file, reading=Reading(columns={"text": 2}))
    assert (scores["accuracy"], warnings) == (1, [])


def test_csv_output_holds_no_formula(trained, tmp_path):
    file = write_jsonl(tmp_path / "in.jsonl", [{"id": "@x", "text": '=cmd("a") la song\n,'}])
    predict_file(trained.models["linear"], file, tmp_path / "out.csv", probabilities=True)
    (row,) = csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig"))
    assert (row["id"], row["label"], row["text"]) == ("'@x", "'=music", '\'=cmd("a") la song\n,')
    assert row["probability"] == row["p(=music)"]


def test_rows_are_answered_before_the_file_is_read_through(trained, tmp_path, capsysbinary):
    file = write_jsonl(tmp_path / "in.jsonl", [{"text": "good"}] * 5000)
    with file.open("a") as end:
        end.write("{broken\n")
    with pytest.raises(InputError, match="line 5001"):
        predict_file(trained.models["linear"], file)
    assert capsysbinary.readouterr().out.count(b"\n") >= 2048

    (tmp_path / "out.jsonl").write_text("earlier")
    with pytest.raises(InputError, match="line 5001"):
        predict_file(trained.models["linear"], file, tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "out.jsonl"]


def test_the_output_cannot_be_the_input_or_in_a_missing_folder(trained, tmp_path):
    file = write_jsonl(tmp_path / "in.jsonl", [{"text": "good"}])
    with pytest.raises(InputError, match="is the input file"):
        predict_file(trained.models["linear"], file, file)
    with pytest.raises(InputError, match="in a folder that exists"):
        predict_file(trained.models["linear"], file, tmp_path / "absent/out.csv")


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("classifier", "model.safetensors"),
        ("classifier", "tokenizer.json"),
        ("fusion", "fusion.safetensors"),
        ("linear", "ngrams.json"),
    ],
)
def test_a_model_that_lost_a_file_is_refused(trained, tmp_path, name, lost):
    copy = shutil.copytree(trained.models[name], tmp_path / "copy")
    (copy / lost).unlink()
    with pytest.raises(InputError, match="cannot be loaded"):
        load_predictor(copy)


def test_labels_that_arrive_later_are_scored_and_unknown_ones_are_named(trained, tmp_path):
    rows = [{"text": "la good e", "label": "positive"}, {"text": "la bad e", "label": "Negative"}]
    scores, warnings = evaluate_file(trained.models["linear"], write_jsonl(tmp_path / "late.jsonl", rows))
    assert scores["accuracy"] == 0.5
    assert "never learnt 'Negative'" in warnings[0]
    with pytest.raises(InputError, match="no label column"):
        evaluate_file(trained.models["linear"], trained.root / "classes/test.csv")


@pytest.mark.slow
def test_the_commands_need_no_torch_for_linear_members(trained, tmp_path):
    guard = "import atexit, os, sys; atexit.register(lambda: 'torch' in sys.modules and os._exit(9))"
    exported = sarto("export", trained.models["linear-mean"], tmp_path / "model", before=guard)
    assert exported.returncode == 0, exported.stderr
    done = sarto("predict", tmp_path / "model", trained.root / "classes/test.csv", before=guard)
    assert (done.returncode, done.stderr) == (0, "")
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == [f"test-{n}" for n in range(12)]
    done = sarto("evaluate", tmp_path / "model", trained.dev_file("linear"), before=guard)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split()[-5:] == ["24", *["100.00"] * 4]


def test_the_command_exits_with_2_on_a_folder_that_is_no_model(tmp_path):
    done = sarto("predict", tmp_path, tmp_path / "texts.csv")
    assert (done.returncode, done.stdout) == (2, "")
    assert "is not a model" in done.stderr


def test_a_runs_folder_is_answered_with_a_model_in_it(tmp_path):
    model = tmp_path / "ensembles/final"
    model.mkdir(parents=True)
    (model / "sarto_model.json").touch()
    done = sarto("predict", tmp_path, tmp_path / "texts.csv")
    assert done.returncode == 2
    assert f"such as {model}" in done.stderr


def test_a_taggers_parquet_has_lists_of_entities_and_only_a_table_has_columns_to_keep(trained, tmp_path):
    rows = [{"text": "il la", "town": "Pisa"}, {"text": "la cliente di", "town": "Lucca"}]
    model, file = trained.models["tagger"], write_jsonl(tmp_path / "raw.jsonl", rows)
    predict_file(model, file, tmp_path / "out.parquet", keep=["town"])
    found = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert found == predicted(model, file, tmp_path, keep=["town"])
    assert [(row["town"], len(row["entities"])) for row in found] == [("Pisa", 0), ("Lucca", 1)]
    with pytest.raises(InputError, match="does not have one row for each answer"):
        predict_file(model, trained.dev_file("tagger"), keep_all=True)
