"""A user's files: text, labelled data that a tiny encoder can learn, and tiny random encoders."""

import csv
import random

from tests.tiny_models import sentences, tiny_model

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "camembert")
CUES = {"good": "positive", "bad": "negative", "song": "music"}
ENTITIES = {("banca", "nuovo"): "ORG", ("cliente",): "PER", ("legge", "-", "atto"): "LAW"}
TERMS = {"pa": ("delibera", "protocollo", "ordinanza"), "banking": ("bonifico", "mutuo", "prelievo")}
ROWS = {"train": 48, "dev": 24, "test": 12}

CORPUS = {"domains": {domain: f"text/{domain}" for domain in TERMS}, "held_out": 0.1}
MOODS = {
    **{split: f"moods/{split}.csv" for split in ROWS},
    "columns": {"id": "key", "text": "words", "label": "mood"},
}
NAMES = {"kind": "ner", **{split: f"ner/{split}.conll" for split in ROWS}}

_FILLER = ("il", "la", "un", "una", "di", "per", "con", "che")


def write_inputs(folder, families=FAMILIES):
    for seed, (domain, terms) in enumerate(TERMS.items()):
        write_text(folder / f"text/{domain}/all.txt", terms, seed)
    for seed, (split, count) in enumerate(ROWS.items()):
        write_moods(folder / MOODS[split], count, seed)
        _write_names(folder / NAMES[split], count, seed)
    for family in families:
        tiny_model(folder / "models" / family, family)


def write_text(path, terms, seed):
    lines = (f"Il {terms[n % len(terms)]} {text}\n" for n, text in enumerate(sentences(150, seed)))
    path.parent.mkdir(parents=True)
    path.write_text("".join(lines))


def write_moods(path, count, seed, header=("key", "words", "mood")):
    """One word gives the label, and the classes are of one size."""
    draw, rows = random.Random(seed), [header]
    for number in range(count):
        cue = list(CUES)[number % len(CUES)]
        words = [*draw.choices(_FILLER, k=draw.randint(1, 5)), cue, "мир" if number % 5 == 0 else "e"]
        rows.append((f"row-{number}", " ".join(words), CUES[cue]))
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def _write_names(path, count, seed):
    """Every twelfth sentence is longer than a tiny encoder's limit."""
    draw, lines = random.Random(seed), []
    for number in range(count):
        for _ in range(25 if number % 12 == 0 else 2):
            lines += [f"{word}\tO" for word in draw.choices(_FILLER, k=draw.randint(1, 3))]
            words = draw.choice(list(ENTITIES))
            lines += [f"{word}\t{'I' if n else 'B'}-{ENTITIES[words]}" for n, word in enumerate(words)]
        lines += [".\tO", ""]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines))
