import numpy as np
import pytest

from sarto.configs.errors import InputError
from sarto.configs.loading.load import dump_recipe, load_recipe
from sarto.configs.loading.variants import variants_of

RECIPE = """\
tasks:
  t: {train: a.csv}
encoders:
  tapt: {base: org/model, pretrain: {task: t}}
finetune:
  main: {task: t, encoders: tapt}
"""
LR = "encoders.tapt.pretrain.lr"


@pytest.fixture
def load(tmp_path, monkeypatch):
    (tmp_path / "recipes/model").mkdir(parents=True)
    for name in ("recipes/a.csv", "recipes/$b.csv", "c.csv"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)

    def load(vary, *overrides):
        (tmp_path / "recipes/r.yaml").write_text(f"{RECIPE}vary: {vary}\n")
        return load_recipe("recipes/r.yaml", overrides)

    return load


def dumps(recipes):
    return [recipe.model_dump() for recipe in recipes]


def test_each_combination_is_the_recipe_with_those_overrides(load):
    recipe = load(f"{{{LR}: [1e-4, 5e-4], finetune.main.seeds: [null, [1, 2]]}}")
    pairs = [(lr, seeds) for lr in ("1e-4", "5e-4") for seeds in ("1", "[1,2]")]
    assert dumps(variants_of(recipe)) == dumps(
        load("", f"{LR}={lr}", f"finetune.main.seeds={seeds}") for lr, seeds in pairs
    )


def test_paths_bases_and_whole_sections_vary_and_the_saved_recipe_gives_the_same_variants(load, tmp_path):
    recipe = load(
        "{tasks.t.train: [a.csv, $$b.csv], encoders.tapt.base: [org/other, model], "
        "finetune.extra: [null, {task: t, model: linear}]}"
    )
    first, *_, last = variants = variants_of(recipe)
    assert (first.tasks["t"].train, last.tasks["t"].train) == (
        str(tmp_path / "recipes/a.csv"),
        str(tmp_path / "recipes/$b.csv"),
    )
    assert (first.encoders["tapt"].base, last.encoders["tapt"].base) == (
        "org/other",
        str(tmp_path / "recipes/model"),
    )
    assert (list(first.finetune), list(last.finetune)) == (["main"], ["main", "extra"])
    (tmp_path / "saved.yaml").write_text(dump_recipe(recipe))
    assert dumps(variants_of(load_recipe("saved.yaml"))) == dumps(variants)


def test_a_key_of_a_hub_data_set_varies(load):
    sources = ("tasks.t.train={dataset: lab/reviews}", "corpora.c.domains.d={dataset: lab/wiki}")
    keys = ("tasks.t.train.config", "corpora.c.domains.d.revision")
    recipe = load(f"{{{keys[0]}: [it, en], {keys[1]}: [v1, v2]}}", *sources)
    alone = load("", *sources, f"{keys[0]}=en", f"{keys[1]}=v1")
    assert variants_of(recipe)[2].model_dump() == alone.model_dump()
    with pytest.raises(InputError, match="Vary the section that holds it"):
        load(f"{{{keys[0]}: [it, en], tasks.t.train.split: [a, b]}}", sources[0])


def test_the_command_line_adds_replaces_removes_and_pins_a_varied_key(load, tmp_path):
    vary = f"{{{LR}: [1e-4, 5e-4]}}"
    added = load(vary, "vary.tasks.t.dev=[null, c.csv]").vary
    assert added == {LR: (1e-4, 5e-4), "tasks.t.dev": (None, str(tmp_path / "c.csv"))}
    assert load(vary, f"vary.{LR}=[1,2,3]").vary == {LR: (1, 2, 3)}
    assert load(vary, f"vary.{LR}=null").vary == {}
    pinned = load(vary, f"{LR}=3e-4")
    assert (pinned.vary, pinned.encoders["tapt"].pretrain.lr) == ({}, 3e-4)


@pytest.mark.parametrize(
    ("vary", "override", "said"),
    [
        (
            f"{{{LR}: [1e-4, -1]}}",
            None,
            r"line 7: encoders.tapt.pretrain.lr: .*greater than 0.*\n.*variant 2",
        ),
        ("{finetune.main.lrr: [1, 2]}", None, "line 7: finetune.main.lrr: unknown key. Did you mean 'lr'"),
        ("{tasks.t.train: [a.csv, d.csv]}", None, "line 7: tasks.t.train: .*d.csv does not exist"),
        (f"{{{LR}: [1e-4, 0.0001]}}", None, r"lr\[1\]: this value is listed twice"),
        (f"{{{LR}: []}}", None, "give a list"),
        ("", f"vary.{LR}=1e-4,5e-4", "override .*in brackets"),
        ("{finetune: {main: {lr: [1, 2]}}}", None, "whole key with dots"),
        ("[1, 2]", None, "expected keys and their values"),
        ("{name: [a, b]}", None, "this cannot vary"),
        ("{site.qos: [a, b]}", None, "this cannot vary"),
        (f"{{encoders.tapt.pretrain: [null], {LR}: [1]}}", None, "lies inside encoders.tapt.pretrain"),
        ("{encoders.tapt.pretrain: [null, {task: t}]}", f"{LR}=1", "Override vary.encoders.tapt.pretrain"),
        (f"{{{LR}: {list(range(1, 21))}, finetune.main.lr: {list(range(1, 21))}}}", None, "400 combinations"),
        ("", f"{LR}=[1e-4,5e-4]", rf"not a list.*`vary: {{{LR}: \[0.0001, 0.0005\]}}`"),
        ("", "finetune.main.epochs=[2,3]", r"`vary: {finetune.main.epochs: \[2, 3\]}`"),
    ],
)
def test_a_fault_is_named_with_its_place(load, vary, override, said):
    with pytest.raises(InputError, match=said):
        load(vary, *filter(None, [override]))


def test_a_dictionary_loads_as_a_file_in_the_current_folder_would(load, tmp_path, monkeypatch):
    from_file = load("{finetune.main.lr: [0.5, 0.25]}", "finetune.main.seeds=[0,1]")
    monkeypatch.chdir(tmp_path / "recipes")
    values = {
        "tasks": {"t": {"train": (tmp_path / "recipes/a.csv").relative_to(tmp_path / "recipes")}},
        "encoders": {"tapt": {"base": "org/model", "pretrain": {"task": "t"}}},
        "finetune": {"main": {"task": "t", "encoders": ("tapt",), "seeds": range(2), "epochs": np.int64(3)}},
        "vary": {"finetune.main.lr": np.array([0.5, 0.25])},
    }
    assert load_recipe(values, ["name=r"]).model_dump() == from_file.model_dump()
    assert values.keys() == {"tasks", "encoders", "finetune", "vary"}
    with pytest.raises(InputError, match=r"the dictionary: tasks\.t\.train: a set cannot be a setting"):
        load_recipe({"tasks": {"t": {"train": {"a.csv"}}}})
    with pytest.raises(InputError, match=r"the dictionary: task: unknown key\. Did you mean 'tasks'"):
        load_recipe({"task": {}})
    values["tasks"]["t"] = values
    with pytest.raises(InputError, match="more than 32 levels"):
        load_recipe(values)
