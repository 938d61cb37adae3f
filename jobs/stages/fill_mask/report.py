"""Fill-mask tests in the report."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sarto.configs.records import read_content
from sarto.configs.schema.recipe import Recipe
from sarto.jobs.reporting.chapter import Block, Chapter, Fold, Paragraph, Part
from sarto.jobs.reporting.table import (
    NOTHING,
    Cell,
    Table,
    between,
    count,
    percent,
)
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage

_WORDS = {"random": "random", "random_single": "one-token", "domain": "domain"}


_WORDS_NOTE = "One-token words are those of the random ones that are a single token in every encoder."


class FillMaskTests(Chapter[Any]):
    key = "fill_mask"

    def gather(self, run: Run) -> dict[str, Any]:
        return dict(_fill_mask(run.recipe(), s, folder) for s, folder in run.outputs("fill_mask"))

    def brief(self, records: Mapping[str, Any]) -> Iterable[Table | Paragraph]:
        return [fill_mask_tables(name, test)[0] for name, test in records.items()]

    def parts(self, run: Run, records: Mapping[str, Any]) -> list[Part]:
        return [Part("Fill-mask", list(_blocks(records)))]


def _fill_mask(recipe: Recipe, stage: Stage, folder: Path) -> tuple[str, dict[str, Any]]:
    """The store knows encoders by their place in the list. Here they get their names."""
    name, record = stage.labels["fill_mask"], read_content(folder / "fill_mask.json")
    encoders = list(recipe.fill_mask[name].encoders)
    return name, {
        "encoders": encoders,
        "k": record["k"],
        "scores": [{**row, "encoder": encoders[row["encoder"]]} for row in record["scores"]],
        "examples": [
            {**example, "candidates": dict(zip(encoders, example["candidates"], strict=True))}
            for example in record["examples"]
        ],
    }


def _blocks(records: Mapping[str, Any]) -> Iterator[Block]:
    for name, test in records.items():
        accuracy, intervals, *examples = fill_mask_tables(name, test)
        yield accuracy
        yield Fold("Intervals", [intervals])
        yield Fold("The first candidates for one sentence of each domain", examples)


def fill_mask_tables(name: str, test: dict[str, Any]) -> list[Table]:
    """The accuracies, their intervals, and then the examples."""
    rows, intervals, above = [], [], ("", "")
    for row in test["scores"]:
        domain, words = row["domain"], _WORDS[row["words"]]
        first = [
            Cell("" if domain == above[0] else domain, {"": domain}),
            Cell("" if (domain, words) == above else words, {"": words}),
            Cell(row["encoder"]),
            count(row["count"]),
        ]
        rows.append([*first, *(percent(top["accuracy"]) for top in row["top"])])
        intervals.append([*first, *(between(top["interval"]) for top in row["top"])])
        above = (domain, words)
    header = ["Domain", "Words", "Encoder", "Count", *(f"Top-{k}" for k in test["k"])]
    table = Table(
        f"fill-mask.{name}", f"Fill-mask {name}: accuracy", header, rows, [_WORDS_NOTE], text_columns=3
    )
    title = f"Fill-mask {name}: 95% Wilson intervals"
    return [
        table,
        replace(table, name=f"fill-mask-intervals.{name}", title=title, rows=intervals, printed=False),
        *(_example(name, example) for example in test["examples"]),
    ]


def _example(name: str, example: dict[str, Any]) -> Table:
    def cell(candidates: list[dict[str, Any]], rank: int) -> Cell:
        if rank >= len(candidates):
            return Cell(NOTHING)
        word, probability = candidates[rank]["word"], candidates[rank]["probability"]
        return Cell(
            f"{word} ({probability:.1%})",
            {"": word, "probability": probability},
            strong=word == example["word"],
        )

    lists = example["candidates"]
    rows = [
        [Cell(str(rank + 1)), *(cell(candidates, rank) for candidates in lists.values())]
        for rank in range(max(map(len, lists.values())))
    ]
    title, notes = f"{example['domain']}: {example['text']}", [f"The masked word is “{example['word']}”."]
    return Table(
        f"fill-mask-example.{name}.{example['domain']}",
        title,
        ["Rank", *lists],
        rows,
        notes,
        1 + len(lists),
        False,
    )
