import json
import shutil

import pytest
import yaml
from transformers import pipeline

from sarto.configs.errors import InputError
from sarto.jobs.models.export import export_model
from sarto.jobs.models.stream import evaluate_file
from sarto.jobs.tasks.predictions import read_scores
from sarto.launcher import api


@pytest.mark.parametrize("name", ["vote", "tagger-vote"])
def test_an_exported_ensemble_scores_the_same_with_its_workspace_gone(trained, tmp_path, name):
    copy = shutil.copytree(trained.root, tmp_path / "workspace")
    (tmp_path / "link").symlink_to(copy / trained.models[name].relative_to(trained.root))
    export_model(tmp_path / "link", tmp_path / "first")
    shutil.rmtree(copy)
    export_model(tmp_path / "first", tmp_path / "second")
    assert (tmp_path / "second/README.md").read_text() == (tmp_path / "first/README.md").read_text()
    shutil.rmtree(tmp_path / "first")

    scores, _ = evaluate_file(tmp_path / "second", trained.dev_file(name))
    assert scores.items() <= read_scores(trained.models[name])["dev"].items()
    for path in (tmp_path / "second").rglob("*"):
        assert not path.is_symlink()
        assert path.name not in ("predictions", "record", "manifest.json")
        assert path.is_dir() or str(tmp_path.parent).encode() not in path.read_bytes(), path


def test_the_card_gives_base_data_settings_and_scores(trained, tmp_path):
    model = trained.models["romanised"]
    export_model(model, tmp_path)
    card = (tmp_path / "README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["base_model"] == ["tiny/xlm-roberta"]
    for fact in (
        "`tiny/xlm-roberta`, revision `0123abc`",
        "on a task's train and dev texts, `epochs` 3",
        "| train | `train.csv` | 96 |",
        "| `max_chars` | 40 |",
        "romanised and trimmed",
        f"| dev | 24 | {100 * read_scores(model)['dev']['weighted_f1']:.2f} |",
    ):
        assert fact in card


def test_a_classifier_gives_the_same_answers_in_transformers_pipeline(trained, tmp_path):
    export_model(trained.models["classifier"], tmp_path)
    texts = ["la good e", "il un bad", "XQZ song " * 100]
    theirs = pipeline("text-classification", str(tmp_path), truncation=True, device="cpu")(texts)
    for expected, ours in zip(theirs, api.predict(tmp_path, texts), strict=True):
        assert (ours["label"], ours["probability"]) == (
            expected["label"],
            pytest.approx(expected["score"], abs=1e-5),
        )


def test_a_tagger_gives_the_same_entities_in_transformers_pipeline(trained, tmp_path):
    export_model(trained.models["tagger"], tmp_path)
    text = "la banca nuovo per legge-atto di cliente."
    theirs = pipeline("token-classification", str(tmp_path), aggregation_strategy="first", device="cpu")(text)
    (ours,) = api.predict(tmp_path, [text])
    assert len(theirs) == 3
    assert [(e["start"], e["end"], e["label"], e["probability"]) for e in ours["entities"]] == [
        (e["start"], e["end"], e["entity_group"], pytest.approx(e["score"], abs=1e-5)) for e in theirs
    ]


def test_a_model_outside_its_store_says_what_its_card_cannot_know(trained, tmp_path):
    copy = shutil.copytree(trained.models["classifier"], tmp_path / "copy")
    export_model(copy, tmp_path / "model")
    assert "Base: not recorded" in (tmp_path / "model/README.md").read_text()


def test_an_export_overwrites_nothing_and_leaves_nothing_when_it_fails(trained, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(InputError, match="not an empty folder"):
        export_model(trained.models["linear"], tmp_path)
    purged = shutil.copytree(trained.models["linear"], tmp_path / "purged")
    (purged / "ngrams.json").unlink()
    with pytest.raises(InputError, match=r"ngrams\.json is missing"):
        export_model(purged, tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.json", "purged"]
    assert json.loads((tmp_path / "notes.json").read_text()) == {}


def test_an_empty_folder_stays_empty_until_the_export_is_whole(trained, tmp_path, monkeypatch):
    """Otherwise, a kill would leave a folder that the next try refuses."""
    (folder := tmp_path / "model").mkdir()
    monkeypatch.setattr("sarto.jobs.models.export.model_card", lambda _: f"meanwhile {[*folder.iterdir()]}")
    export_model(trained.models["linear"], folder)
    assert (folder / "README.md").read_text() == "meanwhile []"
    assert list(tmp_path.iterdir()) == [folder]
