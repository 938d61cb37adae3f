"""New terms in the report."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sarto.configs.records import read_content
from sarto.jobs.reporting.chapter import Block, Chapter, Fold, Paragraph, Part
from sarto.jobs.reporting.table import (
    NOTHING,
    Cell,
    Table,
    count,
    number,
    percent,
)
from sarto.jobs.store.run import Run

_TERMS_LISTED = 200


class Vocabularies(Chapter[Any]):
    key = "vocabularies"

    def gather(self, run: Run) -> dict[str, Any]:
        return {s.labels["encoder"]: _vocabulary(folder) for s, folder in run.outputs("vocab")}

    def brief(self, records: Mapping[str, Any]) -> Iterable[Table | Paragraph]:
        return [vocabulary_table(records)]

    def parts(self, run: Run, records: Mapping[str, Any]) -> list[Part]:
        return [Part("New terms", list(_terms(records)))]

    def attachments(self, run: Run) -> dict[str, Path]:
        return {
            f"scored-words.{s.labels['encoder']}.csv": f / "new_terms.csv" for s, f in run.outputs("vocab")
        }


def _vocabulary(folder: Path) -> dict[str, Any]:
    record = read_content(folder / "new_terms.json")
    kept = ("asked", "added", "shortfall", "tokens", "parameters", "domains", "overlap", "exclusive")
    terms = [
        {key: term[key] for key in ("word", "pieces", "score", "count")}
        for term in record["terms"][:_TERMS_LISTED]
    ]
    return {**{key: record[key] for key in (*kept, "tokens_per_word")}, "first_terms": terms}


def _terms(records: Mapping[str, Any]) -> Iterator[Block]:
    yield vocabulary_table(records)
    for name, vocabulary in records.items():
        yield overlap_table(name, vocabulary)
        if words := [term["word"] for term in vocabulary["first_terms"][:40]]:
            yield Paragraph(f"The first terms: {', '.join(words)}.")
            yield Fold(f"More of {name}'s terms, with their scores", [terms_table(name, vocabulary)])


def vocabulary_table(records: Mapping[str, Any]) -> Table:
    def change(pair: dict[str, Any], spec: str) -> Cell:
        ends = {key: pair[key] for key in ("before", "after")}
        return Cell(
            NOTHING if pair["before"] is None else " → ".join(format(v, spec) for v in ends.values()), ends
        )

    vocabularies = records
    rows = [
        [
            Cell(name),
            count(v["added"]),
            change(v["tokens"], ",.0f"),
            change({key: value / 1e6 for key, value in v["parameters"].items()}, ".1f"),
            change(v["tokens_per_word"]["all"], ".2f"),
        ]
        for name, v in vocabularies.items()
    ]
    notes = [f"{name}: {v['shortfall']}" for name, v in vocabularies.items() if v["shortfall"]]
    header = ["Encoder", "Terms", "Vocabulary", "Parameters, millions", "Tokens a word"]
    return Table("vocabularies", "New terms, and what they changed", header, rows, notes)


def overlap_table(name: str, vocabulary: dict[str, Any]) -> Table:
    domains, by_domain = vocabulary["domains"], vocabulary["tokens_per_word"]["domains"]
    rows = [
        [
            Cell(domain),
            *(percent(share, shade=share) for share in vocabulary["overlap"][i]),
            percent(vocabulary["exclusive"][i]),
            *(number(by_domain.get(domain, {}).get(when)) for when in ("before", "after")),
        ]
        for i, domain in enumerate(domains)
    ]
    header = ["Domain", *domains, "Only here", "Tokens a word before", "Tokens a word after"]
    notes = ["Shaded: the percentage of the added terms that occur in both domains."]
    return Table(f"overlap.{name}", f"{name}: the new terms by domain", header, rows, notes, printed=False)


def terms_table(name: str, vocabulary: dict[str, Any]) -> Table:
    rows = [
        [
            Cell(term["word"]),
            Cell(" ".join(term["pieces"])),
            count(term["count"]),
            number(term["score"], ",.1f"),
        ]
        for term in vocabulary["first_terms"]
    ]
    title = f"{name}: the first {len(rows):,} of {vocabulary['added']:,} new terms"
    header = ["Term", "Its pieces before", "Occurrences", "TF-IDF"]
    return Table(f"terms.{name}", title, header, rows, text_columns=2, printed=False)
