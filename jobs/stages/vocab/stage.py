"""The `vocab` stage: an encoder with a corpus's terms as tokens of their own."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from more_itertools import sliced
from tokenizers import Tokenizer

from sarto.configs.errors import SartoError
from sarto.configs.records import write_record
from sarto.configs.schema.vocab import Vocab
from sarto.corpus.records import Split
from sarto.corpus.shards.folder import TextCorpus, open_corpus
from sarto.corpus.terms.scored import open_terms, write_list
from sarto.jobs.encoders.embeddings import save_grown_model
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.vocab.record import NewTerm, TokensPerWord, VocabRecord
from sarto.jobs.stages.vocab.selection import Decision, explain_shortfall, passed_over, pick_terms
from sarto.jobs.stages.vocab.subwords import Subwords, Term, ids_of_word
from sarto.jobs.vocabulary.spec import plain_backend, read_spec

log = logging.getLogger(__name__)

_SENTENCES_AT_ONCE = 2048


class Lengths(NamedTuple):
    """The size of some text. Its words are what spaces separate."""

    sentences: int = 0
    words: int = 0
    tokens_before: int = 0
    tokens_after: int = 0


def run(context: Context[Vocab]) -> None:
    """Write the extended encoder, check it as a user would load it, and record what changed."""
    base, settings, out, monitor = context.inputs["encoder"], context.settings, context.out, context.monitor
    scored, corpus = open_terms(context.inputs["terms"]), open_corpus(context.inputs["corpus"])
    tokenizer = load_tokenizer(base)
    subwords = Subwords(tokenizer)
    decisions = pick_terms(subwords, scored, settings)
    terms = [decision.term for decision in decisions if decision.term]
    if shortfall := explain_shortfall(decisions, scored, settings):
        log.warning(shortfall)
    monitor.check()

    subwords.save_with(terms, out)
    before, after = save_grown_model(base, subwords.size, [term.pieces for term in terms], out)
    monitor.check()

    old, new = (plain_backend(read_spec(own, "vocab")) for own in (tokenizer, load_tokenizer(out)))
    check_ids(old, new, terms)
    split: Split = "held_out" if corpus.shards("held_out") else "train"
    lengths = _check_corpus(old, new, corpus, split, monitor)

    vocab = new.get_vocab()
    described = _describe(decisions, corpus.domains, vocab)
    occurs = np.sign([term["counts"] for term in described]).reshape(len(terms), len(corpus.domains))
    record = VocabRecord(
        model=subwords.model,
        asked=settings.new_terms,
        added=len(terms),
        shortfall=shortfall,
        tokens={"before": subwords.size, "after": subwords.size + len(terms)},
        parameters={"before": before, "after": after},
        passed_over=passed_over(decisions),
        domains=corpus.domains,
        overlap=(occurs.T @ occurs / max(len(terms), 1)).tolist(),
        exclusive=(occurs[occurs.sum(1) == 1].sum(0) / max(len(terms), 1)).tolist(),
        checked={"split": split, "sentences": sum(text.sentences for text in chain(*lengths.values()))},
        tokens_per_word={
            "all": _rates(chain(*lengths.values())),
            "domains": {domain: _rates(own) for domain, own in lengths.items()},
        },
        terms=described,
    )
    header = ["word", "score", "count", "outcome", "token", "id"]
    write_list(out / "new_terms.csv", header, (_line(decision, vocab) for decision in decisions))
    write_record(out / "new_terms.json", record)


def check_ids(old: Tokenizer, new: Tokenizer, terms: Sequence[Term]) -> None:
    """Old tokens keep their ids, the terms follow in order, and each term's word is that one token."""
    before, after = old.get_vocab(), new.get_vocab()
    first = max(before.values()) + 1
    expected = before | {term.token: id_ for id_, term in enumerate(terms, first)}
    if after != expected:
        token = min(token for token, _ in after.items() ^ expected.items())
        raise SartoError(
            f"After saving and loading, the token {token!r} has id {after.get(token)} and not "
            f"{expected.get(token)}. This tokenizer cannot be extended: remove `vocab`, or use another base."
        )
    for id_, term in enumerate(terms, first):
        if (ids := ids_of_word(new, term.word)) != [id_]:
            raise SartoError(
                f"After saving and loading, {term.word!r} is split as {[new.id_to_token(i) for i in ids]}. "
                "List it under `vocab.ban`."
            )


def _check_corpus(
    old: Tokenizer, new: Tokenizer, corpus: TextCorpus, split: Split, monitor: Monitor
) -> dict[str, list[Lengths]]:
    """Check all held-out text. Where there is none, the first training shard of each domain stands in."""
    most = None if split == "held_out" else 1
    shards = [shard for domain in corpus.domains for shard in corpus.shards(split, domain)[:most]]
    done, total = 0, sum(shard.sentences for shard in shards)
    lengths: dict[str, list[Lengths]] = {domain: [] for domain in corpus.domains}
    for shard in shards:
        for batch in shard.batches():
            for sentences in sliced(batch["text"], _SENTENCES_AT_ONCE):
                lengths[shard.domain].append(_check_texts(old, new, sentences.to_pylist()))
                done += len(sentences)
                monitor.progress(done, total, "sentences", phase="check")
                monitor.check()
    return lengths


def _check_texts(old: Tokenizer, new: Tokenizer, texts: list[str]) -> Lengths:
    """Every text decodes as it did before, unknown tokens included."""
    (before, was), (after, now) = _round_trip(old, texts), _round_trip(new, texts)
    for then, today in zip(was, now, strict=True):
        if then != today:
            pairs = zip(then.split(" "), today.split(" "), strict=False)
            then, today = next((pair for pair in pairs if pair[0] != pair[1]), (then, today))
            raise SartoError(
                f"With the new terms, {then[:200]!r} would decode as {today[:200]!r}. "
                "List the term that it starts with under `vocab.ban`."
            )
    return Lengths(len(texts), sum(len(text.split()) for text in texts), before, after)


def _round_trip(tokenizer: Tokenizer, texts: list[str]) -> tuple[int, list[str]]:
    """How many tokens the texts have, and what those decode to."""
    ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    return sum(map(len, ids)), tokenizer.decode_batch(ids, skip_special_tokens=False)


def _rates(texts: Iterable[Lengths]) -> TokensPerWord:
    _, words, before, after = map(sum, zip(Lengths(), *texts, strict=True))
    if not words:
        return TokensPerWord(words=0, before=None, after=None)
    return TokensPerWord(words=words, before=before / words, after=after / words)


def _describe(decisions: Sequence[Decision], domains: Sequence[str], vocab: dict[str, int]) -> list[NewTerm]:
    tokens = {id_: token for token, id_ in vocab.items()}
    return [
        NewTerm(
            word=word,
            token=term.token,
            id=vocab[term.token],
            pieces=[tokens[piece] for piece in term.pieces],
            score=row.get("score"),
            count=row.get("count", 0),
            counts=[row.get(f"count.{domain}", 0) for domain in domains],
        )
        for word, _, row, term in decisions
        if term
    ]


def _line(decision: Decision, vocab: dict[str, int]) -> list[object]:
    word, outcome, row, term = decision
    figures = [round(row["score"], 2), row["count"]] if row else [None, 0]
    return [word, *figures, outcome, *([term.token, vocab[term.token]] if term else [None, None])]
