"""The `fill_mask` stage: top-k accuracy by domain, for random words and for domain words."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from sarto.configs.errors import InputError
from sarto.configs.records import find_record, write_record
from sarto.configs.schema.vocab import FillMask
from sarto.corpus.shards.folder import TextCorpus, open_corpus
from sarto.corpus.terms.scored import ScoredWords, open_terms
from sarto.jobs.encoders.device import choose_device
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.fill_mask.accuracy import top_k
from sarto.jobs.stages.fill_mask.guessing import Guesser
from sarto.jobs.stages.fill_mask.questions import Question, draw_questions
from sarto.jobs.stages.vocab.subwords import ids_of_word, plain_backend

_SHOWN = 5


@dataclass(frozen=True)
class Sample:
    """One domain's questions."""

    domain: str
    random: list[Question]
    of_domain: list[Question]


def run(context: Context[FillMask]) -> None:
    settings, encoders = context.settings, context.numbered("encoder")
    corpus, scored = open_corpus(context.inputs["corpus"]), open_terms(context.inputs["terms"])
    device = choose_device(context.allocation.gpus_per_node > 0)
    torch.set_num_threads(context.allocation.cpus)
    record = compare_encoders(encoders, corpus, scored, settings, context.scratch, device, context.monitor)
    write_record(context.out / "fill_mask.json", record)


def compare_encoders(
    encoders: Sequence[Path],
    corpus: TextCorpus,
    scored: ScoredWords,
    settings: FillMask,
    scratch: Path,
    device: torch.device,
    monitor: Monitor,
) -> dict[str, Any]:
    """The whole table. Each encoder's answers are kept in `scratch`, so a restart repeats one at most."""
    single = _single_in_all(encoders)
    samples = [_draw(corpus, domain, scored, single, settings, monitor) for domain in corpus.domains]
    questions = list(dict.fromkeys(q for sample in samples for q in (*sample.random, *sample.of_domain)))
    if not questions:
        raise InputError(
            "The corpus has no held-out sentence with a word to mask. Raise its `held_out`, or add text."
        )

    answers = []
    for number, folder in enumerate(encoders):
        file = scratch / f"answers-{number}.json"
        if (record := find_record(file)) is None:
            found = []
            for answer in _answer(Guesser(folder, device), questions, max(settings.k)):
                found.append(answer)
                monitor.progress(
                    number * len(questions) + len(found), len(encoders) * len(questions), "words"
                )
                monitor.check()
            write_record(file, record := {"answers": found})
            monitor.saved()
        answers.append(dict(zip(questions, record["answers"], strict=True)))
    return _tabulate(samples, answers, single, sorted(set(settings.k)))


def _single_in_all(encoders: Sequence[Path]) -> Callable[[str], bool]:
    tokenizers = [(plain_backend(each), each.unk_token_id) for each in map(load_tokenizer, encoders)]

    @functools.cache
    def single(word: str) -> bool:
        spellings = ((ids_of_word(backend, word), unknown) for backend, unknown in tokenizers)
        return all(len(ids) == 1 and ids != [unknown] for ids, unknown in spellings)

    return single


def _draw(
    corpus: TextCorpus,
    domain: str,
    scored: ScoredWords,
    single: Callable[[str], bool],
    settings: FillMask,
    monitor: Monitor,
) -> Sample:
    def sentences() -> Iterator[str]:
        for sentence in corpus.sentences("held_out", domain):
            monitor.check()
            yield sentence

    words = set(islice(filter(single, scored.terms_of(domain)), settings.domain_words))
    return Sample(
        domain,
        draw_questions(sentences(), settings.sentences, settings.seed),
        draw_questions(sentences(), settings.sentences, settings.seed, words),
    )


def _answer(guesser: Guesser, questions: Sequence[Question], deepest: int) -> Iterator[dict[str, Any]]:
    guesses = guesser.guess([guesser.blank(question) for question in questions], max(deepest, _SHOWN))
    for question, candidates in zip(questions, guesses, strict=True):
        yield {
            "rank": guesser.rank(question.word, candidates),
            "best": list(map(asdict, candidates[:_SHOWN])),
        }


def _tabulate(
    samples: Sequence[Sample],
    answers: Sequence[dict[Question, dict[str, Any]]],
    single: Callable[[str], bool],
    ks: Sequence[int],
) -> dict[str, Any]:
    scores, examples = [], []
    for sample in samples:
        kinds = {
            "random": sample.random,
            "random_single": [question for question in sample.random if single(question.word)],
            "domain": sample.of_domain,
        }
        for kind, questions in kinds.items():
            for number, own in enumerate(answers):
                ranks = [own[question]["rank"] for question in questions]
                row = {"domain": sample.domain, "words": kind, "encoder": number, "count": len(ranks)}
                scores.append({**row, "top": [top_k(ranks, k) for k in ks]})
        # The example is picked by its length, to be easy to read, and not by who gets it right.
        if asked := sample.of_domain or sample.random:
            shown = min(asked, key=lambda question: abs(len(question.text) - 120))
            example = {"domain": sample.domain, "text": shown.masked, "word": shown.word}
            examples.append({**example, "candidates": [own[shown]["best"] for own in answers]})
    domains = [sample.domain for sample in samples]
    return {
        "k": list(ks),
        "encoders": len(answers),
        "domains": domains,
        "scores": scores,
        "examples": examples,
    }
