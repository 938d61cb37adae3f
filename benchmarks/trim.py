"""Task-adaptive MLM on XLM-R, trimmed for the task and untrimmed: speed and peak memory.

    SARTO_DATA=... python -m benchmarks.trim

Both sides are the real pretrain stage, on the same Kannada batches, each run in a fresh process.
"""

import argparse
import os
import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.speed import pretraining, pretraining_inputs
from benchmarks.speed.harness import Measurement, describe, in_fresh_process, measure
from benchmarks.speed.row import Options, model_folder, real_data
from sarto.configs.records import read_record
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.folder import open_task


def prepare(batch_size: int, whole: Options, slim: Options) -> None:
    """Trim, check the result through stock transformers, and write both sides' sequences."""
    from transformers import AutoTokenizer

    from benchmarks.vocabulary import run_stage
    from sarto.jobs.stages.task.stage import build_task

    folder, base = slim.inputs.parent, model_folder(str(whole.model))
    splits = ("train", "dev", "test")
    files = {split: str(real_data() / f"dravidian/kannada_offensive_{split}.csv") for split in splits}
    build_task(Task.model_validate(files), folder / "task")
    task = open_task(folder / "task")
    out = run_stage("trim", {"task": "kannada"}, {"encoder": base, "task.0": task.folder}, folder / "trim")
    texts = [text for split in task.splits for (text,) in task.texts(split)]
    then, now = (AutoTokenizer.from_pretrained(own)(texts, verbose=False) for own in (base, out))
    changed = sum(then.tokens(row) != now.tokens(row) for row in range(len(texts)))
    print(read_record(out / "trim.json"), f"Texts split differently: {changed} of {len(texts):,}.", sep="\n")
    if changed:
        raise SystemExit(1)
    for options, encoder in ((whole, base), (slim, out)):
        options.inputs.mkdir()
        pretraining_inputs.kannada(str(encoder), batch_size, replace(options, model=None))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.trim", description=__doc__)
    parser.add_argument("--model", default=pretraining.XLMR)
    parser.add_argument("--batch-size", type=int, default=8, help="the dravidian preset's is 8")
    parser.add_argument("--steps", type=int, default=6, help="timed steps in a run, after two untimed ones")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    given = parser.parse_args()
    train = partial(pretraining.sarto, pretraining.Setup(given.batch_size, given.batch_size))
    runs: dict[str, list[Measurement]] = {"untrimmed": [], "trimmed": []}
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        sides = {
            side: Options(root / side, root, given.steps, 2, given.threads, given.model) for side in runs
        }
        in_fresh_process(prepare, given.batch_size, *sides.values())
        for side in [*sides] * given.repeats:
            with tempfile.TemporaryDirectory() as scratch:
                runs[side].append(
                    in_fresh_process(measure, train, replace(sides[side], scratch=Path(scratch)))
                )
    for side, measured in runs.items():
        print(f"{side:<10} {describe(measured)}")
    whole, slim = (statistics.median(run.speed for run in measured) for measured in runs.values())
    most, least = (max(run.peak_bytes for run in measured) for measured in runs.values())
    print(f"{slim / whole:.2f} times as fast (target 2), in {least / most:.0%} of the memory (target 50%)")


if __name__ == "__main__":
    main()
