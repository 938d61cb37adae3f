"""A new subword model inside a base's tokenizer. The same words always give the same tokens."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import sentencepiece
from more_itertools import chunked
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from sarto.configs.errors import InputError
from sarto.jobs.vocabulary.spec import BYTE_TOKENS, Spec, marks, plain_backend, steps, with_model

_SPACE = "▁"
_WORD = re.compile(r" ?[^ ]+")
_BEFORE_A_SPACE = re.compile(f"(?={_SPACE})")
_LONGEST_WORD = 100
"""In characters. Merging within a longer one takes the square of its length, and teaches little."""
_ALPHABET_SHARE = 0.5
"""Of a vocabulary at most. A corpus in many scripts would otherwise get nothing but characters."""


def count_words(spec: Spec, texts: Iterable[str], check: Callable[[], None]) -> Counter[str]:
    """Words as the subword model gets them. The pipeline runs once for each distinct one."""
    written: Counter[str] = Counter()
    for some in chunked(texts, 4096):
        written.update(chain.from_iterable(map(_WORD.findall, some)))
        check()
    backend = plain_backend(spec)
    normalizer, splitter = backend.normalizer, backend.pre_tokenizer
    words: Counter[str] = Counter()
    for text, count in written.items():
        text = normalizer.normalize_str(text) if normalizer else text
        for part, _ in splitter.pre_tokenize_str(text) if splitter else [(text, None)]:
            for word in filter(None, _BEFORE_A_SPACE.split(part)):
                words[word] += count
        check()
    return words


def trained(spec: Spec, words: Counter[str], size: int) -> tuple[Spec, dict[int, int]]:
    """The tokenizer, with `size` tokens or as many as the words give, and its special tokens' new ids."""
    old, unknown = spec["model"], _unknown_token(spec["model"])
    special = {token["id"]: token["content"] for token in spec["added_tokens"] if token["special"]}
    reserved = [special[id_] for id_ in sorted(special)]
    reserved += [unknown] if unknown and unknown not in reserved else []
    reserved += BYTE_TOKENS if old.get("byte_fallback") else ()
    alphabet = _alphabet(spec, words, size)
    forms = [form for character in sorted(alphabet) for form in _forms(old, character)]
    if size <= (least := len(reserved) + len(forms)):
        raise InputError(f"scratch.vocab_size: characters and special tokens alone take {least}. Raise it.")
    spelt = [(w, n) for w, n in sorted(words.items()) if len(w) <= _LONGEST_WORD and alphabet.issuperset(w)]
    if not spelt:
        raise InputError("scratch.corpus: it has no words to learn a tokenizer from. Check its files.")
    if old["type"] == "Unigram":
        pieces = [(token, 0.0) for token in reserved] + _unigram(spelt, forms, size - len(reserved))
        model = old | {"vocab": pieces, "unk_id": reserved.index(unknown) if unknown else None}
    else:
        learnt = _bpe(old, spelt, [*reserved, *forms], size)
        model = old | {part: learnt[part] for part in ("vocab", "merges") if part in old}
    new_ids = {id_: reserved.index(token) for id_, token in special.items()}
    return with_model(spec, model, new_ids), new_ids


def _unknown_token(model: Spec) -> str | None:
    return model.get("unk_token") if model.get("unk_id") is None else model["vocab"][model["unk_id"]][0]


def _forms(model: Spec, character: str) -> list[str]:
    """The tokens that it needs in order to stand anywhere in a word."""
    prefix, suffix = marks(model)
    return sorted({start + character + end for start in ("", prefix) for end in ("", suffix)})


def _alphabet(spec: Spec, words: Counter[str], size: int) -> set[str]:
    if any(step["type"] == "ByteLevel" for step in steps(spec["pre_tokenizer"])):
        return set(pre_tokenizers.ByteLevel.alphabet())
    characters: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            characters[character] += count
    room = int(size * _ALPHABET_SHARE / len(_forms(spec["model"], "a")))
    return set(sorted(characters, key=lambda character: (-characters[character], character))[:room])


def _bpe(old: Spec, words: Sequence[tuple[str, int]], first: list[str], size: int) -> Spec:
    """WordPiece's vocabulary is also learnt by merging, as in the `tokenizers` library's own trainer.

    Ties between merges go by ids, and that trainer numbers marked characters in the order of a hash table.
    So all of them are given to it beforehand, in `first`.
    """
    names = ("continuing_subword_prefix", "end_of_word_suffix")
    marked = {name: old[name] for name in names if old.get(name)}
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=first, show_progress=False, **marked)
    learner = Tokenizer(models.BPE())
    learner.train_from_iterator(_occurrences(words), trainer)
    return json.loads(learner.to_str())["model"]


def _occurrences(words: Sequence[tuple[str, int]]) -> Iterator[list[str]]:
    """The trainer takes no counts."""
    for word, count in words:
        for done in range(0, count, 1024):
            yield [word] * min(1024, count - done)


def _unigram(words: Sequence[tuple[str, int]], alphabet: list[str], size: int) -> list[tuple[str, float]]:
    """By SentencePiece, on one thread. The `tokenizers` library gives other pieces on each run."""
    lines = (f"{word.replace(_SPACE, ' ')}\t{count}" for word, count in words if word.split() == [word])
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_writer=written,
        input_format="tsv",
        vocab_size=size + 1,  # With its own unknown piece.
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    learnt = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    scores = {learnt.id_to_piece(id_): learnt.get_score(id_) for id_ in range(1, len(learnt))}
    scores = dict.fromkeys(alphabet, min(scores.values())) | scores
    longer = [piece for piece in scores if len(piece) > 1][: size - len(alphabet)]
    return sorted(((piece, scores[piece]) for piece in (*alphabet, *longer)), key=lambda p: (-p[1], p[0]))
