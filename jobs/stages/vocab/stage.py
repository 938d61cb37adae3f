"""The `vocab` stage: an encoder with a corpus's terms as tokens of their own."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from sarto.configs.records import write_record
from sarto.configs.schema.vocab import Vocab
from sarto.corpus.shards.folder import Shard, Split, TextCorpus, open_corpus
from sarto.corpus.terms.scored import ScoredWords, open_terms
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.vocab import summary
from sarto.jobs.stages.vocab.checks import Lengths, check_ids, check_texts
from sarto.jobs.stages.vocab.embeddings import save_grown_model
from sarto.jobs.stages.vocab.selection import explain_shortfall, passed_over, pick_terms
from sarto.jobs.stages.vocab.subwords import Subwords, plain_backend

log = logging.getLogger(__name__)

_SENTENCES_AT_ONCE = 2048


def run(context: Context[Vocab]) -> None:
    scored, corpus = open_terms(context.inputs["terms"]), open_corpus(context.inputs["corpus"])
    extend_encoder(context.inputs["encoder"], scored, corpus, context.settings, context.out, context.monitor)


def extend_encoder(
    base: Path, scored: ScoredWords, corpus: TextCorpus, settings: Vocab, out: Path, monitor: Monitor
) -> dict[str, Any]:
    """Write the extended encoder to `out`, check it as a user would load it, and return its report."""
    tokenizer = load_tokenizer(base)
    subwords = Subwords(tokenizer)
    verdicts = pick_terms(subwords, scored, settings)
    terms = [verdict.term for verdict in verdicts if verdict.term]
    if shortfall := explain_shortfall(verdicts, scored, settings):
        log.warning(shortfall)
    monitor.check()

    subwords.save_with(terms, out)
    parameters = save_grown_model(base, subwords.size, [term.pieces for term in terms], out)
    monitor.check()

    old, new = plain_backend(tokenizer), plain_backend(load_tokenizer(out))
    check_ids(old, new, terms)
    split: Split = "held_out" if corpus.shards("held_out") else "train"
    lengths = _check_corpus(old, new, corpus, split, monitor)

    described = summary.describe_terms(verdicts, scored.domains, new)
    report = {
        "model": subwords.model,
        "asked": settings.new_terms,
        "added": len(terms),
        "shortfall": shortfall,
        "tokens": {"before": subwords.size, "after": subwords.size + len(terms)},
        "parameters": parameters,
        "passed_over": passed_over(verdicts),
        "domains": scored.domains,
        **summary.overlap([term["counts"] for term in described], len(scored.domains)),
        "checked": {"split": split, "sentences": sum(text.sentences for text in lengths.values())},
        "tokens_per_word": summary.tokens_per_word(lengths),
        "terms": described,
    }
    summary.write_verdicts(out / "new_terms.csv", verdicts, new)
    write_record(out / "new_terms.json", report)
    return report


def _check_corpus(
    old: Tokenizer, new: Tokenizer, corpus: TextCorpus, split: Split, monitor: Monitor
) -> dict[str, Lengths]:
    """Check all held-out text. Where there is none, the first training shard of each domain stands in."""
    most = None if split == "held_out" else 1
    shards = {domain: corpus.shards(split, domain)[:most] for domain in corpus.domains}
    total = sum(shard.sentences for own in shards.values() for shard in own)
    done = 0

    def texts(own: Sequence[Shard]) -> Iterator[list[str]]:
        nonlocal done
        for batch in (batch for shard in own for batch in shard.batches()):
            for start in range(0, len(batch), _SENTENCES_AT_ONCE):
                sentences = batch["text"][start : start + _SENTENCES_AT_ONCE].to_pylist()
                yield sentences
                done += len(sentences)
                monitor.progress(done, total, "sentences", phase="check")
                monitor.check()

    return {domain: check_texts(old, new, texts(own)) for domain, own in shards.items()}
