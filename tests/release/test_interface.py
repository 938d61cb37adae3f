"""Every command, flag, setting and `api` name of a release is still there. The release says which."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

from tests.release.comparison import assert_kept
from tests.release.releases import TODAY, UserOf, install
from tests.user import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def users(release, tmp_path):
    return UserOf(release, tmp_path), UserOf(TODAY, tmp_path)


def test_the_release_runs_its_own_code_and_today_runs_the_working_trees(release, users):
    then, now = (user.probe("modules") for user in users)
    installed = next(release.python.parents[1].glob("lib/*/site-packages")) / "sarto"
    assert then["files"]
    for file in map(Path, then["files"]):
        assert file.read_bytes() == (release.source / file.relative_to(installed)).read_bytes()
    assert str(ROOT) not in then["path"]
    assert not [entry for entry in then["path"] if "__editable__" in entry]
    assert {Path(file).resolve().is_relative_to(ROOT.resolve()) for file in now["files"]} == {True}


def test_a_release_that_git_lacks_is_a_failure(tmp_path):
    with pytest.raises(pytest.fail.Exception, match="git fetch --unshallow"):
        install("1" * 40, tmp_path)


def read_help(user, commands=("",)):
    """Each command's arguments and flags, as `--help` lists them."""
    found, below = {}, []
    for line, text in user.outputs([f"{command} --help" for command in commands]).items():
        command = line.removesuffix("--help").strip()
        below += [f"{command} {name}" for name, _ in entries(text, "Commands")]
        arguments = entries(text, "Arguments")
        found[f"sarto {command}"] = {
            "arguments": {
                # An argument may come to take several values, but never the other way.
                position: {**({"many": True} if "..." in head else {}), **accepts(head, rest)}
                for position, (head, rest) in enumerate(arguments)
            },
            "flags": {
                flag: {"takes a value": not head.split()[-1].startswith("-"), **accepts(head, rest)}
                for head, rest in entries(text, "Options")
                for flag in re.findall(r"(?<!\S)--?\w[\w-]*", head)
            },
            "required": [
                head if head.startswith("-") else position
                for position, (head, rest) in enumerate(arguments + entries(text, "Options"))
                if "required]" in rest
            ],
        }
    return found | (read_help(user, below) if below else {})


def entries(text, title):
    """The rows under a title, each as its first column and the rest."""
    section = re.search(rf"^{title}:\n((?: .*\n)+)", text, re.MULTILINE)
    rows = re.findall(r"^  (\S+(?: \S+)*)(.*(?:\n   .*)*)", section[1] if section else "", re.MULTILINE)
    return [(head, " ".join(rest.split())) for head, rest in rows]


def accepts(head, rest):
    choices = re.search(r"<(\w+(?:\|\w+)+)>", head)
    return {
        "choices": dict.fromkeys(choices[1].split("|") if choices else (), True),
        **dict(re.findall(r"(?:\[|; )(env var|default): ([^];]+)", rest)),
    }


def test_every_command_and_flag_is_there_with_its_default(users):
    then, now = map(read_help, users)
    # If the layout of --help changes, the reader must not quietly find nothing.
    assert then["sarto run"]["flags"]["--workspace"]["env var"] == "SARTO_WORKSPACE"
    assert "csv" in then["sarto predict"]["flags"]["--format"]["choices"]
    assert "--no-accounting" in then["sarto sandbox up"]["flags"]
    assert_kept(then, now)


def test_bad_input_exits_with_the_same_status(users):
    lines = ["run absent.yaml", "run demo no_such_key=1", "status absent", "logs absent", "report absent"]
    lines += ["cancel absent", "inspect absent.csv", "init absent", "gc", "queue --since never", "--absent"]
    then, now = ([result["status"] for result in user.probe("commands", *lines)] for user in users)
    assert all(then)
    assert dict(zip(lines, now, strict=True)) == dict(zip(lines, then, strict=True))


def read_schema(user, kind):
    """By its dotted key, each setting's default, types and choices. The names of classes are private."""
    [text] = user.outputs([f"schema {kind}"]).values()
    schema, settings = json.loads(text), defaultdict(lambda: {"accepts": {}, "required": set()})

    def visit(node, path):
        if "$ref" in node:
            visit(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for option in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())):
            visit(option, path)
        setting = settings[path]
        if "default" in node:
            setting["default"] = node["default"]
        choices = node.get("enum", [node["const"]] if "const" in node else [])
        types = [node["type"]] if isinstance(node.get("type"), str) else node.get("type", [])
        setting["accepts"] |= dict.fromkeys(map(repr, choices) if choices else types, True)
        setting["required"] |= set(node.get("required", ()))
        for key, inner in node.get("properties", {}).items():
            visit(inner, f"{path}.{key}")
        named = [node.get("additionalProperties"), *node.get("patternProperties", {}).values()]
        for inner in named:
            if isinstance(inner, dict):
                visit(inner, f"{path}.NAME")
        for inner in (node.get("items"), *node.get("prefixItems", ())):
            if isinstance(inner, dict):
                visit(inner, f"{path}[]")

    visit(schema, kind)
    return dict(settings)


@pytest.mark.parametrize(
    ("kind", "example"),
    [("recipe", "recipe.encoders.NAME.pretrain.lr"), ("site", "site.resources.NAME.nodes")],
)
def test_every_setting_is_there_with_its_default(users, kind, example):
    then, now = (read_schema(user, kind) for user in users)
    assert "default" in then[example]
    required = {key: setting.pop("required") for key, setting in then.items()}
    assert_kept(then, now)
    # A path may come to take a mapping too. Its keys bind no one who wrote a path.
    mappings = [key for key, setting in then.items() if "object" in setting["accepts"]]
    assert kind in mappings
    assert not {key: more for key in mappings if (more := now[key]["required"] - required[key])}


@pytest.mark.parametrize("kind", ["recipe", "site"])
def test_what_is_loaded_has_the_same_attributes(users, kind, tmp_path):
    """This also covers the defaults that a schema does not show, such as empty sections."""
    (tmp_path / "rows.csv").write_text("text,label\ngood,yes\nbad,no\n")
    search = {"space": {"lr": {"uniform": [0.1, 0.2]}}}
    adapted = {"base": "some/model", "vocab": {"corpus": "c", "new_terms": 1}, "pretrain": {"corpus": "c"}}
    recipe = {
        "corpora": {"c": {"domains": {"d": "rows.csv"}}},
        "tasks": {"t": {"train": "rows.csv"}},
        "encoders": {"e": adapted},
        "fill_mask": {"f": {"corpus": "c", "encoders": "e"}},
        "finetune": {"g": {"task": "t", "encoders": "e", "search": search}},
        "ensembles": {"v": {"members": "g"}},
    }
    site = {"resources": {"pretrain": {}, "corpus": {"time": "90m", "memory": "4G"}}}
    file = users[0].write({"recipe": recipe, "site": site}[kind], kind)
    keys = sorted({key.rpartition(".")[2] for key in read_schema(users[0], kind)})
    assert_kept(*(user.probe("attributes", f"load_{kind}", file, keys) for user in users))


def test_every_api_name_is_there_with_its_signature(users):
    then, now = (user.probe("api_names") for user in users)
    assert "wait" in then["run"]["parameters"]
    assert_kept(then, now)
