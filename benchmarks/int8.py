"""An int8 ONNX export against Sarto's own fp32 prediction, on Kannada's dev rows.

    SARTO_DATA=... python -m benchmarks.int8 [MODEL] [--profile]

MODEL is a model of the Kannada task. Without one, mBERT gets a random head, and only the speed is measured.
Each side's time includes tokenising and leaves out loading. OMP_NUM_THREADS sets both sides' cores.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks.speed.row import model_folder, real_data
from sarto.configs.schema.reading import Reading
from sarto.configs.schema.training import Training
from sarto.configs.units import format_bytes
from sarto.corpus.readers import Notes
from sarto.jobs.encoders.loading import load_tokenizer, save_tokenizer
from sarto.jobs.models.folder import ModelInfo, read_model_info, write_model_info
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.network.heads import open_head
from sarto.jobs.models.onnx import ONNX_FILE
from sarto.jobs.models.onnx.export import export_onnx
from sarto.jobs.models.onnx.predictor import load_onnx_predictor, open_session
from sarto.jobs.tasks.kinds import TASK_KINDS

MBERT = "google-bert/bert-base-multilingual-cased"


def untrained(base: Path, labels: list[str], folder: Path) -> Path:
    training = Training(max_chars=300)
    open_head(base, "classification", labels, training).save(folder)
    save_tokenizer(load_tokenizer(base), folder)
    settings = training.model_dump(mode="json")
    write_model_info(folder, ModelInfo("transformer", "classification", tuple(labels), settings))
    return folder


def profile(export: Path, texts: list[str], scratch: Path) -> Counter[str]:
    """Each operator's seconds in one pass, by ONNX Runtime's profiler."""
    session, seconds = open_session(export / ONNX_FILE, scratch / "profile"), Counter[str]()
    replace(load_onnx_predictor(export), session=session).probabilities(texts)
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["name"].endswith("_kernel_time"):
            seconds[event["args"]["op_name"]] += event["dur"] / 1e6
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.int8", description=__doc__)
    parser.add_argument("model", nargs="?", type=Path)
    parser.add_argument("--base", default=MBERT, help="what gets the random head")
    parser.add_argument("--rows", type=int, help="by default all 777")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the models, to use again in the next run")
    parser.add_argument("--profile", action="store_true", help="show where int8's time goes")
    given = parser.parse_args()
    dev = real_data() / "dravidian/kannada_offensive_dev.csv"
    rows = list(TASK_KINDS["classification"].read(dev, Reading(), True, Notes()))
    texts, gold = [row.input for row in rows[: given.rows]], [row.gold for row in rows[: given.rows]]
    with tempfile.TemporaryDirectory() as temporary:
        root = given.keep or Path(temporary)
        model, export = given.model or root / "fp32", root / "int8"
        if not given.model and not model.exists():
            untrained(model_folder(given.base), sorted({row.gold for row in rows}), model)
        if not export.exists():
            # The export's own check would repeat the work below, so it gets a few rows only.
            (few := Path(temporary) / "few.csv").write_text("text,label\n" + f"a,{gold[0]}\n" * 2)
            export_onnx(model, export, int8=True, max_loss=100, dev=few)
        sides = {"fp32": model, "int8": export}
        predictors = {side: load_predictor(folder, gpu=False) for side, folder in sides.items()}
        seconds: dict[str, list[float]] = {side: [] for side in sides}
        answers, info = {}, read_model_info(model)
        for predictor in predictors.values():
            predictor.probabilities(texts[:8])
        for side in [*sides] * given.repeats:
            started = time.perf_counter()
            found = predictors[side].probabilities(texts)
            seconds[side].append(time.perf_counter() - started)
            answers[side] = info.kind.decode(info.labels, found, texts)
        for side, folder in sides.items():
            size = sum(file.stat().st_size for file in folder.rglob("model.*"))
            speeds = ", ".join(f"{len(texts) / taken:.1f}" for taken in seconds[side])
            print(f"{side}: {speeds} rows a second, {format_bytes(size)}")
        by_operator = profile(export, texts, Path(temporary)) if given.profile else Counter[str]()
    slow, fast = map(statistics.median, seconds.values())
    print(f"int8 is {slow / fast:.2f} times as fast (target 2), on {len(texts)} rows")
    for name, taken in by_operator.most_common(8):
        print(f"{name}: {taken:.2f} s, {taken / by_operator.total():.1%}")
    if by_operator:
        ceiling = slow / fast * by_operator.total() / by_operator["MatMulIntegerToFloat"]
        print(f"With no time for anything but the integer products, it would be {ceiling:.2f} times as fast")
    if given.model:
        before, after = (100 * info.kind.score(info.labels, gold, a)["weighted_f1"] for a in answers.values())
        changed = sum(a != b for a, b in zip(*answers.values(), strict=True))
        print(f"Weighted F1: {before:.2f} in fp32, {after:.2f} in int8 (target: within 0.5)")
        print(f"{changed} answers differ")


if __name__ == "__main__":
    main()
