"""Pretraining in the report."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from sarto.configs.records import read_content
from sarto.jobs.reporting.chapter import Chapter, Chart, LiveChart, Paragraph, Part
from sarto.jobs.reporting.table import Cell, Table, count, number
from sarto.jobs.runtime.curves import CURVES, read_curves
from sarto.jobs.stages.pretrain.record import PretrainRecord
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage


class Pretraining(Chapter[PretrainRecord]):
    key = "pretraining"

    def gather(self, run: Run) -> dict[str, PretrainRecord]:
        return {s.labels["encoder"]: read_content(f / "pretrain.json") for s, f in run.outputs("pretrain")}

    def brief(self, records: Mapping[str, PretrainRecord]) -> Iterable[Table]:
        return [pretraining_table(records)]

    def answers(self, records: Mapping[str, PretrainRecord]) -> Iterator[Paragraph]:
        for name, record in records.items():
            before, after = record["held_out_loss_before"], record["held_out_loss_after"]
            if before is not None and after is not None:
                lead = (
                    f"Pretraining {'lowered' if after < before else 'did not lower'} {name}'s held-out loss."
                )
                yield Paragraph(f"It went from {before:.3f} to {after:.3f}.", lead=lead)

    def parts(self, run: Run, records: Mapping[str, PretrainRecord]) -> list[Part]:
        started = [stage for stage in run.of_kind("pretrain") if read_curves(run.record(stage))]
        charts = [_chart(run, stage, "" if run.output(stage) else " [unfinished]") for stage in started]
        return [Part("Pretraining", [pretraining_table(records), *charts])]

    def live_charts(self, run: Run) -> Iterator[LiveChart]:
        for stage in run.of_kind("pretrain"):
            yield LiveChart(stage.name, (run.record(stage) / CURVES,), partial(_chart, run, stage))


def _chart(run: Run, stage: Stage, note: str = "") -> Chart:
    from sarto.jobs.reporting.charts import pretraining_chart

    return pretraining_chart(stage.labels["encoder"] + note, read_curves(run.record(stage)))


def pretraining_table(records: Mapping[str, PretrainRecord]) -> Table:
    rows = [
        [
            *(Cell(name), count(p["steps"]), number(p["epochs"]), count(p["tokens"])),
            *(number(p["held_out_loss_before"], ".3f"), number(p["held_out_loss_after"], ".3f")),
        ]
        for name, p in records.items()
    ]
    header = ["Encoder", "Steps", "Epochs", "Tokens", "Loss before", "Loss after"]
    return Table("pretraining", "Pretraining, with the loss on held-out text", header, rows)
