"""An encoder with only the tokens that some corpora and tasks need."""

from sarto.configs.records import read_record
from sarto.configs.schema.vocab import Trim
from sarto.jobs.stages import shard, task
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.token_kind import TokenKind
from sarto.jobs.stages.trim.report import RECORD, TrimRecord, Trims
from sarto.jobs.store.manifest import StoreEntry
from sarto.jobs.store.stage import Labels, Stage


class TrimKind(TokenKind[Trim]):
    name, setting, settings, chapter = "trim", "trim", Trim, Trims()

    def describe(self, entry: StoreEntry) -> str:
        record: TrimRecord = read_record(entry.folder / RECORD)
        text = " and ".join(f"a {role}" for role in ("corpus", "task") if entry.manifest["settings"][role])
        return (
            f"Trimmed from {record['tokens']['before']:,} tokens to the {record['tokens']['after']:,} that "
            f"the text of {text} needs. Other text is split into smaller pieces than the base would use."
        )


KIND = TrimKind()


def add(graph: Graph, name: str, start: Stage, trim: Trim) -> Stage:
    inputs = {"encoder": start}
    for role, names, kind in (("corpus", trim.corpus, shard), ("task", trim.task, task)):
        # The order in which they are listed makes no difference, and so neither does it to the key.
        texts = sorted((kind.add(graph, text) for text in names), key=lambda stage: stage.key)
        inputs |= {f"{role}.{number}": stage for number, stage in enumerate(texts)}
    labels = Labels(encoder=name, bytes=start.labels["bytes"])
    return graph.add(KIND.stage(f"trim/{name}", trim, trim.identity("corpus", "task"), inputs, labels))
