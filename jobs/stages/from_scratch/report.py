"""`scratch.json`, which also goes into `results.json`, and its table."""

from collections.abc import Mapping
from typing import TypedDict

from sarto.jobs.reporting.table import Cell, Table, percent
from sarto.jobs.stages.vocab.record import Growth, TokensPerWord
from sarto.jobs.stages.vocab.report import TokenChapter, change, size_cells

RECORD = "scratch.json"


class ScratchRecord(TypedDict):
    """`before` is the base's, and `after` the new encoder's."""

    model: str
    asked: int
    tokens: Growth
    parameters: Growth
    sampled_share: float
    tokens_per_word: TokensPerWord
    unknown_share: float


class NewEncoders(TokenChapter[ScratchRecord]):
    key, kind, file, title = "from_scratch", "from_scratch", RECORD, "Encoders from scratch"

    def table(self, records: Mapping[str, ScratchRecord]) -> Table:
        rows = [
            [
                *(Cell(name), *size_cells(r["tokens"], r["parameters"])),
                change(r["tokens_per_word"]["before"], r["tokens_per_word"]["after"], ".2f"),
                percent(r["unknown_share"]),
            ]
            for name, r in records.items()
        ]
        notes = ["Each arrow goes from the base to the new encoder."]
        notes += [f"{name}: {note}" for name, record in records.items() if (note := shortfall(record))]
        header = ["Encoder", "Vocabulary", "Parameters, millions", "Tokens per word", "Unknown tokens, %"]
        return Table(self.key, self.title, header, rows, notes)


def shortfall(record: ScratchRecord) -> str | None:
    if (found := record["tokens"]["after"]) == record["asked"]:
        return None
    remedy = "Add text" if record["sampled_share"] == 1 else "Raise `sample_mb`"
    return f"The text gave only {found:,} of {record['asked']:,} tokens. {remedy}, or lower `vocab_size`."
