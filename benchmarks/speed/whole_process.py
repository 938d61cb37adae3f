"""`sarto run` against a script with the tuned `Trainer`, from the command to the saved model.

Both train for one epoch on the same Kannada texts, and are scored on an eighth as many. Sarto starts with an
empty workspace, and also writes its checkpoints and its report.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.finetuning_inputs import kannada_rows
from benchmarks.speed.row import MBERT, XLMR, model_folder

MODELS = {"mbert": MBERT, "xlmr": XLMR}
TEXTS = {"finetune": 640, "tapt": 240}


def recipe(work: str, model: Path) -> dict[str, object]:
    task = {"train": "train.jsonl", "dev": "dev.jsonl"}
    if work == "finetune":
        training = {"task": "task", "encoders": ["base"], "epochs": 1, "batch_size": 32}
        return {
            "tasks": {"task": task},
            "encoders": {"base": {"base": str(model)}},
            "finetune": {"one": training},
        }
    pretrain = {"task": "task", "splits": ["train"], "epochs": 1, "batch_size": 8}
    return {"tasks": {"task": task}, "encoders": {"adapted": {"base": str(model), "pretrain": pretrain}}}


def seconds_of(folder: Path | None, *command: object) -> float:
    started = time.perf_counter()
    subprocess.run([str(word) for word in command], cwd=folder, stdout=sys.stderr, check=True)
    return time.perf_counter() - started


def compare(work: str, model: Path, texts: int) -> str:
    with tempfile.TemporaryDirectory() as temporary:
        folder, rows = Path(temporary), kannada_rows("train")
        for split, part in (("train", rows[:texts]), ("dev", rows[-texts // 8 :])):
            lines = (json.dumps({"text": text, "label": label}) + "\n" for text, label in part)
            (folder / f"{split}.jsonl").write_text("".join(lines))
        (folder / "recipe.yaml").write_text(json.dumps(recipe(work, model)))
        theirs = seconds_of(
            None, sys.executable, "-m", "benchmarks.speed.trainer_script", work, model, folder
        )
        sarto = Path(sys.executable).with_name("sarto")
        ours = seconds_of(folder, sarto, "run", "recipe.yaml", "--site", "local", "--wait")
    return f"{texts} texts, Trainer {theirs:.0f} s, Sarto {ours:.0f} s, ratio {theirs / ours:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.whole_process", description=__doc__)
    parser.add_argument("rows", nargs="+", choices=[f"{work}-{name}" for work in TEXTS for name in MODELS])
    parser.add_argument("--texts", type=int, help=f"training texts, by default {TEXTS}")
    parser.add_argument("--model", help="another model's folder or hub name")
    given = parser.parse_args()
    for row in given.rows:
        work, name = row.split("-")
        model = model_folder(given.model or MODELS[name])
        print(f"{row}: {compare(work, model, given.texts or TEXTS[work])}", flush=True)


if __name__ == "__main__":
    main()
