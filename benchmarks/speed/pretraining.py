"""The masked-language-model rows: the real pretrain stage against `Trainer` as `run_mlm.py` sets it up."""

import json
import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.speed import pretraining_inputs as inputs
from benchmarks.speed.row import MODERNBERT, Options, Row, Stopwatch, Timing
from sarto.configs.schema.pretrain import Pretrain
from sarto.corpus.tokens.order import Order
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.pretrain import stage
from sarto.jobs.stages.pretrain.timetable import Timetable
from sarto.slurm.in_job.allocation import Allocation

MBERT, XLMR = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"
MASKED_SHARE = 0.15


@dataclass(frozen=True)
class Setup:
    batch_size: int
    stock_micro_batch: int
    """Sequences in one of `Trainer`'s passes. The logits of a whole batch may not fit in memory."""
    concatenated: bool = False
    """`Trainer` gets the same tokens cut into rows of exactly 512, and so needs no padding."""
    gpu: bool = False
    tuned: bool = False
    """`Trainer` groups by length and keeps freed memory, and ModernBERT predicts at masked positions only."""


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
    import torch
    import transformers

    torch.set_num_threads(options.threads)
    multiprocessing.set_start_method("fork", force=True)  # As in a script; this process was spawned.
    watch = Stopwatch(options)
    rows = [ids for batch in _batches(setup, options) for ids in batch]
    if setup.concatenated:
        rows = list(np.resize(np.concatenate(rows), (len(rows), 512)))
    if setup.tuned:
        from sarto.jobs.encoders.device import keep_freed_memory

        keep_freed_memory()
        warm = options.warmup * setup.batch_size
        rows[warm:] = sorted(rows[warm:], key=len, reverse=True)
    sparse = {"sparse_prediction": True} if setup.tuned else {}

    class Ticking(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            watch.tick(state.num_input_tokens_seen)

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.inputs / "encoder")
    special = tokenizer.all_special_ids
    arguments = transformers.TrainingArguments(
        str(options.scratch),
        max_steps=options.warmup + options.steps,
        per_device_train_batch_size=setup.stock_micro_batch,
        gradient_accumulation_steps=setup.batch_size // setup.stock_micro_batch,
        train_sampling_strategy="sequential",
        optim="adamw_torch_fused",
        weight_decay=0.01,
        use_cpu=not setup.gpu,
        bf16=setup.gpu,
        dataloader_num_workers=4 if setup.gpu else 0,
        remove_unused_columns=False,
        include_num_input_tokens_seen="non_padding",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    transformers.Trainer(
        transformers.AutoModelForMaskedLM.from_pretrained(options.inputs / "encoder", **sparse),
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
    """Only the products that the loss needs count, on both sides: no output for an unmasked token."""
    config = json.loads((options.inputs / "encoder/config.json").read_text())
    width, inner, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    keys_and_values = 2 * width**2
    rest = 2 * width**2 + 2 * width * inner + 2 * length * width
    head = width**2 + width * config["vocab_size"]
    products = layers * keys_and_values + (layers - 1) * rest + MASKED_SHARE * (rest + head)
    return replace(timing, flops=6 * products * timing.tokens)


def _row(about: str, target: float, prepare: Callable[[Options], None], setup: Setup, *steps: int) -> Row:
    return Row(about, target, prepare, partial(sarto, setup), partial(stock, setup), *steps)


_GPU = Setup(512, 64, concatenated=True, gpu=True)
ROWS = {
    "tapt-mbert": _row("MLM, mBERT, Kannada, batch 8", 2, partial(inputs.kannada, MBERT), Setup(8, 8)),
    "tapt-xlmr": _row("MLM, XLM-R, Kannada, batch 8", 2, partial(inputs.kannada, XLMR), Setup(8, 8)),
    "tapt-modernbert": _row(
        "MLM, ModernBERT, Kannada, batch 32, against a Trainer with length grouping and sparse prediction",
        1.3,
        partial(inputs.kannada_grouped, MODERNBERT),
        Setup(inputs.BATCH, 16, tuned=True),
        4,
        1,
    ),
    "mlm-xlmr": _row(
        "MLM, XLM-R, joined Italian, 16 x 512", 2, partial(inputs.italian, XLMR), Setup(16, 2, True), 1, 1
    ),
    "mlm-umberto": _row(
        "MLM, UmBERTo's shape, 16 x 512", 1.2, partial(inputs.umberto_shape, 16), Setup(16, 4, True), 1, 1
    ),
    "mlm-gpu": _row(
        "MLM, UmBERTo's shape, 512 x 512, bf16", 1.5, partial(inputs.umberto_shape, 512), _GPU, 8
    ),
}
