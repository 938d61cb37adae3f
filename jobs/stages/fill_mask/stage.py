"""The `fill_mask` stage: top-k accuracy by domain, for random words and for domain words."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypedDict

import torch
from scipy.stats import binomtest

from sarto.configs.checkpoints import find_checked, write_checked
from sarto.configs.errors import InputError
from sarto.configs.records import write_record
from sarto.configs.schema.vocab import FillMask
from sarto.corpus.shards.folder import open_corpus
from sarto.corpus.terms.scored import open_terms
from sarto.jobs.encoders.device import choose_device
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.fill_mask.guessing import Guesser, backend_of
from sarto.jobs.stages.fill_mask.questions import Question, draw_questions
from sarto.jobs.stages.fill_mask.record import Accuracies, Candidate, FillMaskRecord, ShownGap, TopK
from sarto.jobs.stages.vocab.subwords import ids_of_word

_SHOWN = 5

Asked = dict[str, dict[str, list[Question]]]
"""By domain, and then by kind of word."""


class Guess(TypedDict):
    rank: int | None
    best: list[Candidate]


def run(context: Context[FillMask]) -> None:
    device = choose_device(context.allocation.gpus_per_node > 0)
    torch.set_num_threads(context.allocation.cpus)
    asked = _draw(context)
    questions = list(dict.fromkeys(q for kinds in asked.values() for own in kinds.values() for q in own))
    if not questions:
        raise InputError(
            "The corpus has no held-out sentence with a word to mask. Raise its `held_out`, or add text."
        )
    guesses = [dict(zip(questions, own, strict=True)) for own in _ask(context, questions, device)]
    write_record(context.out / "fill_mask.json", _tabulate(asked, guesses, sorted(set(context.settings.k))))


def _single_in_all(encoders: Sequence[Path]) -> Callable[[str], bool]:
    tokenizers = [(backend_of(each), each.unk_token_id) for each in map(load_tokenizer, encoders)]

    @functools.cache
    def single(word: str) -> bool:
        spellings = ((ids_of_word(backend, word), unknown) for backend, unknown in tokenizers)
        return all(len(ids) == 1 and ids != [unknown] for ids, unknown in spellings)

    return single


def _draw(context: Context[FillMask]) -> Asked:
    settings, single = context.settings, _single_in_all(context.numbered("encoder"))
    corpus, scored = open_corpus(context.inputs["corpus"]), open_terms(context.inputs["terms"])

    def sentences(domain: str) -> Iterator[str]:
        for sentence in corpus.sentences("held_out", domain):
            context.monitor.check()
            yield sentence

    context.monitor.progress(0, 0, "words")
    asked = {}
    for domain in corpus.domains:
        words = set(islice(filter(single, scored.terms_of(domain)), settings.domain_words))
        random = draw_questions(sentences(domain), settings.sentences, settings.seed)
        asked[domain] = {
            "random": random,
            "random_single": [question for question in random if single(question.word)],
            "domain": draw_questions(sentences(domain), settings.sentences, settings.seed, words),
        }
    return asked


def _ask(
    context: Context[FillMask], questions: list[Question], device: torch.device
) -> Iterator[list[Guess]]:
    """Each encoder's guesses. They are kept in `scratch`, so a restart repeats one encoder at most."""
    encoders, monitor = context.numbered("encoder"), context.monitor
    for number, folder in enumerate(encoders):
        file = context.scratch / f"answers-{number}.json"
        if record := find_checked(file):
            yield record["answers"]
            continue
        guesser, found = Guesser(folder, device), []
        lists = guesser.guess(list(map(guesser.blank, questions)), max(*context.settings.k, _SHOWN))
        for question, candidates in zip(questions, lists, strict=True):
            found.append(Guess(rank=guesser.rank(question.word, candidates), best=candidates[:_SHOWN]))
            monitor.progress(number * len(questions) + len(found), len(encoders) * len(questions), "words")
            monitor.check()
        write_checked(file, {"answers": found})
        monitor.saved()
        yield found


def _tabulate(asked: Asked, guesses: Sequence[dict[Question, Guess]], ks: list[int]) -> FillMaskRecord:
    scores, examples = [], []
    for domain, kinds in asked.items():
        for kind, questions in kinds.items():
            for number, own in enumerate(guesses):
                top = [top_k([own[question]["rank"] for question in questions], k) for k in ks]
                scores.append(
                    Accuracies(domain=domain, words=kind, encoder=number, count=len(questions), top=top)
                )
        # The example is picked by its length, to be easy to read, and not by who gets it right.
        if choice := kinds["domain"] or kinds["random"]:
            shown = min(choice, key=lambda question: abs(len(question.text) - 120))
            best = [own[shown]["best"] for own in guesses]
            examples.append(ShownGap(domain=domain, text=shown.masked, word=shown.word, candidates=best))
    return FillMaskRecord(k=ks, encoders=len(guesses), domains=list(asked), scores=scores, examples=examples)


def top_k(ranks: Sequence[int | None], k: int) -> TopK:
    """`ranks` has the place of each right word among its candidates, from 1, or None."""
    if not ranks:
        return TopK(k=k, hits=0, accuracy=None, interval=None)
    hits = sum(rank is not None and rank <= k for rank in ranks)
    # Unlike the normal approximation, Wilson's holds for few questions and for shares near 0 or 1.
    interval = binomtest(hits, len(ranks)).proportion_ci(0.95, "wilson")
    return TopK(k=k, hits=hits, accuracy=hits / len(ranks), interval=list(map(float, interval)))
