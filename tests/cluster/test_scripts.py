"""Programs that know nothing of Sarto, around a built-in pretraining, on the sandbox's two nodes."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from sarto.jobs.runtime.curves import read_curves
from tests.cluster.programs import whiten
from tests.sandbox_fixtures import submit, wait_for
from tests.tiny_models import sentences, tiny_model

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(1200)]


def recipe(held):
    adapted = {"base": {"encoder": "adapted"}}
    search = {"metric": "eval_loss", "method": "grid", "space": {"lr": {"choice": [1e-4, 3e-3]}}}
    return {
        "scripts": {
            "clean": {
                "command": ["./clean.sh", "{raw}", "{out}/text.txt"],
                "inputs": {"raw": "raw.txt"},
                "resources": "corpus",
            },
            "whiten": {
                "command": [sys.executable, "whiten.py", "{base}", "{out}", "{checkpoints}", held],
                "inputs": adapted,
                "resources": "pretrain",
            },
            "probe": {
                "command": [sys.executable, "probe.py", "{base}", "{lr}", "{seed}", "{out}", held],
                "inputs": adapted,
                "metrics": "trainer_state.json",
                "search": search,
            },
        },
        "corpora": {"town": {"domains": {"all": {"script": "clean"}}}},
        "encoders": {
            "adapted": {"base": "./tiny", "pretrain": {"corpus": "town", "max_steps": 2, "batch_size": 1}},
            "white": {"base": {"script": "whiten"}},
        },
    }


def whitened_by_one_process(weights):
    table, optimizer = whiten.parts(weights)
    for step in range(whiten.STEPS):
        optimizer.zero_grad()
        sum(whiten.loss_of(table(whiten.batch(step, rank))) / 2 for rank in (0, 1)).backward()
        optimizer.step()
    return table.weight.detach()


def test_a_sweep_and_a_script_on_two_ranks_are_preempted_and_end_as_if_undisturbed(user):
    shutil.copytree(Path(whiten.__file__).parent, user.folder, dirs_exist_ok=True)
    (user.folder / "raw.txt").write_text("\r\n".join(sentences(60)))
    (held := user.folder / "held").mkdir()
    tiny_model(user.folder / "tiny")
    user.sarto("run", user.write(recipe(str(held))))
    for program in user.folder.glob("*.py"):
        program.write_text("raise SystemExit('edited while the job waited')")
    run = user.run()

    def all_are_held():
        assert len(user.queue()) >= 5, user.sarto("status", "recipe").stdout
        return len(list(held.iterdir())) == 4

    wait_for(all_are_held, 600)
    shutil.rmtree(held)
    submit(user.cluster, "true", "--partition=urgent", "--nodes=2", "--exclusive")
    user.wait_for_an_empty_queue()

    stages = {stage["name"]: stage for stage in user.status()["stages"]}
    assert {stage["state"] for stage in stages.values()} == {"done"}
    assert [stages[name]["last_restart"] for name in ("script/whiten", "script/probe/search")] == [
        "preempted"
    ] * 2

    log = user.sarto("logs", "recipe", "script/whiten", "--rank", "1").stdout
    assert all(line in log for line in ("on node2", "at step 0 of 2 ranks", "at step 3 of 2 ranks"))
    before, after = (
        load_file(run.folder / f"encoders/{name}/model.safetensors") for name in ("adapted", "white")
    )
    assert not torch.allclose(after[whiten.TABLE], before[whiten.TABLE], atol=1e-3)
    torch.testing.assert_close(after[whiten.TABLE], whitened_by_one_process(before))
    assert [point["step"] for point in read_curves(run.folder / "scripts/whiten/../record")] == list(range(6))

    # The winner's own run came after the preemption, and was not disturbed.
    probe = json.loads((run.folder / "results.json").read_text())["scripts"]["probe"]
    winner = probe["sweep"]["trials"][probe["sweep"]["winner"] - 1]
    undisturbed = json.loads((run.folder / "scripts/probe/checkpoint-12/trainer_state.json").read_text())
    losses = [entry["eval_loss"] for entry in undisturbed["log_history"] if "eval_loss" in entry]
    assert [point["score"] for point in winner["curve"]] == losses
    assert (probe["params"], probe["metrics"]["eval_loss"]) == (winner["settings"], losses[2])
    assert (run.folder / f"search/scripts.probe/record/trial-{winner['number']}.log").read_text().count(
        "host="
    ) == 2
