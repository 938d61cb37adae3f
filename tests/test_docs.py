"""The manual's examples work, and its links lead somewhere."""

import json
import re
import shlex
import sys
from itertools import takewhile

import pytest
import typer.main

from sarto.configs.loading.document import read_document
from sarto.configs.loading.validation import validate
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.reference import reference
from sarto.configs.schema.site import Site
from sarto.jobs.store.store import Store
from sarto.launcher.cli import app
from sarto.launcher.submit.code_snapshot import CodeSnapshot
from tests.user import QUICK, ROOT, User

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(language):
    found = [
        (page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)) for page in PAGES
    ]
    return [
        pytest.param(text, id=f"{page.stem}-{n}") for page, texts in found for n, text in enumerate(texts)
    ]


def test_the_settings_page_is_what_make_docs_writes():
    assert (ROOT / "docs/settings.md").read_text() == reference()


def test_fault_tables_stand_on_one_page():
    heading = re.compile(r"^\| (Fault|Failure|Event) \|", re.M)
    assert [page.name for page in PAGES if heading.search(page.read_text())] == ["faults.md"]


@pytest.mark.parametrize("example", [e for e in examples("yaml") if "scrape_configs" not in e.values[0]])
def test_each_yaml_example_but_that_for_prometheus_is_a_recipe_or_a_site(example, tmp_path):
    (tmp_path / "example.yaml").write_text(example)
    document = read_document(tmp_path / "example.yaml", tmp_path, "the example")
    schema = Recipe if document.values.keys() & Recipe.model_fields.keys() else Site
    assert validate(document, schema).model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_have_the_flags_shown_and_links_lead_somewhere(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"^(?:sudo )?sarto (\w.*)$", text, re.M):
        words, command = shlex.split(line, comments=True), typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        if command.name != "exec":
            flags = {
                flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)
            }
            own = takewhile(lambda word: word not in ("|", "--"), words)
            assert {word.partition("=")[0] for word in own if re.match(r"--?[a-z]", word)} <= flags, line
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor


@pytest.mark.slow
def test_the_python_example_runs(tmp_path):
    [example] = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/api.md").read_text(), re.M | re.S)
    assert "'label': 'roads'" in User(tmp_path).shell(sys.executable, "-c", example).stdout


@pytest.mark.slow
def test_the_stage_and_the_task_kind_of_the_architecture_page_run_once_they_are_listed(tmp_path):
    code = CodeSnapshot(Store(tmp_path / "copy"))
    code.take()
    page = (ROOT / "docs/architecture.md").read_text()
    for path, text in re.findall(r"^```python\n# (\S+)\n(.*?)^```", page, re.M | re.S):
        (code.folder / "sarto" / path).write_text(text)
    for path, old, new in [
        ("jobs/stages/kinds.py", '"report"', '"sizes", "report"'),
        ("configs/task_kinds.py", '"ner"]', '"ner", "caseless"]'),
    ]:
        file = code.folder / "sarto" / path
        file.write_text(file.read_text().replace(old, new))
    user = User(tmp_path)
    user.env["PYTHONPATH"] = str(code.folder)
    (tmp_path / "rows.csv").write_text("text,label\n" + "good,Yes\nfine,YES\nbad,no\npoor,No\n" * 10)
    task = {"kind": "caseless", "train": "rows.csv", "dev": "rows.csv"}
    user.sarto("run", user.write({**QUICK, "tasks": {"requests": task}}))

    assert json.loads((user.run().folder / "sizes/requests/sizes.json").read_text())["rows"] == 40
    assert user.stage("sizes/requests")["state"] == "done"
    lines = user.sarto("predict", user.run().folder / "ensembles/final", "rows.csv").stdout.splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["yes", "yes", "no", "no"] * 10


@pytest.mark.slow
def test_the_script_of_the_how_to_resumes_from_its_checkpoint_after_a_kill(tmp_path):
    [script] = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/scripts.md").read_text(), re.M | re.S)
    step = "# Your training step."
    mishap = """
    print("at step", state["step"], flush=True)
    if state["step"] == 55 and not (mark := checkpoint.with_name("killed")).exists():
        mark.touch()
        os.kill(os.getpid(), 9)"""
    (tmp_path / "train.py").write_text(script.replace(step, mishap))
    user = User(tmp_path)
    user.sarto("submit", "--", "python", "train.py")

    steps = re.findall(r"^at step (\d+)$", user.sarto("logs", "train").stdout, re.M)
    assert list(map(int, steps)) == [*range(1, 56), *range(51, 101)]
    model = json.loads((tmp_path / "runs/train/scripts/train/model.json").read_text())
    assert model == {"step": 100, "loss": pytest.approx(0.99**100)}
    assert user.stage("script/train", "train")["metrics"]["loss"] == pytest.approx(model["loss"])
