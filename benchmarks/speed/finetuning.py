"""Fine-tuning and prediction: a real trial against `Trainer`, and a real predictor against `pipeline`."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from benchmarks.speed import finetuning_inputs as inputs
from benchmarks.speed.finetuning_inputs import BATCH, SEED
from benchmarks.speed.row import MODERNBERT, Options, Row, Stopwatch, Timing
from sarto.configs.schema.training import Training
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.slurm.in_job.allocation import Allocation

MBERT, XLMR = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"


class Enough(Exception):
    """Ends a trial after the timed steps."""


def sarto(gpu: bool, options: Options) -> Timing:
    from sarto.jobs.stages.trial.training import train

    watch = Stopwatch(options)
    tokens = list(accumulate(json.loads((options.inputs / "sarto_tokens.json").read_text())))

    class Ticking(Monitor):
        def progress(self, done: float, total: float, unit: str, **figures: Any) -> None:
            watch.tick(tokens[int(done) - 1])
            if done == len(tokens):
                raise Enough

    training = Training(batch_size=BATCH, **options.settings)
    settings, inputs = TrialSettings(training=training, seed=SEED), {"task": options.inputs / "task"}
    allocation = Allocation(gpus_per_trial=int(gpu), cpus_per_trial=options.threads)
    context = Context("trial", settings, inputs, options.scratch, allocation, Ticking())
    with suppress(Enough):
        train(context, training, options.inputs / "encoder", None)
    return watch.timing()


def stock(gpu: bool, options: Options, same_allocator: bool = False) -> Timing:
    """On the CPU a batch is 16 x 2, as SJ_AJ's is."""
    import torch
    import transformers

    torch.set_num_threads(options.threads)
    if same_allocator:
        from sarto.jobs.encoders.device import keep_freed_memory

        keep_freed_memory()
    watch = Stopwatch(options)
    data = json.loads((options.inputs / "stock.json").read_text())

    class Ticking(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            watch.tick(state.num_input_tokens_seen)

    passes = 1 if gpu else 2
    arguments = transformers.TrainingArguments(
        str(options.scratch),
        max_steps=options.warmup + options.steps,
        per_device_train_batch_size=BATCH // passes,
        gradient_accumulation_steps=passes,
        train_sampling_strategy="sequential",
        optim="adamw_torch_fused",
        learning_rate=2e-5,
        weight_decay=0.01,
        use_cpu=not gpu,
        bf16=gpu,
        include_num_input_tokens_seen="non_padding",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    encoder = options.inputs / "encoder"
    transformers.Trainer(
        transformers.AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=data["classes"]),
        arguments,
        train_dataset=data["rows"],
        processing_class=transformers.AutoTokenizer.from_pretrained(encoder),
        callbacks=[Ticking()],
    ).train()
    return watch.timing()


def sarto_predicting(options: Options) -> Timing:
    from sarto.jobs.models.loading import load_predictor

    model = load_predictor(options.inputs / "model", gpu=False)
    return _time_predictions(lambda texts: list(model.info.kind.answer(model, texts, False)), options)


def stock_predicting(options: Options) -> Timing:
    from transformers import pipeline

    model = str(options.inputs / "model")
    classify = pipeline("text-classification", model, device="cpu", batch_size=BATCH, truncation=True)
    return _time_predictions(classify, options)


def _time_predictions(predict: Callable[[list[str]], object], options: Options) -> Timing:
    """A step is all of dev, tokenising included. A step of warm-up is one batch."""
    import torch

    torch.set_num_threads(options.threads)
    dev = json.loads((options.inputs / "dev.json").read_text())
    watch = Stopwatch(options)
    for _ in range(options.warmup):
        predict(dev["texts"][:BATCH])
        watch.tick(0)
    for step in range(1, options.steps + 1):
        predict(dev["texts"])
        watch.tick(step * dev["tokens"])
    return watch.timing()


def _row(about: str, target: float, model: str, grouped: bool = False) -> Row:
    prepare = partial(inputs.kannada, model, grouped)
    return Row(about, target, prepare, partial(sarto, False), partial(stock, False), 4, 1)


ROWS = {
    "finetune-mbert": _row("fine-tuning, mBERT, Kannada, batch 32", 3, MBERT),
    "finetune-xlmr": _row("fine-tuning, XLM-R, Kannada, batch 32", 3, XLMR),
    "finetune-mbert-grouped": _row("mBERT against a Trainer that groups by length", 1.1, MBERT, True),
    "finetune-xlmr-grouped": _row("XLM-R against a Trainer that groups by length", 1.1, XLMR, True),
    "finetune-modernbert": replace(
        _row(
            "ModernBERT against a Trainer that groups by length and keeps freed memory", 1.3, MODERNBERT, True
        ),
        stock=partial(stock, False, same_allocator=True),
    ),
    "finetune-gpu": Row(
        "fine-tuning, mBERT's shape, synthetic short texts, batch 32, bf16",
        1,
        inputs.mbert_shape,
        partial(sarto, True),
        partial(stock, True),
        100,
        10,
    ),
    "predict-mbert": Row(
        "prediction, mBERT, Kannada dev, against pipeline at batch 32",
        3,
        partial(inputs.kannada_classifier, MBERT),
        sarto_predicting,
        stock_predicting,
        1,
        1,
    ),
}
