"""`trim.json`, which also goes into `results.json`, and its table."""

from collections.abc import Mapping
from typing import TypedDict

from sarto.jobs.reporting.table import Cell, Table, count
from sarto.jobs.stages.vocab.record import Growth
from sarto.jobs.stages.vocab.report import TokenChapter, size_cells

RECORD = "trim.json"


class TrimRecord(TypedDict):
    model: str
    tokens: Growth
    parameters: Growth
    used: int
    """The tokens that occur in the text. The others that were kept spell any other text."""
    checked_texts: int


class Trims(TokenChapter[TrimRecord]):
    key, kind, file, title = "trimmed", "trim", RECORD, "Trimmed vocabularies"

    def table(self, records: Mapping[str, TrimRecord]) -> Table:
        rows = [
            [Cell(name), *size_cells(r["tokens"], r["parameters"]), count(r["used"])]
            for name, r in records.items()
        ]
        header = ["Encoder", "Vocabulary", "Parameters, millions", "Tokens in the text"]
        notes = ["The other tokens that were kept are mostly single characters."]
        return Table(self.key, self.title, header, rows, notes)
