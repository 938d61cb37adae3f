"""New terms in the report, and what other changes to an encoder's tokens share with them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import cast

from sarto.configs.records import read_content
from sarto.jobs.reporting.chapter import Block, Chapter, Fold, Paragraph, Part, R
from sarto.jobs.reporting.table import NOTHING, Cell, Table, count, number, percent
from sarto.jobs.stages.vocab.record import Growth, ListedTerm, VocabFigures, VocabResult
from sarto.jobs.store.run import Run

_TERMS_LISTED = 200


class TokenChapter(Chapter[R]):
    """One table, with a row for each encoder that a kind of stage has changed."""

    kind: str
    file: str
    title: str

    def table(self, records: Mapping[str, R]) -> Table:
        raise NotImplementedError

    def gather(self, run: Run) -> dict[str, R]:
        return {s.labels["encoder"]: read_content(folder / self.file) for s, folder in run.outputs(self.kind)}

    def brief(self, records: Mapping[str, R]) -> Iterable[Table]:
        return [self.table(records)]

    def parts(self, run: Run, records: Mapping[str, R]) -> list[Part]:
        return [Part(self.title, [self.table(records)])]


class Vocabularies(Chapter[VocabResult]):
    key = "vocabularies"

    def gather(self, run: Run) -> dict[str, VocabResult]:
        return {s.labels["encoder"]: _vocabulary(folder) for s, folder in run.outputs("vocab")}

    def brief(self, records: Mapping[str, VocabResult]) -> Iterable[Table]:
        return [vocabulary_table(records)]

    def parts(self, run: Run, records: Mapping[str, VocabResult]) -> list[Part]:
        blocks: list[Block] = [vocabulary_table(records)]
        for name, vocabulary in records.items():
            blocks.append(overlap_table(name, vocabulary))
            if words := [term["word"] for term in vocabulary["first_terms"][:40]]:
                more = Fold(f"More of {name}'s terms, with their scores", [terms_table(name, vocabulary)])
                blocks += [Paragraph(f"The first terms: {', '.join(words)}."), more]
        return [Part("New terms", blocks)]

    def attachments(self, run: Run) -> dict[str, Path]:
        return {
            f"scored-words.{s.labels['encoder']}.csv": f / "new_terms.csv" for s, f in run.outputs("vocab")
        }


def _vocabulary(folder: Path) -> VocabResult:
    record = read_content(folder / "new_terms.json")
    terms = [
        {key: term[key] for key in ListedTerm.__annotations__} for term in record["terms"][:_TERMS_LISTED]
    ]
    return cast(
        VocabResult, {key: record[key] for key in VocabFigures.__annotations__} | {"first_terms": terms}
    )


def change(before: float | None, after: float | None, spec: str) -> Cell:
    text = NOTHING if before is None else f"{before:{spec}} → {after:{spec}}"
    return Cell(text, {"before": before, "after": after})


def size_cells(tokens: Growth, parameters: Growth) -> list[Cell]:
    millions = change(parameters["before"] / 1e6, parameters["after"] / 1e6, ".1f")
    return [change(tokens["before"], tokens["after"], ",.0f"), millions]


def vocabulary_table(records: Mapping[str, VocabResult]) -> Table:
    rows = [
        [
            Cell(name),
            count(v["added"]),
            *size_cells(v["tokens"], v["parameters"]),
            change(v["tokens_per_word"]["all"]["before"], v["tokens_per_word"]["all"]["after"], ".2f"),
        ]
        for name, v in records.items()
    ]
    notes = [f"{name}: {v['shortfall']}" for name, v in records.items() if v["shortfall"]]
    header = ["Encoder", "Terms", "Vocabulary", "Parameters, millions", "Tokens per word"]
    return Table("vocabularies", "New terms, and what they changed", header, rows, notes)


def overlap_table(name: str, vocabulary: VocabResult) -> Table:
    domains, by_domain = vocabulary["domains"], vocabulary["tokens_per_word"]["domains"]
    rows = [
        [
            Cell(domain),
            *(percent(share, shade=share) for share in vocabulary["overlap"][i]),
            percent(vocabulary["exclusive"][i]),
            *(number(by_domain[domain]["before"]), number(by_domain[domain]["after"])),
        ]
        for i, domain in enumerate(domains)
    ]
    header = ["Domain", *domains, "Only here", "Tokens per word before", "Tokens per word after"]
    notes = ["Shaded: the percentage of the added terms that occur in both domains."]
    return Table(f"overlap.{name}", f"{name}: the new terms by domain", header, rows, notes, printed=False)


def terms_table(name: str, vocabulary: VocabResult) -> Table:
    rows = [
        [Cell(t["word"]), Cell(" ".join(t["pieces"])), count(t["count"]), number(t["score"], ",.1f")]
        for t in vocabulary["first_terms"]
    ]
    title = f"{name}: the first {len(rows):,} of {vocabulary['added']:,} new terms"
    header = ["Term", "Its pieces before", "Occurrences", "TF-IDF"]
    return Table(f"terms.{name}", title, header, rows, text_columns=2, printed=False)
