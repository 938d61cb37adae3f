"""Named entities. An input is a sentence's words, and an answer is their BIO tags."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.labels import InputForm, Item, rarest
from sarto.corpus.labelled.spans import bio_tags, to_spans
from sarto.corpus.readers import Notes, looks_tagged, read_tagged
from sarto.corpus.readers.formats.annotations import looks_annotated, read_annotated
from sarto.jobs.reporting.table import Cell, Table, between, count, percent, spread
from sarto.jobs.tasks.classification import Classification
from sarto.jobs.tasks.judgement import Judgement
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.neighbours import Sentence, in_context, words_of
from sarto.jobs.tasks.passages import Entity, Passage, of_text, of_words
from sarto.jobs.tasks.records import PARTS, Metric, Scores
from sarto.jobs.tasks.scored_split import ScoredSplit, class_cells

if TYPE_CHECKING:
    import numpy as np

    from sarto.jobs.models.folder import Predictor
    from sarto.jobs.models.network.examples import Example, Preparation
    from sarto.jobs.tasks.tallies import Tallies

Sentences = Sequence[Sentence]
Tags = Sequence[Sequence[str]]
InDocuments = Iterator[tuple[object, Item]]
"""Rows, each with a value that those of its document share."""

_ENTITY_COLUMNS = ("start", "end", "label", "probability", "text")


class EntityAnswer(TypedDict):
    entities: list[Entity]


class NamedEntities(TaskKind[EntityAnswer]):
    name, content, nouns = "ner", "text with entities", ("entity types", "sentences")
    input_field, gold_field, head = "tokens", "tags", "token"
    thresholds_for = "class"
    metrics = (
        *Classification.metrics,
        *("micro_precision", "micro_recall", "macro_precision", "macro_recall"),
        *("token_micro_f1", "token_macro_f1"),
    )
    default_metric, shown = "micro_f1", ("micro_f1", "macro_f1")
    title, verb = "Entity tagger", "finds"
    pipeline, pipeline_option = "token-classification", 'aggregation_strategy="first"'
    pipeline_caveat = "`pipeline` splits words and long texts in its own way, so its entities can differ."

    def recognises(self, path: Path | str, reading: Reading) -> bool:
        return looks_annotated(path, reading) or looks_tagged(path, reading)

    def input_form(self, task: Task) -> InputForm:
        form = InputForm(context=task.context) if task.context else InputForm()
        if looks_annotated(task.train, task.for_split("train"), expected=True):
            form["whole_texts"] = True
        return form

    def read(self, path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
        """What is only to be predicted may be raw text."""
        annotated = looks_annotated(path, reading, expected=True)
        if labelled is False and annotated:
            for row in read_annotated(path, reading, False, notes):
                yield Item(row.text, row.text, None, (), row.id, row.line)
        elif labelled is False and not looks_tagged(path, reading, expected=True):
            yield from Classification().read(path, reading, False, notes)
        else:
            if annotated and self.form.get("context") and reading.columns.group is None:
                notes.warn(path, "each text is read alone, so `context` adds nothing. Set `columns.group`.")
            rows = (_annotated if annotated else _tagged)(path, reading, labelled, notes)
            for _, document in groupby(rows, key=lambda row: row[0]):
                items, again = tee(item for _, item in document)
                inputs = in_context((item.input for item in again), self.form.get("context", 0))
                yield from (item._replace(input=given) for item, given in zip(items, inputs, strict=True))

    def nothing_to_learn(self, gold: Tags) -> str | None:
        return None if any(map(_types, gold)) else "no token is part of an entity"

    def withheld(self, test: Tags, train: Tags) -> tuple[bool, str] | None:
        return None if any(map(_types, test)) else (True, "every tag is O, so it counts as unlabelled.")

    def strata(self, gold: Tags) -> list[str]:
        return rarest(list(map(_types, gold)))

    def sizes(self, item: Item) -> dict[str, int]:
        return {"tokens": len(words_of(item.input))}

    def excerpt(self, row: Mapping[str, Any]) -> str:
        pairs = zip(row["tokens"], row["tags"] or "O" * len(row["tokens"]), strict=True)
        return " ".join(token if tag == "O" else f"{token}/{tag}" for token, tag in pairs)

    def columns(self, labels: Sequence[str]) -> list[str]:
        return bio_tags(labels)

    def targets(self, labels: Sequence[str], gold: Tags) -> list[list[tuple[int, int]]]:
        """An entity of a type that train lacks counts as O."""
        number = {tag: column for column, tag in enumerate(bio_tags(labels))}
        pairs = {tag: (number[tag], number[tag if tag == "O" else f"I{tag[1:]}"]) for tag in number}
        return [[pairs.get(tag, pairs["O"]) for tag in tags] for tags in gold]

    def soft_targets(self, probabilities: np.ndarray, inputs: Sentences) -> list[list[tuple[Any, Any]]]:
        """A word's later units continue its entity, so they get each B tag's probability on its I tag."""
        later = probabilities.copy()
        later[:, 2::2] += later[:, 1::2]
        later[:, 1::2] = 0
        words = zip(probabilities, later, strict=True)
        return [list(islice(words, len(words_of(given)))) for given in inputs]

    def inputs_from(self, document: Sequence[str]) -> Iterator[Sentence]:
        sentences = (words for text in document for words in of_text(text, whole=True).words())
        return in_context(sentences, self.form.get("context", 0))

    def examples(self, preparation: Preparation, inputs: Sentences, targets: Any) -> list[Example]:
        return preparation.sentences(inputs, targets)

    def choose(self, probabilities: np.ndarray, inputs: Sentences) -> np.ndarray:
        from sarto.jobs.tasks.decoding import likeliest_tags

        weighed = probabilities if self.thresholds is None else probabilities / self.thresholds
        return likeliest_tags(weighed, [len(words_of(given)) for given in inputs])

    def decode(self, labels: Sequence[str], probabilities: np.ndarray, inputs: Sentences) -> list[list[str]]:
        tags = iter(super().decode(labels, probabilities, inputs))
        return [list(islice(tags, len(words_of(given)))) for given in inputs]

    def score(self, labels: Sequence[str], gold: Tags, answers: Tags) -> Scores:
        """The same as seqeval's. Accuracy counts words."""
        return self.tally(labels, gold, answers).scores(self.metrics)

    def tally(self, labels: Sequence[str], gold: Tags, answers: Tags) -> Tallies:
        """An entity is a hit only when its type and both of its ends are right."""
        from sarto.jobs.tasks.tallies import tally

        spans = tally(labels, gold, answers, lambda tags: {(s.label, s.start, s.end) for s in to_spans(tags)})
        words = tally(
            labels, gold, answers, lambda tags: {(t[2:], n) for n, t in enumerate(tags) if t != "O"}
        )
        return replace(spans, by_token=words)

    def judge(
        self,
        labels: Sequence[str],
        probabilities: np.ndarray,
        inputs: Sentences,
        texts: Sequence[str],
        gold: Tags,
    ) -> Iterator[Judgement]:
        """Each entity that a row has, or was given. A missed one has the probability of the tags given."""
        names, chosen = bio_tags(labels), self.choose(probabilities, inputs)
        tags = (names[column] for column in chosen.tolist())
        chances = iter(probabilities[range(len(chosen)), chosen].tolist())
        for row, right in enumerate(gold):
            passage, own = self.in_text(inputs[row], texts[row]), list(islice(chances, len(right)))
            wanted, given = (
                {(entity["start"], entity["end"]): entity for entity in passage.entities(sequence, own)}
                for sequence in (right, list(islice(tags, len(right))))
            )
            for place, entity in (wanted | given).items():
                label, answer = (side[place]["label"] if place in side else None for side in (wanted, given))
                yield Judgement(row, label, answer, entity["probability"], entity["text"], entity["start"])

    def usual_absence(self, labels: Sequence[str], probabilities: np.ndarray, gold: Tags) -> dict[str, float]:
        outside = probabilities[[tag == "O" for tags in gold for tag in tags], 0]
        return dict.fromkeys(labels, float(outside.sum()) / max(len(outside), 1))

    def answer(self, model: Predictor, inputs: Sentences, probabilities: bool) -> Iterator[EntityAnswer]:
        passages, sentences = [], list[Sentence]()
        for given in inputs:
            if isinstance(given, str):
                passages.append(of_text(given, self.form.get("whole_texts", False)))
                sentences += in_context(passages[-1].words(), self.form.get("context", 0))
            else:
                passages.append(of_words(words_of(given)))
                sentences.append(given)
        found, names = model.probabilities(sentences), bio_tags(model.info.labels)
        chosen = self.choose(found, sentences).tolist()
        tags, chances = (names[column] for column in chosen), iter(found[range(len(found)), chosen].tolist())
        for passage in passages:
            words = sum(map(len, passage.sentences))
            yield {"entities": passage.entities(list(islice(tags, words)), list(islice(chances, words)))}

    def csv_header(self, labels: Sequence[str], probabilities: bool) -> list[str]:
        return ["row", "id", *_ENTITY_COLUMNS]

    def csv_rows(self, number: int, item: Item, answer: EntityAnswer) -> list[list[object]]:
        """A line for each entity. A row with none still has a line, so that no row goes missing."""
        found: Sequence[Mapping[str, object]] = answer["entities"] or [{}]
        return [[number, item.id, *map(entity.get, _ENTITY_COLUMNS)] for entity in found]

    def in_text(self, given: Sentence, text: str) -> Passage:
        """A row was either read as words, or cut into them."""
        passage = of_words(words_of(given))
        return passage if passage.text == text else of_text(text, whole=True)

    def stored_row(self, given: Any, answer: Any, gold: Any, probabilities: np.ndarray) -> dict[str, object]:
        return {"entities": given.entities(answer), "gold": gold and given.entities(gold)}

    def tables(self, split: ScoredSplit) -> list[Table]:
        rows = []
        for model in split.scored:
            scores, name = split.of(model), split.name_cell(model)
            lines = list(map(class_cells, scores["classes"]))
            total = count(sum(entry["support"] for entry in scores["classes"]))
            for average in ("micro", "macro"):
                means = (percent(scores[cast(Metric, f"{average}_{part}")]["mean"]) for part in PARTS)
                lines.append([Cell(f"{average} average"), *means, total])
            rows += [[Cell("", name.values) if i else name, *line] for i, line in enumerate(lines)]
        header = ["Model", "Class", "Precision", "Recall", "F1", "Entities"]
        notes = ["Means over seeds. An entity counts only when its type and both of its ends are right."]
        notes += split.notes(split.scored)
        return [split.table("entities", "by class", header, rows, notes, text_columns=2), _by_token(split)]


KIND = NamedEntities()


def _annotated(path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> InDocuments:
    """Each text is a document of its own, unless a group joins it to its neighbours."""
    from sarto.jobs.tasks.offsets import read_offsets

    for number, (row, words, tags) in enumerate(read_offsets(path, reading, labelled, notes)):
        yield (
            row.group or number,
            Item(row.text, words, tags, _types(tags or ()), row.id, row.line, row.group),
        )


def _tagged(path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> InDocuments:
    for row in read_tagged(path, reading, labelled, notes):
        text, types = " ".join(row.tokens), _types(row.tags or ())
        yield (row.document, row.group), Item(text, row.tokens, row.tags, types, row.id, row.line, row.group)


def _by_token(split: ScoredSplit) -> Table:
    rows = []
    for model in split.scored:
        if "token_macro_f1" not in split.of(model):  # An earlier release wrote these results.
            continue
        macro, micro = split.of(model)["token_macro_f1"], split.of(model)["token_micro_f1"]
        means = [spread(score["mean"], score["sd"]) for score in (macro, micro)]
        rows.append([split.name_cell(model), means[0], between(macro["interval"]), means[1]])
    notes = ["Each token counts by its entity type, with B- and I- ignored and O left out of the averages."]
    header = ["Model", "Token macro F1", "95% CI", "Token micro F1"]
    return split.table("tokens", "by token", header, rows, notes + split.notes(split.scored))


def _types(tags: Sequence[str]) -> list[str]:
    return [tag[2:] for tag in tags if tag.startswith("B-")]
