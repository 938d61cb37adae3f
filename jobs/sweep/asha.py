"""ASHA's rule, as a function of the ledger, so that its rungs survive a restart and an extension."""

from collections.abc import Sequence

import numpy as np

from sarto.configs.schema.search import Search
from sarto.jobs.sweep.ledger import Entry


def should_stop(search: Search, entries: Sequence[Entry], entry: Entry) -> bool:
    """Whether `entry`'s latest epoch is a rung at which it is not among the best 1/`reduction` so far."""
    epoch, rung = len(entry.curve), search.grace_epochs
    while rung < epoch:
        rung *= search.reduction
    if search.early_stopping != "asha" or rung != epoch:
        return False
    others = [
        e.curve[rung - 1]["score"] for e in entries if e.number != entry.number and len(e.curve) >= rung
    ]
    return bool(others and entry.curve[-1]["score"] < np.quantile(others, 1 - 1 / search.reduction))
