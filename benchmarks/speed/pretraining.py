"""The masked-language-model rows: the real pretrain stage against `Trainer`."""

import json
import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.speed import pretraining_inputs as inputs
from benchmarks.speed.arithmetic import needed_flops
from benchmarks.speed.peer import prepare_process, training_arguments
from benchmarks.speed.row import MBERT, MODERNBERT, XLMR, Options, Row, Stopwatch, Timing
from sarto.configs.schema.pretrain import Pretrain
from sarto.corpus.tokens.order import Order
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.pretrain import stage
from sarto.jobs.stages.pretrain.timetable import Timetable
from sarto.slurm.in_job.allocation import Allocation

MASKED_SHARE = 0.15


@dataclass(frozen=True)
class Setup:
    batch_size: int
    stock_micro_batch: int
    """Sequences in one of `Trainer`'s passes. The logits of a whole batch may not fit in memory."""
    concatenated: bool = False
    """`Trainer` gets the same tokens cut into rows of exactly 512, and so needs no padding."""
    gpu: bool = False


def sarto(setup: Setup, options: Options) -> Timing:
    watch = Stopwatch(options)
    tokens = np.cumsum([sum(map(len, batch)) for batch in _batches(setup, options)])

    class Ticking(Monitor):
        def progress(self, done: float, total: float, unit: str, **figures: Any) -> None:
            if figures["phase"] == "training":
                watch.tick(int(tokens[int(done) - 1]))

    # A real run on a GPU is long enough to be compiled unasked.
    settings = _settings(setup, options) | {"compile": setup.gpu} | options.settings
    folders = {role: options.inputs / role for role in ("encoder", "tokens")}
    allocation = Allocation(cpus=options.threads, gpus_per_node=int(setup.gpu))
    stage.run(Context("pretrain", Pretrain(**settings), folders, options.scratch, allocation, Ticking()))
    return _with_flops(watch.timing(), options, tokens[-1] / (len(tokens) * setup.batch_size))


def stock(setup: Setup, options: Options) -> Timing:
    prepare_process(options.peer, options.threads)
    import transformers

    multiprocessing.set_start_method("fork", force=True)  # As in a script; this process was spawned.
    watch = Stopwatch(options)
    rows = [ids for batch in _batches(setup, options) for ids in batch]
    if setup.concatenated:
        rows = list(np.resize(np.concatenate(rows), (len(rows), 512)))
    elif options.peer != "default":
        rows = [np.array(ids) for ids in json.loads((options.inputs / "grouped.json").read_text())]
    config = transformers.AutoConfig.from_pretrained(options.inputs / "encoder")
    config.sparse_prediction = options.peer != "default"  # ModernBERT can predict at masked positions only.

    class Ticking(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            watch.tick(state.num_input_tokens_seen)

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.inputs / "encoder")
    special = tokenizer.all_special_ids
    arguments = training_arguments(
        options.peer,
        options.scratch,
        setup.gpu,
        max_steps=options.warmup + options.steps,
        per_device_train_batch_size=setup.stock_micro_batch,
        gradient_accumulation_steps=setup.batch_size // setup.stock_micro_batch,
        dataloader_num_workers=4 if setup.gpu else 0,
        remove_unused_columns=False,
    )
    transformers.Trainer(
        transformers.AutoModelForMaskedLM.from_pretrained(options.inputs / "encoder", config=config),
        arguments,
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=MASKED_SHARE),
        [{"input_ids": ids.tolist(), "special_tokens_mask": np.isin(ids, special).tolist()} for ids in rows],
        processing_class=tokenizer,
        callbacks=[Ticking()],
    ).train()
    return _with_flops(watch.timing(), options, float(np.mean([len(ids) for ids in rows])))


def _settings(setup: Setup, options: Options) -> dict[str, Any]:
    steps = options.warmup + options.steps
    return {"corpus": "text", "batch_size": setup.batch_size, "max_steps": steps, "held_out_tokens": 0}


def _batches(setup: Setup, options: Options) -> list[list[np.ndarray]]:
    """The batches that the stage will take, so that both sides train on the same."""
    sequences = Sequences(options.inputs / "tokens")
    timetable = Timetable(Pretrain(**_settings(setup, options)), len(sequences))
    order = Order(sequences.domains, timetable.settings.seed)
    batches = (timetable.batch(step) for step in range(timetable.steps))
    return [[sequences[i] for i in order.indices(epoch, at.start, at.stop)] for epoch, at in batches]


def _with_flops(timing: Timing, options: Options, length: float) -> Timing:
    each = needed_flops(options.inputs / "encoder", length, MASKED_SHARE, True)
    return replace(timing, flops=each * timing.tokens)


def _row(about: str, prepare: Callable[[Options], None], setup: Setup, *steps: int) -> Row:
    return Row(f"MLM, {about}", prepare, partial(sarto, setup), partial(stock, setup), *steps)


_GPU = Setup(512, 64, concatenated=True, gpu=True)
ROWS = {
    "tapt-mbert": _row("mBERT, Kannada, batch 8", partial(inputs.kannada, MBERT, 8), Setup(8, 8), 8),
    "tapt-xlmr": _row("XLM-R, Kannada, batch 8", partial(inputs.kannada, XLMR, 8), Setup(8, 8), 8),
    "tapt-modernbert": _row(
        "ModernBERT, Kannada, batch 32", partial(inputs.kannada, MODERNBERT, 32), Setup(32, 16), 4, 1
    ),
    "mlm-xlmr": _row(
        "XLM-R, joined Italian, 8 x 512", partial(inputs.italian, XLMR), Setup(8, 2, True), 1, 1
    ),
    "mlm-umberto": _row(
        "UmBERTo's shape, 8 x 512", partial(inputs.umberto_shape, 8), Setup(8, 4, True), 1, 1
    ),
    "mlm-gpu": _row("UmBERTo's shape, 512 x 512, bf16", partial(inputs.umberto_shape, 512), _GPU, 8),
}
