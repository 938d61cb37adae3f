"""Held-out losses of several runs, and which of them are on one scale."""

import hashlib
from collections.abc import Mapping

from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.launcher.compare.records import ComparedLoss, LossPoint

_DECIDED_BY = {
    "different held-out text": ("splits", "max_chars", "held_out_tokens"),
    "different sequence lengths": ("max_length", "join_sentences"),
    "different masking": ("mask_probability", "whole_word_masking"),
}


def compare_losses(runs: Mapping[str, Run]) -> tuple[list[ComparedLoss], list[str]]:
    """And a warning, where not all can be compared."""
    losses: dict[tuple[str, str], ComparedLoss] = {}
    scales: list[dict[str, object]] = []
    for label, run in runs.items():
        for stage in run.of_kind("pretrain"):
            if (identity := (stage.name, stage.entry)) in losses:
                losses[identity]["runs"].append(label)
                continue
            points = (point for point in read_curves(run.record(stage)) if "held_out_loss" in point)
            if curve := [LossPoint(step=p["step"], held_out_loss=p["held_out_loss"]) for p in points]:
                if (scale := _scale(run, stage)) not in scales:
                    scales.append(scale)
                losses[identity] = ComparedLoss(
                    encoder=stage.labels["encoder"],
                    runs=[label],
                    scale=scales.index(scale) + 1,
                    finished=bool(run.output(stage)),
                    curve=curve,
                )
    ordered = sorted(losses.values(), key=lambda loss: (loss["scale"], loss["encoder"]))
    if len(scales) < 2:
        return ordered, []
    reasons = [reason for reason, first in scales[0].items() if any(s[reason] != first for s in scales)]
    return ordered, [
        f"Held-out losses on different scales cannot be compared: they have {' and '.join(reasons)}. "
        "Judge those encoders by their task scores."
    ]


def _scale(run: Run, stage: Stage) -> dict[str, object]:
    """All but the model that decides the loss, under the reason to give where it differs."""
    reads = dict(next(other for other in run.stages if other.name == stage.inputs["tokens"]).reads)
    encoder, settings = reads.pop("encoder"), Pretrain.model_validate(stage.settings).model_dump()
    # Two encoders can have one tokenizer. Without the file, only the same encoder is known to.
    tokenizer = run.store.path / encoder / "tokenizer.json"
    vocabulary = hashlib.sha256(tokenizer.read_bytes()).hexdigest() if tokenizer.is_file() else encoder
    scale = {reason: [settings.get(name) for name in names] for reason, names in _DECIDED_BY.items()}
    scale["different held-out text"].append(reads)
    return {"different vocabularies": vocabulary, **scale}
