"""A base encoder: found on the login node, pinned, and copied into the store, so that jobs run offline."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from sarto.configs.errors import placed, suggest
from sarto.configs.schema.recipe import Encoder, Recipe
from sarto.configs.schema.site import Site
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.base import hub
from sarto.jobs.stages.base.hub import BaseSettings
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.manifest import Origin
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Labels, Stage


class BaseKind(StageKind[BaseSettings]):
    name, settings, resource_class = "base", BaseSettings, None
    disk = (1, 0)

    def find(self, recipe: Recipe, site: Site, runs: Iterable[Run]) -> dict[str, Found]:
        earlier, found = [stage for run in runs for stage in run.of_kind(self.name)], {}
        for name, encoder in recipe.encoders.items():
            if encoder.base not in recipe.encoders:
                hint = suggest(encoder.base, recipe.encoders.keys() - {name})
                with placed(f"encoders.{name}.base", hint if hint.startswith("Did") else ""):
                    found[name] = self._find(encoder, site.model_cache, earlier)
        return found

    def _find(self, encoder: Encoder, cache: str | None, earlier: Sequence[Stage]) -> Found:
        """A hub model stays at the commit that a run of this workspace already uses."""
        if Path(encoder.base).is_absolute():
            return hub.find_folder(Path(encoder.base))
        for stage in earlier:
            pinned = self.read(stage)
            if not pinned.folder and (pinned.origin.model, pinned.asked) == (encoder.base, encoder.revision):
                return Found(
                    self.origin(stage), stage.labels["bytes"], pinned.model_copy(update={"cache": cache})
                )
        return hub.find_on_hub(encoder.base, encoder.revision, cache)

    def origin(self, stage: Stage) -> Origin:
        origin = self.read(stage).origin
        return Origin(model=origin.model, revision=origin.revision)

    def run(self, context: Context[BaseSettings]) -> None:
        hub.copy_model(context.settings, context.out)


KIND = BaseKind()


def add(graph: Graph, name: str) -> Stage:
    found = graph.found[KIND.name][name]
    assert isinstance(found.settings, BaseSettings)
    labels = Labels(encoder=name, bytes=found.bytes)
    return graph.add(KIND.stage(f"base/{name}", found.settings, found.identity, labels=labels))
