import pytest

from sarto.configs.errors import InputError
from sarto.configs.loading.load import dump_recipe, load_recipe
from sarto.configs.schema.script import fill

RECIPE = """
scripts:
  clean:
    command: [python, clean.py, "{raw}", --rate, 1.10, "{out}/train.csv"]
    inputs: {raw: raw$$.txt}
  probe:
    command: [python, probe.py, "{model}", "{lr}", "{depth}", "{seed}"]
    inputs: {model: {encoder: mine}}
    params: {lr: 3e-5, depth: 2}
    seeds: [1, 2]
    search: {metric: eval_loss, space: {lr: {loguniform: [1e-5, 1e-4]}}}
tasks:
  cleaned: {train: {script: clean, path: train.csv}}
encoders:
  mine: {base: {script: clean, path: model}, pretrain: {task: cleaned}}
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "raw$.txt").touch()
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return lambda *overrides: load_recipe(tmp_path / "recipe.yaml", overrides)


def test_words_keep_their_spelling_and_the_saved_recipe_loads_to_the_same(load, tmp_path):
    recipe = load()
    assert recipe.scripts["clean"].command[4] == "1.10"
    assert recipe.scripts["probe"].search.direction == "min"
    (tmp_path / "run").mkdir()
    (tmp_path / "run/saved.yaml").write_text(dump_recipe(recipe))
    assert load_recipe(tmp_path / "run/saved.yaml") == recipe
    assert recipe.scripts["clean"].folder == str(tmp_path)


def test_a_value_is_not_read_again_and_other_braces_are_left():
    values = {"a": "{b} $(x)", "b": True}
    assert (
        fill('--a={a} {b} ${a} {{a}} {"k": {"l": 1}}', values) == '--a={b} $(x) true ${a} {a} {"k": {"l": 1}}'
    )


@pytest.mark.parametrize(
    ("ends", "default", "kind"),
    [("1, 4", 2, int), ("1, 4", 2.5, float), ("0, 1", 1, float), ("1, 4.5", 2, float)],
)
def test_whole_ends_give_whole_numbers_unless_a_fraction_is_meant(load, ends, default, kind):
    at = "scripts.probe"
    script = load(f"{at}.search.space.depth={{uniform: [{ends}]}}", f"{at}.params.depth={default}").scripts[
        "probe"
    ]
    assert set(map(type, script.search.fitted(script.params).space["depth"].bounds)) == {kind}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("scripts.clean.command=python clean.py", "a list of words"),
        ("scripts.clean.command=[cp, {raw}]", 'Put it in quotes: "{raw}"'),
        ('scripts.clean.command=[cp, "{raws}"]', "unknown placeholder {raws}. Did you mean 'raw'?"),
        ("scripts.clean.params.seed=1", "List seeds under `seeds`"),
        ("scripts.clean.params.sizes=[1, 2]", "expected one number"),
        ("scripts.clean.inputs.raw=nowhere.txt", "nowhere.txt does not exist"),
        ("scripts.clean.inputs.raw={script: prob}", "no script 'prob'. Did you mean 'probe'?"),
        ("scripts.clean.inputs.raw={scirpt: probe}", "Did you mean 'script'?"),
        ("scripts.clean.inputs.raw={task: cleaned}", "a cycle: "),
        ("scripts.clean.inputs.raw={script: probe}", "scripts.probe -> encoders.mine"),
        ("scripts.clean.metrics=../scores.json", "outside the output folder"),
        ("scripts.probe.search.space.width={choice: [1, 2]}", "the command has no {width}"),
        ("scripts.probe.resources=pretrain", "a sweep's trial is one process"),
        ("tasks.cleaned.train={script: clean, file: a.csv}", "{script: NAME, path: PATH}"),
        ("tasks.cleaned.train={script: celan}", "no script 'celan'"),
        ("scripts.clean.seeds=[3, 4]", "`path: seed3/train.csv`"),
    ],
)
def test_a_fault_is_refused_with_its_cause(load, override, message):
    with pytest.raises(InputError) as refusal:
        load(override)
    assert message in str(refusal.value)
