"""The rules of docs/architecture.md that neither the linters nor the import contracts hold."""

import ast
import re
from collections import Counter
from functools import cache

import pytest

from sarto.jobs.encoders.families import FAMILIES
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.launcher.backends.backends import BACKENDS
from tests.user import ROOT

FOLDERS = ("configs", "corpus", "jobs", "launcher", "slurm")
SEAMS = {
    "jobs/stages": ("kind", set(KINDS)),
    "jobs/tasks": ("", set(TASK_KINDS)),
    "jobs/encoders": ("", {"stock", "packed", *FAMILIES}),
    "launcher/backends": ("backend", set(BACKENDS)),
}
ADAPTERS = {
    "deepspeed": "jobs/stages/pretrain/engine.py",
    "ray": "jobs/ray_cluster/node.py",
    "submitit": "slurm/submit/submission.py",
    "torch": "jobs/encoders/torch_private.py",
    "transformers": None,
}


@cache
def source():
    paths = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    return {str(path.relative_to(ROOT)): ast.parse(path.read_text()) for path in paths}


def branches(tree, subject, names):
    """Where something whose name has `subject` in it is tested against one of `names`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            tested, against = node, [node.left, *node.comparators]
        elif isinstance(node, ast.Match):
            tested, against = node.subject, [case.pattern for case in node.cases]
        else:
            continue
        literals = (part for side in against for part in _literals(side))
        if subject in ast.unparse(tested) and not names.isdisjoint(literals):
            yield ast.unparse(tested)


def _literals(node):
    if isinstance(node, ast.Constant):
        yield node.value
    elif isinstance(node, ast.Tuple | ast.List | ast.Set | ast.pattern):
        for child in ast.iter_child_nodes(node):
            yield from _literals(child)


def private_uses(tree, library):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            names = [ast.unparse(node)] if isinstance(node, ast.Attribute) else []
        yield from (name for name in names if re.match(rf"{library}(\.\w+)*\._(?!_)", name))


@pytest.mark.parametrize("seam", SEAMS)
def test_no_code_outside_a_seam_asks_which_implementation_it_has(seam):
    outside = {path: tree for path, tree in source().items() if not path.startswith(f"{seam}/")}
    assert [(path, test) for path, tree in outside.items() for test in branches(tree, *SEAMS[seam])] == []


@pytest.mark.parametrize("library", ADAPTERS)
def test_only_its_adapter_names_a_private_part_of_a_library(library):
    users = {path for path, tree in source().items() if any(private_uses(tree, library))}
    assert users == {ADAPTERS[library]} - {None}


def test_no_two_classes_share_a_name():
    nodes = (node for tree in source().values() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


@pytest.mark.parametrize(
    "code", ['stage.kind != "a"', 'kind in ("b", "a")', 'match s.kind:\n case "b" | "a": pass']
)
def test_each_form_of_a_branch_is_found(code):
    assert list(branches(ast.parse(code), "kind", {"a"}))


@pytest.mark.parametrize("code", ["from ray._private import x", "from ray.tune import _x", "ray.a._b()"])
def test_each_form_of_a_private_use_is_found(code):
    assert list(private_uses(ast.parse(code), "ray"))
