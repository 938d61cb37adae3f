"""How much work a pretraining stage is, and how long it took where this workspace has seen its like."""

import math

from sarto.configs.records import find_record
from sarto.configs.schema.pretrain import Pretrain
from sarto.configs.schema.values import format_roughly
from sarto.corpus.records import TokensRecord
from sarto.jobs.stages.pretrain.record import SpeedRecord
from sarto.jobs.stages.pretrain.timetable import Timetable
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store

_BYTES_A_TOKEN = 4.5
_BYTES_A_SENTENCE = 190
_SETS_THE_SPEED = ("precision", "max_length", "join_sentences")


def estimate_pretraining(stage: Stage, settings: Pretrain, tokenized: Stage, store: Store, ranks: int) -> str:
    counts: TokensRecord | None = find_record(store.folder(tokenized) / "tokens.json")
    if counts:
        weighted = [
            (settings.domain_weights.get(name, 1), d["train"]) for name, d in counts["domains"].items()
        ]
        tokens = sum(weight * train["tokens"] for weight, train in weighted)
        sequences = sum(weight * train["sequences"] for weight, train in weighted)
    else:
        size = tokenized.labels["bytes"]
        tokens = size / _BYTES_A_TOKEN
        sequences = tokens / settings.max_length if settings.join_sentences else size / _BYTES_A_SENTENCE
    timetable = Timetable(settings, max(1, math.ceil(sequences)))
    total = round(tokens * timetable.steps / timetable.epoch_steps)
    speed = _speed_of_a_rank(stage, store)
    time = f", {format_roughly(total / speed / ranks)} at its last speed here" if speed else ""
    basis = "" if counts else " (guessed from the files' size)"
    return f"{timetable.steps:,} steps, {total:,} tokens{basis}{time}"


def _speed_of_a_rank(stage: Stage, store: Store) -> float | None:
    """Tokens a second in the latest pretraining of the same model, at the same precision and length."""
    speeds, encoder = [], stage.reads["encoder"].split("/")[1]
    for file in store.path.glob("pretrain/*/record/speed.json"):
        manifest = store.manifest(f"pretrain/{file.parts[-3]}")
        speed: SpeedRecord | None = find_record(file)
        if manifest and speed and manifest["inputs"]["encoder"]["key"] == encoder:
            alike = all(manifest["settings"][name] == stage.settings[name] for name in _SETS_THE_SPEED)
            speeds += [(manifest["published"], speed["tokens_per_second"] / speed["ranks"])] * alike
    return max(speeds)[1] if speeds else None
