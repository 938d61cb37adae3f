"""The kinds of task, as far as recipes and flags know them. jobs/tasks/ has the rest."""

from typing import Literal

KindName = Literal["classification", "ner"]
ChosenMetric = Literal["weighted_f1", "macro_f1", "micro_f1", "accuracy"]
FIXED_SETTINGS = {
    "ner": {
        "model": "the {} model classifies whole texts and cannot tag entities",
        "max_chars": "trimming would lose entities, and long text is read in windows",
        "head": "the pooler reads one token, and a tagger reads every word",
    },
}
"""For a kind of task, the training settings that must keep their default, and why."""
