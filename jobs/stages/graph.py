"""A recipe's stages, each with its key. Names never enter a key, so a renamed thing is not made again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sarto.configs.errors import InputError
from sarto.configs.schema.pretrain import Pretrain
from sarto.configs.schema.recipe import Finetune, Recipe
from sarto.configs.schema.section import Section
from sarto.configs.schema.site import Site
from sarto.configs.schema.training import Training
from sarto.jobs.stages.kinds import make_stage
from sarto.jobs.store.stage import Stage, digest_of

Trained = TypeVar("Trained", Pretrain, Training)

_TOKENIZING = ("splits", "max_chars", "max_length", "join_sentences")


@dataclass(frozen=True)
class Found:
    """What the login node found where the recipe points outside itself."""

    identity: Any
    """What stands for the content in a key."""
    settings: dict[str, Any]
    bytes: int


@dataclass(frozen=True)
class Sources:
    bases: Mapping[str, Found]
    """For each encoder that starts from a folder or the hub."""
    corpora: Mapping[str, Found]
    tasks: Mapping[str, Found]


@dataclass(frozen=True)
class Plan:
    stages: list[Stage]
    """Inputs come before their readers, and the report is last."""
    links: dict[str, str]
    """The store's entries, by their paths in the run's folder."""


def plan_recipe(recipe: Recipe, site: Site, sources: Sources) -> Plan:
    planner = _Planner(recipe, site, sources)
    links = {f"corpora/{name}": planner.corpus(name) for name in recipe.corpora}
    links |= {f"tasks/{name}": planner.task(name) for name in recipe.tasks}
    links |= {f"encoders/{name}": planner.encoder(name) for name in recipe.encoders}
    links |= {f"fill_mask/{name}": planner.fill_mask(name) for name in recipe.fill_mask}
    links |= {stage.name: stage for name in recipe.finetune for stage in planner.group(name)}
    links |= {f"ensembles/{name}": planner.ensemble(name) for name in recipe.ensembles}
    links |= {name: stage for name, stage in planner.stages.items() if stage.kind in ("search", "terms")}
    identity = [recipe.name, recipe.report.identity()]
    report = make_stage("report", "report", {"run": recipe.name}, identity, planner.stages)
    return Plan([*planner.stages.values(), report], {path: stage.entry for path, stage in links.items()})


def _identity(section: Section, *names: str) -> dict[str, Any]:
    """Less the settings that name other things, whose keys count in their place."""
    return {name: value for name, value in section.identity().items() if name not in names}


class _Planner:
    """Each method returns a stage, having added it and all that it needs, once."""

    def __init__(self, recipe: Recipe, site: Site, sources: Sources) -> None:
        self.recipe, self.site, self.sources = recipe, site, sources
        self.stages: dict[str, Stage] = {}

    def add(self, stage: Stage) -> Stage:
        return self.stages.setdefault(stage.name, stage)

    def corpus(self, name: str) -> Stage:
        corpus, found = self.recipe.corpora[name], self.sources.corpora[name]
        settings = corpus.model_dump(mode="json") | found.settings
        identity = [_identity(corpus, "domains"), found.identity]
        return self.add(
            make_stage(f"shard/{name}", "shard", settings, identity, corpus=name, bytes=found.bytes)
        )

    def terms(self, name: str) -> Stage:
        corpus = self.corpus(name)
        return self.add(make_stage(f"terms/{name}", "terms", {}, {}, {"corpus": corpus}, **corpus.labels))

    def task(self, name: str) -> Stage:
        task, found = self.recipe.tasks[name], self.sources.tasks[name]
        identity = [_identity(task, "train", "dev", "test"), found.identity]
        settings = task.model_dump(mode="json")
        return self.add(make_stage(f"task/{name}", "task", settings, identity, task=name, bytes=found.bytes))

    def encoder(self, name: str) -> Stage:
        encoder = self.recipe.encoders[name]
        if encoder.base in self.recipe.encoders:
            stage = self.encoder(encoder.base)
        else:
            found = self.sources.bases[name]
            base = make_stage(
                f"base/{name}", "base", found.settings, found.identity, encoder=name, bytes=found.bytes
            )
            stage = self.add(base)
        if vocab := encoder.vocab:
            inputs = {
                "encoder": stage,
                "terms": self.terms(vocab.corpus),
                "corpus": self.corpus(vocab.corpus),
            }
            settings, identity = vocab.model_dump(mode="json"), _identity(vocab, "corpus")
            labels = {"encoder": name, "corpus": vocab.corpus, "bytes": stage.labels["bytes"]}
            stage = self.add(make_stage(f"vocab/{name}", "vocab", settings, identity, inputs, **labels))
        return self.pretrained(name, stage, encoder.pretrain) if encoder.pretrain else stage

    def pretrained(self, name: str, start: Stage, pretrain: Pretrain) -> Stage:
        pretrain = self.with_precision(pretrain, "pretrain", f"pretrain/{name}")
        labels = {"encoder": name, "corpus": pretrain.corpus, "task": pretrain.task}
        text = self.corpus(pretrain.corpus) if pretrain.corpus else self.task(str(pretrain.task))
        # Pretraining leaves a tokenizer as it is, so tokenising need not wait for any.
        tokenizer = start
        while tokenizer.kind == "pretrain":
            tokenizer = self.stages[tokenizer.inputs["encoder"]]
        tokens = make_stage(
            f"tokenize/{name}",
            "tokenize",
            pretrain.model_dump(mode="json", include=set(_TOKENIZING)),
            {setting: value for setting, value in pretrain.identity().items() if setting in _TOKENIZING},
            {"encoder": tokenizer, "corpus" if pretrain.corpus else "task": text},
            bytes=text.labels["bytes"],
            **labels,
        )
        inputs = {"encoder": start, "tokens": self.add(tokens)}
        identity = _identity(pretrain, "corpus", "task", *(["epochs"] if pretrain.max_steps else []))
        settings, labels = pretrain.model_dump(mode="json"), labels | {"bytes": start.labels["bytes"]}
        return self.add(make_stage(f"pretrain/{name}", "pretrain", settings, identity, inputs, **labels))

    def fill_mask(self, name: str) -> Stage:
        test = self.recipe.fill_mask[name]
        inputs = {"corpus": self.corpus(test.corpus), "terms": self.terms(test.corpus)}
        inputs |= {f"encoder.{n}": self.encoder(encoder) for n, encoder in enumerate(test.encoders)}
        settings, identity = test.model_dump(mode="json"), _identity(test, "corpus", "encoders")
        labels = {"fill_mask": name, "corpus": test.corpus, "encoders": list(test.encoders)}
        return self.add(make_stage(f"fill_mask/{name}", "fill_mask", settings, identity, inputs, **labels))

    def group(self, name: str) -> list[Stage]:
        """Its models: every seed of the first encoder, then of the next."""
        group, task = self.recipe.finetune[name], {"task": self.task(self.recipe.finetune[name].task)}
        encoders = {encoder: self.encoder(encoder) for encoder in group.encoders}
        if group.search:
            choices = {f"encoder.{n}": stage for n, stage in enumerate(encoders.values())}
            inputs = task | {"search": self.search(name, group, task | choices)} | choices
            starts = {"best" if len(encoders) > 1 else next(iter(encoders), "linear"): inputs}
        else:
            starts = {encoder: task | {"encoder": stage} for encoder, stage in encoders.items()} or {
                "linear": task
            }
        weights = max((stage.labels["bytes"] for stage in encoders.values()), default=None)
        models = []
        for encoder, inputs in starts.items():
            # The trials that can start at the same moment: all on base encoders, or the seeds of another.
            on_bases = [
                start for start in starts.values() if "encoder" in start and start["encoder"].kind == "base"
            ]
            peers = len(group.seeds) * (len(on_bases) if inputs in on_bases else 1)
            for seed in group.seeds:
                stage_name = f"finetune/{name}/{encoder}-seed{seed}"
                training = self.training(group, stage_name)
                stage = make_stage(
                    stage_name,
                    "trial" if encoders else "linear",
                    {"training": training.model_dump(mode="json"), "seed": seed},
                    [training.identity(), seed],
                    inputs,
                    task=group.task,
                    group=name,
                    encoder=encoder,
                    encoders=list(encoders) if group.search else None,
                    seed=seed,
                    bytes=weights,
                    peers=peers if encoders else None,
                )
                models.append(self.add(stage))
        return models

    def search(self, name: str, group: Finetune, inputs: dict[str, Stage]) -> Stage:
        assert group.search
        training = self.training(group, f"search/{name}")
        size, seed = group.search.size(len(group.encoders)), group.seeds[0]
        family = [training.identity(), _identity(group.search, "trials"), seed]
        settings = {
            "training": training.model_dump(mode="json"),
            "search": group.search.model_dump(mode="json"),
            "seed": seed,
        }
        labels = {"task": group.task, "group": name, "encoders": list(group.encoders)}
        stage = make_stage(f"search/{name}", "search", settings, [family, size], inputs, **labels)
        return self.add(replace(stage, family=digest_of(family), size=size))

    def ensemble(self, name: str) -> Stage:
        ensemble = self.recipe.ensembles[name]
        members = [stage for group in ensemble.members for stage in self.group(group)]
        task = members[0].labels["task"]
        inputs = {"task": self.task(task)} | {f"member.{n}": stage for n, stage in enumerate(members)}
        settings, identity = (
            ensemble.model_dump(mode="json", exclude={"members"}),
            _identity(ensemble, "members"),
        )
        return self.add(
            make_stage(f"ensemble/{name}", "ensemble", settings, identity, inputs, task=task, ensemble=name)
        )

    def training(self, group: Finetune, stage: str) -> Training:
        return (
            self.with_precision(group.training(), "finetune", stage) if group.encoders else group.training()
        )

    def with_precision(self, section: Trained, resource_class: str, stage: str) -> Trained:
        """Precision is part of a key, so `auto` is settled here, by where the stage is to run."""
        gpus = self.site.resources_for(resource_class, stage).gpus_per_node
        if section.precision == "fp16" and not gpus:
            raise InputError(f"{stage}: fp16 needs a GPU, and the site gives it none. Remove `precision`.")
        if section.precision != "auto":
            return section
        return section.model_copy(update={"precision": "bf16" if gpus else "fp32"})
