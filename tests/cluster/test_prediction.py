import json

import pytest

from benchmarks.prediction_scale import predict_through_a_preemption, train_model, write_texts
from tests.user import User

pytestmark = pytest.mark.slurm

ROWS = 40_000


def test_a_prediction_on_two_nodes_through_a_preemption_equals_a_local_one(user):
    model, texts, output = train_model(user), user.folder / "texts", user.folder / "slurm.jsonl"
    write_texts(texts, ROWS)
    recorded = predict_through_a_preemption(user, model, texts, output)
    assert (recorded["state"], recorded["hosts"]) == ("done", ["node1", "node2"])
    assert "preempted" in recorded["starts"]
    assert output.read_text() == User(user.folder).sarto("predict", model, texts).stdout
    assert [int(json.loads(line)["id"]) for line in output.read_text().splitlines()] == list(range(ROWS))
