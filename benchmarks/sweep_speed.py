"""A sweep of 16 short trials as a whole process: `sarto run` against `Trainer.hyperparameter_search` on Ray.

    python -m benchmarks.sweep_speed [--rows 512] [--epochs 2] [--only sarto|trainer]

Both sides train a two-layer BERT on the same Kannada rows, over the same grid, with one trial on each core.
They score dev after each epoch, and then train the winner again and save it. Sarto also checkpoints every
epoch and writes its report. `Trainer` is tuned: it groups texts by length, keeps freed memory, tokenises
once, reuses Ray's workers, and saves and logs nothing. Its Ray is started as Sarto's is, with no dashboard.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from sarto.jobs.ray_cluster.environment import private_home
from sarto.jobs.runtime.descendants import adopt_orphans, kill_descendants

MODEL = "google/bert_uncased_L-2_H-128_A-2"
RATES, DECAYS, BATCH = [1e-4, 2e-4, 3e-4, 5e-4, 7e-4, 1e-3, 2e-3, 3e-3], [0.01, 0.1], 32
CORES = len(os.sched_getaffinity(0))


def prepare(folder: Path, rows: int) -> None:
    from benchmarks.speed.finetuning_inputs import kannada_rows
    from benchmarks.speed.row import model_folder

    (folder / "encoder").symlink_to(model_folder(MODEL))
    for split, count in (("train", rows), ("dev", rows // 4)):
        lines = (json.dumps({"text": text, "label": label}) for text, label in kannada_rows(split)[:count])
        (folder / f"{split}.jsonl").write_text("\n".join(lines))


def sarto(folder: Path, epochs: int) -> float:
    search = {"method": "grid", "space": {"lr": {"choice": RATES}, "weight_decay": {"choice": DECAYS}}}
    group = {"task": "t", "encoders": ["e"], "epochs": epochs, "batch_size": BATCH, "search": search}
    recipe = {
        "tasks": {"t": {"train": "train.jsonl", "dev": "dev.jsonl"}},
        "encoders": {"e": {"base": str(folder / "encoder")}},
        "finetune": {"g": group},
    }
    (folder / "sweep.yaml").write_text(json.dumps(recipe))
    command = [sys.executable, "-c", "from sarto.launcher.cli import main; main()", "run", "sweep.yaml"]
    options = ["--site", "local", "--workspace", "runs", "site.resources.finetune.gpus_per_node=0"]
    _run([*command, *options], folder, cwd=folder)
    trials = json.loads((folder / "runs/sweep/search/g/search.json").read_text())["trials"]
    assert [len(trial["curve"]) for trial in trials] == [epochs] * len(RATES) * len(DECAYS)
    return max(trial["score"] for trial in trials)


def trainer(folder: Path, epochs: int) -> float:
    """In a private home, which keeps Ray on loopback and away from clouds' metadata servers."""
    code = f"from benchmarks.sweep_speed import search; search({str(folder)!r}, {epochs})"
    with private_home() as home:
        home.token.write_text(os.urandom(32).hex())
        environment = home.environment(1) | {"HF_HUB_OFFLINE": "1"}
        _run([sys.executable, "-c", code], folder, cwd=home.folder, env=environment)
    return float((folder / "best").read_text())


def search(path: str, epochs: int) -> None:
    import ray
    import torch
    import transformers
    from ray import tune

    from sarto.jobs.ray_cluster.node import start_daemons
    from sarto.slurm.in_job.allocation import Allocation

    node = start_daemons(allocation := Allocation(cpus=CORES), None, Path.home() / "ray")
    ray.init(
        node.gcs_address, _node_ip_address=allocation.address, _temp_dir=node.temp_dir, log_to_driver=False
    )
    folder = Path(path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "encoder")
    splits = [list(map(json.loads, (folder / f"{name}.jsonl").open())) for name in ("train", "dev")]
    classes = sorted({row["label"] for rows in splits for row in rows})
    train, dev = (_tokenized(rows, tokenizer, classes) for rows in splits)
    arguments = transformers.TrainingArguments(
        str(folder / "trainer"),
        num_train_epochs=epochs,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        train_sampling_strategy="group_by_length",
        optim="adamw_torch_fused",
        warmup_steps=0.1,
        eval_strategy="epoch",
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
    )
    peer = transformers.Trainer(
        args=arguments,
        model_init=partial(_new_model, folder / "encoder", len(classes)),
        train_dataset=train,
        eval_dataset=dev,
        processing_class=tokenizer,
        compute_metrics=_scores,
    )
    space = {"learning_rate": tune.grid_search(RATES), "weight_decay": tune.grid_search(DECAYS)}
    best = peer.hyperparameter_search(
        lambda _: space,
        lambda figures: figures["eval_f1"],
        n_trials=1,
        direction="maximize",
        backend="ray",
        reuse_actors=True,
        max_concurrent_trials=CORES,
        storage_path=str(Path.home() / "tune"),
        verbose=0,
    )
    assert [trial.last_result["epoch"] for trial in best.run_summary.trials] == [epochs] * 16
    for name, value in best.hyperparameters.items():
        setattr(peer.args, name, value)
    torch.set_num_threads(CORES)
    peer.train()
    peer.save_model()
    (folder / "best").write_text(str(best.objective))
    os._exit(0)  # As Sarto's jobs do. Unloading the libraries would take seconds.


def _tokenized(rows: list[dict[str, str]], tokenizer: Any, classes: list[str]) -> list[dict[str, Any]]:
    ids = tokenizer([row["text"] for row in rows], truncation=True, max_length=512).input_ids
    return [{"input_ids": x, "label": classes.index(row["label"])} for x, row in zip(ids, rows, strict=True)]


def _new_model(encoder: Path, classes: int, _trial: object = None) -> Any:
    from transformers import AutoModelForSequenceClassification

    from sarto.jobs.encoders.device import keep_freed_memory

    keep_freed_memory()
    return AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=classes)


def _scores(predicted: Any) -> dict[str, float]:
    from sklearn.metrics import f1_score

    return {"f1": f1_score(predicted.label_ids, predicted.predictions.argmax(-1), average="weighted")}


def _run(command: list[str], folder: Path, **options: Any) -> None:
    with (log := folder / "log").open("w") as said:
        try:
            status = subprocess.run(command, stdout=said, stderr=said, **options).returncode
        finally:
            kill_descendants()
    assert status == 0, log.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=512, help="of train. Dev has a quarter as many")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--only", choices=["sarto", "trainer"])
    parser.add_argument("--keep", type=Path, help="a new folder for the runs, in place of a temporary one")
    options = parser.parse_args()
    adopt_orphans()  # So that Ray's processes are all ended.
    seconds = {}
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.keep or Path(temporary)).absolute()).mkdir(exist_ok=True)
        prepare(folder, options.rows)
        for side in (sarto, trainer):
            if options.only in (None, name := side.__name__):
                started = time.perf_counter()
                score = side(folder, options.epochs)
                seconds[name] = time.perf_counter() - started
                print(f"{name}: {seconds[name]:.1f} s, best dev F1 {score:.3f}", flush=True)
    if not options.only:
        print(f"Sarto is {seconds['trainer'] / seconds['sarto']:.2f} times as fast.")


if __name__ == "__main__":
    main()
