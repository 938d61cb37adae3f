"""The scored words of a corpus on disk."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sarto.configs.records import read_record, write_record
from sarto.corpus.records import TermsRecord
from sarto.corpus.safe_lines import csv_line


@dataclass(frozen=True)
class ScoredWords:
    """What the terms stage published."""

    table: pa.Table
    """Best first: `word`, `score`, `count`, `passages`, `left_out`, `count.DOMAIN` and `score.DOMAIN`."""
    record: TermsRecord

    def rows(self) -> Iterator[dict[str, Any]]:
        for batch in self.table.to_batches(4096):
            yield from batch.to_pylist()

    def find(self, word: str) -> dict[str, Any] | None:
        row = pc.index(self.table["word"], word).as_py()
        return None if row < 0 else dict(self.table[row : row + 1].to_pylist()[0])

    def terms_of(self, domain: str) -> list[str]:
        """The words that pass the filters and occur in a domain, by their score there."""
        table = self.table.filter(pc.field("left_out").is_null() & (pc.field(f"count.{domain}") > 0))
        return list(table.sort_by([(f"score.{domain}", "descending")])["word"].to_pylist())


def open_terms(folder: Path) -> ScoredWords:
    record = read_record(folder / "terms.json")
    return ScoredWords(pq.ParquetFile(folder / "terms.parquet").read(use_threads=False), record)


def write_terms(folder: Path, table: pa.Table, record: TermsRecord) -> None:
    with (folder / "terms.parquet").open("wb") as file:
        pq.write_table(table.combine_chunks(), file)
    shown = table.select([name for name in table.column_names if not name.startswith("score.")])
    shown = shown.set_column(1, "score", pc.round(shown["score"], 2))
    rows = (row.values() for row in ScoredWords(shown, record).rows())
    write_list(folder / "terms.csv", shown.column_names, rows)
    write_record(folder / "terms.json", record)


def write_list(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """A list for a spreadsheet, which reads accents wrongly without the byte order mark."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(csv_line(header))
        file.writelines(map(csv_line, rows))
