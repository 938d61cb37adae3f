"""Named entities. An input is a sentence's words, and an answer is their BIO tags."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.labels import Item, rarest
from sarto.corpus.labelled.spans import bio_tags, to_spans
from sarto.corpus.readers import Notes, looks_tagged, read_tagged
from sarto.jobs.reporting.table import Cell, Table, count, percent
from sarto.jobs.tasks.classification import Classification
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.passages import Entity, of_text, of_words
from sarto.jobs.tasks.records import PARTS, Metric, Scores
from sarto.jobs.tasks.scored_split import ScoredSplit, class_cells

if TYPE_CHECKING:
    import numpy as np

    from sarto.jobs.models.folder import Predictor
    from sarto.jobs.models.network.examples import Example, Preparation
    from sarto.jobs.tasks.tallies import Tallies

Sentences = Sequence[Sequence[str]]

_ENTITY_COLUMNS = ("start", "end", "label", "probability", "text")


class EntityAnswer(TypedDict):
    entities: list[Entity]


class NamedEntities(TaskKind[EntityAnswer]):
    name, content, nouns = "ner", "tokens with entity tags", ("entity types", "sentences")
    input_field, gold_field, head = "tokens", "tags", "token"
    thresholds_for = "class"
    metrics = (*Classification.metrics, "micro_precision", "micro_recall", "macro_precision", "macro_recall")
    default_metric, shown = "micro_f1", ("micro_f1", "macro_f1")
    title, verb = "Entity tagger", "finds"
    pipeline, pipeline_option = "token-classification", 'aggregation_strategy="first"'
    pipeline_caveat = "`pipeline` splits words and long texts in its own way, so its entities can differ."

    def recognises(self, path: Path | str, reading: Reading) -> bool:
        return looks_tagged(path, reading)

    def read(self, path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
        """What is only to be predicted may be raw text."""
        if labelled is False and not looks_tagged(path, reading, expected=True):
            yield from Classification().read(path, reading, False, notes)
            return
        for words, tags, identifier, line, *_ in read_tagged(path, reading, labelled, notes):
            yield Item(" ".join(words), words, tags, _types(tags or ()), identifier, line)

    def nothing_to_learn(self, gold: Sentences) -> str | None:
        return None if any(map(_types, gold)) else "no token is part of an entity"

    def withheld(self, test: Sentences, train: Sentences) -> tuple[bool, str] | None:
        return None if any(map(_types, test)) else (True, "every tag is O, so it counts as unlabelled.")

    def strata(self, gold: Sentences) -> list[str]:
        return rarest(list(map(_types, gold)))

    def sizes(self, item: Item) -> dict[str, int]:
        return {"tokens": len(item.input)}

    def excerpt(self, row: Mapping[str, Any]) -> str:
        pairs = zip(row["tokens"], row["tags"] or "O" * len(row["tokens"]), strict=True)
        return " ".join(token if tag == "O" else f"{token}/{tag}" for token, tag in pairs)

    def columns(self, labels: Sequence[str]) -> list[str]:
        return bio_tags(labels)

    def targets(self, labels: Sequence[str], gold: Sentences) -> list[list[tuple[int, int]]]:
        """An entity of a type that train lacks counts as O."""
        number = {tag: column for column, tag in enumerate(bio_tags(labels))}
        pairs = {tag: (number[tag], number[tag if tag == "O" else f"I{tag[1:]}"]) for tag in number}
        return [[pairs.get(tag, pairs["O"]) for tag in tags] for tags in gold]

    def examples(self, preparation: Preparation, inputs: Sentences, targets: Any) -> list[Example]:
        return preparation.sentences(inputs, targets)

    def choose(self, probabilities: np.ndarray, inputs: Sentences) -> np.ndarray:
        from sarto.jobs.tasks.decoding import likeliest_tags

        weighed = probabilities if self.thresholds is None else probabilities / self.thresholds
        return likeliest_tags(weighed, list(map(len, inputs)))

    def decode(self, labels: Sequence[str], probabilities: np.ndarray, inputs: Sentences) -> list[list[str]]:
        tags = iter(super().decode(labels, probabilities, inputs))
        return [list(islice(tags, len(words))) for words in inputs]

    def score(self, labels: Sequence[str], gold: Sentences, answers: Sentences) -> Scores:
        """The same as seqeval's. Accuracy counts words."""
        return self.tally(labels, gold, answers).scores(self.metrics)

    def tally(self, labels: Sequence[str], gold: Sentences, answers: Sentences) -> Tallies:
        """An entity is a hit only when its type and both of its ends are right."""
        from sarto.jobs.tasks.tallies import tally

        return tally(labels, gold, answers, lambda tags: {(s.label, s.start, s.end) for s in to_spans(tags)})

    def answer(self, model: Predictor, inputs: Sentences, probabilities: bool) -> Iterator[EntityAnswer]:
        passages = [of_text(given) if isinstance(given, str) else of_words(given) for given in inputs]
        sentences = [words for passage in passages for words in passage.words()]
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

    def stored_row(self, given: Any, answer: Any, gold: Any, probabilities: np.ndarray) -> dict[str, object]:
        passage = of_words(given)
        return {"entities": passage.entities(answer), "gold": gold and passage.entities(gold)}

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
        return [split.table("entities", "by class", header, rows, notes, text_columns=2)]


KIND = NamedEntities()


def _types(tags: Sequence[str]) -> list[str]:
    return [tag[2:] for tag in tags if tag.startswith("B-")]
