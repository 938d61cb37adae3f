"""What is in a script's key and in its copy."""

import os
import subprocess
import zipfile

import pytest

from sarto.configs.errors import InputError
from sarto.jobs.stages.script.code import archive
from sarto.launcher.submit.reasons import reasons_to_rerun

FILES = {
    "run.sh": '# Not other.py\npython "$HERE/tools/train.py" --config conf/base.json',
    "tools/train.py": '"""other.py"""\nimport json, near\nfrom pkg.models import net\nsettings("hydra")',
    "tools/near.py": "import subprocess\nsubprocess.run(['python', '-m', 'cli'])",
    "tools/hydra/model/small.yaml": "_target_: plugins.small.Model",
    "plugins/small.py": "",
    "plugins/large.py": "",
    "cli/__main__.py": "",
    "src/pkg/__init__.py": "",
    "src/pkg/models/net.py": "from ..layers import x",
    "src/pkg/layers.py": "",
    "src/pkg/json.py": "",
    "conf/base.json": "{}",
    "other.py": "import importlib\nimportlib.import_module(name)",
    "ignored/big.py": "",
    ".gitignore": "ignored/",
    "env/pyvenv.cfg": "",
    "env/lib/x.py": "",
    "data/rows.csv": "a\n",
}
MINE = {"command": ["sh", "run.sh", "{rows}", "{lr}"], "inputs": {"rows": "data"}, "params": {"lr": 0.1}}


def code_of(folder, **script):
    return folder.intend(mine=script).plan.stages[0].settings["code"]


def test_the_key_has_the_code_that_is_used_and_the_copy_all_source_files(folder):
    folder.write(FILES)
    unused = {"plugins/large.py", "src/pkg/json.py", "other.py"}
    left_out = {"ignored/big.py", ".gitignore", "env/pyvenv.cfg", "env/lib/x.py", "data/rows.csv"}
    assert code_of(folder, **MINE)["used"].keys() == FILES.keys() - unused - left_out
    names = zipfile.ZipFile(folder.submit(**MINE)().folders.archive).namelist()
    assert {os.path.relpath(f"/{name}", folder.path) for name in names} == {"recipe.yaml", *FILES} - left_out

    assert "plugins/large.py" in code_of(folder, command=["python", "other.py"])["used"]
    assert list(code_of(folder, **MINE, code=["data/*.csv", "recipe.yaml"])["used"]) == [
        "data/rows.csv",
        "run.sh",
    ]


@pytest.mark.parametrize(
    ("files", "settings", "reason"),
    [
        ({"other.py": "edited"}, {"signal": "USR1", "resources": "corpus"}, None),
        ({"src/pkg/layers.py": "x = 1"}, {}, "src/pkg/layers.py changed"),
        ({"data/rows.csv": "b\n"}, {}, "inputs.rows changed"),
        ({}, {"params": {"lr": 0.2}}, "params.lr changed"),
    ],
)
def test_an_edit_reruns_what_it_changes_and_the_dry_run_says_why(folder, files, settings, reason):
    folder.write(FILES)
    after = {"command": ["cat", "{it}"], "inputs": {"it": {"script": "mine"}}}
    first = folder.intend(mine=MINE, after=after)
    folder.workspace.save_run(first.recipe, first.plan.stages, first.plan.links)
    folder.write(files)
    second = folder.intend(mine=MINE | settings, after=after)
    assert (second.plan.stages[0].key != first.plan.stages[0].key) == bool(reason)
    expected = {"script/mine": reason, "script/after": "script/mine changed"} if reason else {}
    assert reasons_to_rerun(second, second.unfinished()) == expected


@pytest.mark.parametrize(("metric", "mode"), [("loss/val", "min"), ("dev_rmse", "min"), ("answer_f1", "max")])
def test_more_trials_extend_a_sweep_and_a_metrics_name_gives_its_direction(folder, metric, mode):
    def sweep(trials, high):
        search = {"metric": metric, "trials": trials, "space": {"x": {"uniform": [0, high]}}}
        intent = folder.intend(mine={"command": ["echo", "{x}"], "search": search})
        assert intent.recipe.scripts["mine"].search.direction == mode
        return intent.plan.stages[0]

    small, large, other = sweep(4, 1), sweep(5, 1), sweep(5, 0.5)
    assert small.family == large.family != other.family
    assert (small.size, large.size, small.key == large.key) == (4, 5, False)


def test_a_job_runs_the_code_as_submitted_among_the_users_other_files(folder):
    program = 'cat data/rows.csv ../beside.txt ignored/big.py > "$SARTO_OUT/read"; echo "$1" > model.pt'
    folder.write(FILES | {"run.sh": "committed", "../beside.txt": "b\n", "ignored/big.py": "c\n"})
    git = ["git", "-C", folder.path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"], ["rev-parse", "HEAD"]):
        commit = subprocess.run([*git, *words], check=True, capture_output=True, text=True).stdout.strip()
    folder.write({"run.sh": program + '; ln -s "$PWD/other.py" "$SARTO_OUT/linked"'})
    start = folder.submit(command=["sh", "run.sh", "{text}"], params={"text": "$(touch x); 'two words'"})
    folder.write({"run.sh": "exit 1"})

    (execution := start()).run(os.environ, lambda *_: None)
    execution.finish()
    written = {
        path.name: path.read_text() for path in execution.folders.output.iterdir() if not path.is_symlink()
    }
    assert written == {
        "read": "a\nb\nc\n",
        "model.pt": "$(touch x); 'two words'\n",
        "linked": FILES["other.py"],
    }
    assert not (folder.path / "model.pt").exists()
    assert (execution.folders.code.git_commit, execution.folders.code.git_dirty) == (commit, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["pyhton", "other.py"], "no program 'pyhton'"),
        (["python other.py"], "each word of the command by itself"),
        (["python", "-u", "ohter.py"], "Did you mean 'other.py'?"),
        (["./run.sh"], "chmod"),
        (["run.sh"], "write ./run.sh"),
        (["python", "other.py"], "The largest are generated.py (2 kB), "),
    ],
)
def test_a_missing_program_and_too_much_code_are_refused(folder, monkeypatch, command, message):
    folder.write(FILES | {"generated.py": "#" * 2000})
    monkeypatch.setattr(archive, "MOST_BYTES", 2000)
    with pytest.raises(InputError) as refusal:
        folder.intend(mine={"command": command})
    assert message in str(refusal.value)
