"""Whole words put inside a tokenizer's subword model, one new token each.

`add_tokens` would match them in the raw text, inside longer words too, and SentencePiece text would then
lose and gain spaces.
"""

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from pathlib import Path

from tokenizers import Tokenizer
from transformers import TokenizersBackend

from sarto.corpus.terms.counting import LETTER
from sarto.jobs.encoders.loading import save_tokenizer
from sarto.jobs.vocabulary.spec import Spec, plain_backend, read_spec, save_spec

# Words are looked at after another one: that is where most of them stand, and byte-level BPE spells the
# first word of a text differently.
_BEFORE = "a "
_UNIGRAM_MARGIN = 1e-3


class Unfit(StrEnum):
    """Why a word does not become a new token."""

    KNOWN = "already a token"
    SPLIT = "cut up before the subword model"
    UNKNOWN = "has unknown characters"


@dataclass(frozen=True)
class Term:
    word: str
    token: str
    """As the subword model spells it: normalised, and with its mark for the space before."""
    pieces: tuple[int, ...]
    """The ids that the word had before."""


def ids_of_word(tokenizer: Tokenizer, word: str) -> list[int]:
    """The tokens of a word that follows a space."""
    before = tokenizer.encode(_BEFORE.strip(), add_special_tokens=False)
    return tokenizer.encode(_BEFORE + word, add_special_tokens=False).ids[len(before) :]


def normalize(tokenizer: Tokenizer, text: str) -> str:
    """Text as the subword model gets it: an uncased tokenizer has lowered it and dropped its accents."""
    return str(tokenizer.normalizer.normalize_str(text)) if tokenizer.normalizer else text


class Subwords:
    """A tokenizer that is about to gain terms."""

    def __init__(self, tokenizer: TokenizersBackend) -> None:
        self._tokenizer, self._spec = tokenizer, read_spec(tokenizer, "vocab")
        self.model: str = self._spec["model"]["type"]
        if self.model == "BPE":
            _part_words_from_punctuation(self._spec)
        self.backend = plain_backend(self._spec)
        self.size: int = max(self.backend.get_vocab().values()) + 1
        """The first free id."""

    def examine(self, word: str) -> Term | Unfit:
        backend = self.backend
        pieces = ids_of_word(backend, word)
        if self._tokenizer.unk_token_id in pieces or not pieces:
            return Unfit.UNKNOWN
        if len(pieces) == 1:
            return Unfit.KNOWN
        text = normalize(backend, _BEFORE + word)
        parts = backend.pre_tokenizer.pre_tokenize_str(text)[1:] if backend.pre_tokenizer else []
        if len(parts) != 1:
            return Unfit.SPLIT
        token = parts[0][0]
        if backend.token_to_id(token) is not None:
            return Unfit.KNOWN
        if [piece.id for piece in backend.model.tokenize(token)] != pieces:  # It holds an added token.
            return Unfit.SPLIT
        return Term(word, token, tuple(pieces))

    def save_with(self, terms: Sequence[Term], folder: Path) -> None:
        """Write the tokenizer, with `terms` at the ids from `size` on."""
        spec = json.loads(json.dumps(self._spec))
        _EXTEND[self.model](spec, terms, self.size)
        if self.model == "BPE":
            save_spec(spec, self._tokenizer, folder)
            return
        save_tokenizer(self._tokenizer, folder)
        Tokenizer.from_str(json.dumps(spec)).save(str(folder / "tokenizer.json"))
        # The vocabulary's older forms would lack the terms.
        for stale in (folder / "vocab.txt", *folder.glob("*.model")):
            stale.unlink(missing_ok=True)


def _extend_table(spec: Spec, terms: Sequence[Term], first_id: int) -> None:
    vocab = spec["model"]["vocab"]
    # Added tokens that are not in the model are numbered from its end, and would move.
    vocab.update({added["content"]: added["id"] for added in spec["added_tokens"]})
    vocab.update({term.token: id_ for id_, term in enumerate(terms, first_id)})


def _extend_bpe(spec: Spec, terms: Sequence[Term], first_id: int) -> None:
    """Look whole words up before merging.

    To reach a term of five pieces by merges would take three more tokens that are no words, each with an
    embedding to train, and would change how other words are split.
    """
    _extend_table(spec, terms, first_id)
    spec["model"]["ignore_merges"] = True


def _extend_unigram(spec: Spec, terms: Sequence[Term], first_id: int) -> None:
    """Score each term just above its old pieces together, so that it replaces them and moves no other cut."""
    vocab = spec["model"]["vocab"]
    lowest = min(score for _, score in vocab)
    beyond = {added["id"]: added["content"] for added in spec["added_tokens"]}
    vocab.extend([[beyond[id_], lowest] for id_ in range(len(vocab), first_id)])
    for term in terms:
        # The margin grows with length, for a term to beat a shorter one that it starts with.
        score = sum(vocab[piece][1] for piece in term.pieces) + _UNIGRAM_MARGIN * len(term.token)
        vocab.append([term.token, score])


_EXTEND = {"WordPiece": _extend_table, "Unigram": _extend_unigram, "BPE": _extend_bpe}


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" or character in "\u200c\u200d"


def _part_words_from_punctuation(spec: Spec) -> None:
    """SentencePiece cuts text only at spaces, so a look-up of whole words would miss `▁comma,`.

    The new cut is made only where no piece can lie across it, so it changes no text's tokens.
    """
    steps = [spec["pre_tokenizer"]] if spec["pre_tokenizer"] else []
    if steps and steps[0]["type"] == "Sequence":
        steps = steps[0]["pretokenizers"]
    if not steps or steps[-1]["type"] != "Metaspace":
        return
    space = steps[-1]["replacement"]
    added = {token["content"] for token in spec["added_tokens"]}
    joined = {
        right
        for piece in spec["model"]["vocab"].keys() - added
        for left, right in pairwise(piece)
        if _is_letter(left) and not _is_letter(right) and not piece.startswith("<0x")
    }
    bound = "".join(rf"\x{{{ord(character):x}}}" for character in sorted(joined))
    word = rf"\A\x{{{ord(space):x}}}[{LETTER}]+(?![{LETTER}{bound}])"
    split = {"type": "Split", "pattern": {"Regex": word}, "behavior": "Isolated", "invert": False}
    spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [*steps, split]}
