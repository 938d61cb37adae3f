"""A subword model with fewer tokens, which splits a given text as before and can still spell any other.

Taking away tokens that a text does not use changes neither WordPiece's longest match nor Unigram's best
path. BPE also needs the tokens that it merges on the way.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from more_itertools import map_reduce

from sarto.jobs.vocabulary.spec import BYTE_TOKENS, Spec, marks, model_tokens, with_model

_SPACE = "▁"


def needed_ids(spec: Spec, used: Collection[int]) -> list[int]:
    """Those that are used, all added tokens and single characters, and whatever those depend on. In order."""
    model, tokens = spec["model"], model_tokens(spec["model"])
    needed = {*used, *(token["id"] for token in spec["added_tokens"]), *_alphabet(model, tokens)}
    if model["type"] == "Unigram":
        # What an unknown character costs follows from the lowest score.
        needed.add(min(tokens, key=lambda id_: model["vocab"][id_][1]))
    if model["type"] == "BPE":
        parts = map_reduce(model["merges"], lambda pair: _merged(model, pair))
        waiting = [tokens[id_] for id_ in needed if id_ in tokens]
        while waiting:
            found = [part for pair in parts.pop(waiting.pop(), ()) for part in pair]
            needed.update(model["vocab"][part] for part in found)
            waiting += found
    return sorted(needed)


def trimmed(spec: Spec, kept: Sequence[int]) -> Spec:
    """The tokenizer with the ids `kept`, which are numbered anew from 0."""
    model, new_ids = spec["model"], {old: new for new, old in enumerate(kept)}
    changed: dict[str, Any]
    if model["type"] == "Unigram":
        pieces = [piece for id_, piece in enumerate(model["vocab"]) if id_ in new_ids]
        changed = {"vocab": pieces, "unk_id": new_ids.get(model["unk_id"])}
    else:
        vocab = {token: new_ids[id_] for token, id_ in model["vocab"].items() if id_ in new_ids}
        changed = {"vocab": vocab}
        if model["type"] == "BPE":
            merges = (pair for pair in model["merges"] if _merged(model, pair) in vocab)
            changed["merges"] = [pair for pair in merges if pair[0] in vocab and pair[1] in vocab]
    return with_model(spec, model | changed, new_ids)


def _merged(model: Spec, pair: Sequence[str]) -> str:
    return pair[0] + pair[1].removeprefix(marks(model)[0])


def _alphabet(model: Spec, tokens: dict[int, str]) -> Iterator[int]:
    """Single characters, and the few longer tokens that those could not spell."""
    (prefix, suffix), known = marks(model), set(tokens.values())
    always = {*BYTE_TOKENS, model.get("unk_token"), tokens.get(model.get("unk_id", -1))}
    for id_, token in tokens.items():
        bare = token.removeprefix(prefix).removesuffix(suffix)
        start = prefix * token.startswith(prefix)
        spelling = [(prefix if place else start) + character for place, character in enumerate(bare)]
        if len(bare.removeprefix(_SPACE)) <= 1 or token in always or not known.issuperset(spelling):
            yield id_
