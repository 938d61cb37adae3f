"""What a user reads about the new terms."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from sarto.corpus.terms.scored import write_list
from sarto.jobs.stages.vocab.checks import Lengths
from sarto.jobs.stages.vocab.selection import Verdict


def describe_terms(
    verdicts: Sequence[Verdict], domains: Sequence[str], new: Tokenizer
) -> list[dict[str, Any]]:
    return [
        {
            "word": verdict.word,
            "token": verdict.term.token,
            "id": new.token_to_id(verdict.term.token),
            "pieces": [new.id_to_token(piece) for piece in verdict.term.pieces],
            "score": verdict.row["score"] if verdict.row else None,
            "count": verdict.row["count"] if verdict.row else 0,
            "counts": [verdict.row[f"count.{domain}"] if verdict.row else 0 for domain in domains],
        }
        for verdict in verdicts
        if verdict.term
    ]


def overlap(counts: Sequence[Sequence[int]], domains: int) -> dict[str, Any]:
    """From each term's count in each domain: the share of terms in both of two domains, and in one alone."""
    occurs = (np.array(counts).reshape(len(counts), domains) > 0).astype(np.int64)
    terms = max(len(counts), 1)
    return {
        "overlap": (occurs.T @ occurs / terms).tolist(),
        "exclusive": (occurs[occurs.sum(1) == 1].sum(0) / terms).tolist(),
    }


def tokens_per_word(lengths: Mapping[str, Lengths]) -> dict[str, Any]:
    def rates(text: Lengths) -> dict[str, Any]:
        return {
            "words": text.words,
            "before": text.tokens_before / text.words if text.words else None,
            "after": text.tokens_after / text.words if text.words else None,
        }

    return {
        "all": rates(sum(lengths.values(), Lengths())),
        "domains": {domain: rates(text) for domain, text in lengths.items()},
    }


def write_verdicts(path: Path, verdicts: Sequence[Verdict], new: Tokenizer) -> None:
    def rows() -> Iterator[list[object]]:
        for verdict in verdicts:
            figures = [round(verdict.row["score"], 2), verdict.row["count"]] if verdict.row else [None, 0]
            token = [verdict.term.token, new.token_to_id(verdict.term.token)] if verdict.term else [None] * 2
            yield [verdict.word, *figures, verdict.outcome, *token]

    write_list(path, ["word", "score", "count", "outcome", "token", "id"], rows())
