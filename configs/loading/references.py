"""Checks between the parts of a recipe: names that lead nowhere, cycles, and files that are missing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from sarto.configs.errors import suggest
from sarto.configs.loading import script_references
from sarto.configs.loading.document import Key
from sarto.configs.loading.validation import Fault
from sarto.configs.row_names import row_names
from sarto.configs.schema.pretrain import split_step
from sarto.configs.schema.recipe import Recipe
from sarto.configs.task_kinds import unfit_metric
from sarto.configs.unfinished import explain_unfinished


def dangling_names(recipe: Recipe) -> Iterator[Fault]:
    for name, student in recipe.distill.items():
        teachers = {**recipe.finetune, **recipe.ensembles}
        yield from _known(("distill", name, "teacher"), [student.teacher], "ensemble or group", teachers)
        yield from known_encoders(("distill", name, "student"), [student.student], recipe)
        yield from _known(("distill", name, "corpus"), [student.corpus], "corpus", recipe.corpora)
    for name, corpus in recipe.corpora.items():
        yield from _known(("corpora", name, "exclude_tasks"), corpus.exclude_tasks, "task", recipe.tasks)
    for name, encoder in recipe.encoders.items():
        at = ("encoders", name)
        if split_step(encoder.base)[0] in recipe.encoders:
            yield from known_encoders((*at, "base"), [encoder.base], recipe)
        if encoder.scratch:
            yield from _known((*at, "scratch", "corpus"), [encoder.scratch.corpus], "corpus", recipe.corpora)
        if encoder.trim:
            yield from _known((*at, "trim", "corpus"), encoder.trim.corpus, "corpus", recipe.corpora)
            yield from _known((*at, "trim", "task"), encoder.trim.task, "task", recipe.tasks)
        if encoder.vocab:
            yield from _known((*at, "vocab", "corpus"), [encoder.vocab.corpus], "corpus", recipe.corpora)
        if pretrain := encoder.pretrain:
            yield from _known((*at, "pretrain", "corpus"), [pretrain.corpus], "corpus", recipe.corpora)
            yield from _known((*at, "pretrain", "task"), [pretrain.task], "task", recipe.tasks)
    for name, test in recipe.fill_mask.items():
        yield from _known(("fill_mask", name, "corpus"), [test.corpus], "corpus", recipe.corpora)
        yield from known_encoders(("fill_mask", name, "encoders"), test.encoders, recipe)
    for name, group in recipe.finetune.items():
        yield from _known(("finetune", name, "task"), [group.task], "task", recipe.tasks)
        yield from known_encoders(("finetune", name, "encoders"), group.encoders, recipe)
        yield from _distinct(("finetune", name, "seeds"), group.seeds)
    for name, ensemble in recipe.ensembles.items():
        yield from _known(("ensembles", name, "members"), ensemble.members, "group", recipe.finetune)
    yield from _known(("report", "baselines"), recipe.report.baselines, "model", row_names(recipe))
    yield from script_references.dangling_names(recipe)


def conflicts(recipe: Recipe) -> Iterator[Fault]:
    """For a recipe whose names all exist."""
    yield from _cycles(recipe)
    yield from script_references.conflicts(recipe)
    yield from _pretraining_conflicts(recipe)
    for name, student in recipe.distill.items():
        taught_by = recipe.ensembles.get(student.teacher)
        task = recipe.finetune[taught_by.members[0] if taught_by else student.teacher].task
        if reason := student.unfit_for(recipe.tasks[task].kind):
            yield ("distill", name), f"{reason}."
    for name, group in recipe.finetune.items():
        if reason := group.unfit_for(recipe.tasks[group.task].kind):
            yield ("finetune", name), f"{reason}."
    for name, test in recipe.fill_mask.items():
        if not recipe.corpora[test.corpus].held_out:
            yield (
                ("fill_mask", name, "corpus"),
                "this corpus has no held-out text to test on. Raise `held_out`.",
            )
    for name, ensemble in recipe.ensembles.items():
        if len(tasks := sorted({recipe.finetune[member].task for member in ensemble.members})) > 1:
            yield (
                ("ensembles", name, "members"),
                f"all members must have the same task, but they have {', '.join(tasks)}.",
            )
        elif reason := unfit_metric(ensemble.metric, recipe.tasks[tasks[0]].kind):
            yield ("ensembles", name, "metric"), f"{reason}."
    reasons = [unfit_metric(recipe.report.metric, task.kind) for task in recipe.tasks.values()]
    if reasons and all(reasons):
        yield ("report", "metric"), f"{reasons[0]}."
    tasks = [row_names(recipe)[name].task for name in recipe.report.baselines]
    if len(set(tasks)) < len(tasks):
        yield ("report", "baselines"), "a task can have only one baseline."


def missing_files(recipe: Recipe) -> Iterator[Fault]:
    for name, task in recipe.tasks.items():
        for split, path in task.files().items():
            if Path(path).is_absolute() and not Path(path).exists():
                yield ("tasks", name, split), no_such_file(Path(path))
    for name, corpus in recipe.corpora.items():
        for domain, paths in corpus.domains.items():
            for path in paths:
                if Path(path).is_absolute() and not set(path) & set("*?[") and not Path(path).exists():
                    yield ("corpora", name, "domains", domain), no_such_file(Path(path))
    for name, encoder in recipe.encoders.items():
        if (folder := Path(encoder.base)).is_absolute() and not folder.is_dir():
            yield ("encoders", name, "base"), no_such_file(folder)
    for key, path in script_references.own_paths(recipe):
        if not Path(path).exists():
            yield key, no_such_file(Path(path))


def no_such_file(path: Path) -> str:
    if unfinished := explain_unfinished(path):
        return unfinished
    try:
        hint = suggest(path.name, (other.name for other in path.parent.iterdir()))
    except OSError:
        hint = ""
    return f"{path} does not exist. {hint if hint.startswith('Did') else 'Check the path.'}"


def known_encoders(key: Key, names: Sequence[str], recipe: Recipe) -> Iterator[Fault]:
    defined = dict.fromkeys(recipe.encoder_names())
    for name, step in (split_step(name) for name in names if name not in defined):
        if name in recipe.encoders and f"{name}@{step}" not in defined:
            yield key, f"step {step} of '{name}' is not kept. Add it to encoders.{name}.pretrain.keep_steps."
            return
    yield from _known(key, names, "encoder", defined)


def _known(
    key: Key, names: Sequence[str | None], what: str, defined: Mapping[str, object]
) -> Iterator[Fault]:
    for name in names:
        if name is not None and name not in defined:
            yield key, f"there is no {what} '{name}'. {suggest(name, defined)}"
    yield from _distinct(key, names)


def _distinct(key: Key, items: Sequence[object]) -> Iterable[Fault]:
    repeated = dict.fromkeys(item for item in items if items.count(item) > 1)
    return [(key, f"{item} is listed twice. Keep one.") for item in repeated]


def _cycles(recipe: Recipe) -> Iterator[Fault]:
    bases = {name: split_step(encoder.base)[0] for name, encoder in recipe.encoders.items()}
    for name in bases:
        chain = [name]
        while (base := bases[chain[-1]]) in bases and base not in chain:
            chain.append(base)
        if base == name == min(chain):
            cycle = " -> ".join([*chain, name])
            yield ("encoders", name, "base"), f"a cycle: {cycle}. Give one a folder or hub name as `base`."


def _pretraining_conflicts(recipe: Recipe) -> Iterator[Fault]:
    for name, encoder in recipe.encoders.items():
        if encoder.revision and (encoder.base in recipe.encoder_names() or Path(encoder.base).is_absolute()):
            yield ("encoders", name, "revision"), "only a model on the hub has revisions. Remove this."
        if not (pretrain := encoder.pretrain):
            continue
        at = ("encoders", name, "pretrain")
        if pretrain.corpus:
            domains = recipe.corpora[pretrain.corpus].domains
            yield from _known((*at, "domain_weights"), list(pretrain.domain_weights), "domain", domains)
            for setting in {"splits", "max_chars"} & pretrain.identity().keys():
                yield (*at, setting), "this is for a task's texts, not for a corpus. Remove it."
        elif pretrain.domain_weights:
            yield (*at, "domain_weights"), "a task has no domains. Remove this."
        elif "test" in pretrain.splits and not recipe.tasks[str(pretrain.task)].test:
            yield (*at, "splits"), f"the task '{pretrain.task}' has no test file."
