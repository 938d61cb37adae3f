"""Fill-mask tests in the report."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sarto.configs.records import read_content
from sarto.jobs.reporting.chapter import Block, Chapter, Fold, Part
from sarto.jobs.reporting.table import NOTHING, Cell, Table, between, count, percent
from sarto.jobs.stages.fill_mask.record import Candidate, FillMaskRecord, FillMaskResult, ShownGap
from sarto.jobs.store.run import Run

_WORDS = {"random": "random", "random_single": "one-token", "domain": "domain"}
_WORDS_NOTE = "One-token words are the random words that are a single token in every encoder."


class FillMaskTests(Chapter[FillMaskResult]):
    key = "fill_mask"

    def gather(self, run: Run) -> dict[str, FillMaskResult]:
        folders = {stage.labels["fill_mask"]: folder for stage, folder in run.outputs("fill_mask")}
        return {
            name: _named(read_content(folder / "fill_mask.json"), list(run.recipe().fill_mask[name].encoders))
            for name, folder in folders.items()
        }

    def brief(self, records: Mapping[str, FillMaskResult]) -> Iterable[Table]:
        return [_tables(name, test)[0] for name, test in records.items()]

    def parts(self, run: Run, records: Mapping[str, FillMaskResult]) -> list[Part]:
        blocks: list[Block] = []
        for name, test in records.items():
            accuracy, intervals, *examples = _tables(name, test)
            shown = Fold("The first candidates for one sentence of each domain", examples)
            blocks += [accuracy, Fold("Intervals", [intervals]), shown]
        return [Part("Fill-mask", blocks)]


def _named(record: FillMaskRecord, encoders: list[str]) -> FillMaskResult:
    return {
        "encoders": encoders,
        "k": record["k"],
        "scores": [{**row, "encoder": encoders[row["encoder"]]} for row in record["scores"]],
        "examples": [
            {**example, "candidates": dict(zip(encoders, example["candidates"], strict=True))}
            for example in record["examples"]
        ],
    }


def _tables(name: str, test: FillMaskResult) -> list[Table]:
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


def _example(name: str, example: ShownGap[dict[str, list[Candidate]]]) -> Table:
    def cell(candidates: list[Candidate], rank: int) -> Cell:
        if rank >= len(candidates):
            return Cell(NOTHING)
        word, probability = candidates[rank]["word"], candidates[rank]["probability"]
        text = f"{word} ({probability:.1%})"
        return Cell(text, {"": word, "probability": probability}, strong=word == example["word"])

    lists = example["candidates"]
    rows = [
        [Cell(str(rank + 1)), *(cell(candidates, rank) for candidates in lists.values())]
        for rank in range(max(map(len, lists.values())))
    ]
    title, notes = f"{example['domain']}: {example['text']}", [f"The masked word is “{example['word']}”."]
    key, header = f"fill-mask-example.{name}.{example['domain']}", ["Rank", *lists]
    return Table(key, title, header, rows, notes, text_columns=len(header), printed=False)
