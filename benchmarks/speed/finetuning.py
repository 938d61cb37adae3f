"""Fine-tuning and prediction: a real trial against `Trainer`, and a real predictor against `pipeline`."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from benchmarks.speed import finetuning_inputs as inputs
from benchmarks.speed.arithmetic import needed_flops
from benchmarks.speed.finetuning_inputs import BATCH, SEED
from benchmarks.speed.peer import prepare_process, training_arguments
from benchmarks.speed.row import MBERT, MODERNBERT, XLMR, Options, Row, Stopwatch, Timing
from sarto.configs.schema.training import Training
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.slurm.in_job.allocation import Allocation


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
    timing, length = watch.timing(), tokens[-1] / (len(tokens) * BATCH)
    return replace(
        timing, flops=timing.tokens * needed_flops(options.inputs / "encoder", length, 1 / length, False)
    )


def stock(gpu: bool, options: Options) -> Timing:
    """By default a batch on the CPU is 16 x 2, as SJ_AJ's is."""
    prepare_process(options.peer, options.threads)
    import transformers

    watch = Stopwatch(options)
    data = json.loads((options.inputs / "stock.json").read_text())

    class Ticking(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            watch.tick(state.num_input_tokens_seen)

    default = options.peer == "default"
    passes = 2 if default and not gpu else 1
    arguments = training_arguments(
        options.peer,
        options.scratch,
        gpu,
        max_steps=options.warmup + options.steps,
        per_device_train_batch_size=BATCH // passes,
        gradient_accumulation_steps=passes,
        learning_rate=2e-5,
    )
    encoder = options.inputs / "encoder"
    transformers.Trainer(
        transformers.AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=data["classes"]),
        arguments,
        train_dataset=data["shuffled" if default else "grouped"],
        processing_class=transformers.AutoTokenizer.from_pretrained(encoder),
        callbacks=[Ticking()],
    ).train()
    return watch.timing()


def sarto_predicting(options: Options) -> Timing:
    from sarto.jobs.models.loading import load_predictor

    model = load_predictor(options.inputs / "model", gpu=False)
    return _time_predictions(lambda texts: list(model.info.kind.answer(model, texts, False)), options)


def stock_predicting(options: Options) -> Timing:
    """Tuned, it sorts the texts by length, and takes fewer at a time, which leaves less padding."""
    prepare_process(options.peer, options.threads)
    from transformers import pipeline

    model = str(options.inputs / "model")
    classify = pipeline("text-classification", model, device="cpu", batch_size=BATCH, truncation=True)
    if options.peer == "default":
        return _time_predictions(classify, options)

    def in_order(texts: list[str]) -> object:
        lengths = dict(zip(texts, map(len, classify.tokenizer(texts).input_ids), strict=True))
        return classify(sorted(texts, key=lengths.__getitem__), batch_size=BATCH // 2)

    return _time_predictions(in_order, options)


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


def _row(name: str, model: str) -> Row:
    about = f"fine-tuning, {name}, Kannada, batch 32"
    return Row(about, partial(inputs.kannada, model), partial(sarto, False), partial(stock, False), 6, 2)


ROWS = {
    "finetune-mbert": _row("mBERT", MBERT),
    "finetune-xlmr": _row("XLM-R", XLMR),
    "finetune-modernbert": _row("ModernBERT", MODERNBERT),
    "finetune-gpu": Row(
        "fine-tuning, mBERT's shape, synthetic short texts, batch 32, bf16",
        inputs.mbert_shape,
        partial(sarto, True),
        partial(stock, True),
        100,
        10,
    ),
    "predict-mbert": Row(
        "prediction, mBERT, Kannada dev, against pipeline",
        partial(inputs.kannada_classifier, MBERT),
        sarto_predicting,
        stock_predicting,
        1,
        1,
    ),
}
