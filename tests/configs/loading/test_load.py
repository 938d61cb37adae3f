import codecs

import jsonschema
import pytest

from sarto.configs.errors import InputError
from sarto.configs.loading.document import read_document
from sarto.configs.loading.load import dump_recipe, load_recipe, load_site, presets
from sarto.configs.schema.reference import json_schema
from sarto.configs.schema.values import PRESETS

RECIPE = """\
tasks:
  no: {train: train.csv}
encoders:
  small: {base: org/model}
  adapted:
    base: small
    pretrain: {task: no, lr: 5e-5}
finetune:
  main: {task: no, encoders: [adapted], seeds: [1, 2]}
ensembles:
  final: {members: main}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The recipe is in a folder of its own, which is not the current one."""
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/train.csv").touch()
    monkeypatch.chdir(tmp_path)

    def load(*overrides, text=RECIPE):
        (tmp_path / "recipes/my recipe.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_recipe("recipes/my recipe.yaml", overrides)

    return load


@pytest.mark.parametrize(
    "saved",
    [RECIPE.encode(), codecs.BOM_UTF8 + RECIPE.replace("\n", "\r\n").encode(), RECIPE.encode("utf-16")],
)
def test_values_are_read_as_people_mean_them(load, saved):
    recipe = load(text=saved)
    assert (recipe.name, recipe.finetune["main"].task) == ("my-recipe", "no")
    assert recipe.encoders["adapted"].pretrain.lr == 0.00005
    assert recipe.ensembles["final"].members == ("main",)


def test_paths_are_relative_to_the_file_and_in_an_override_to_the_current_folder(load, tmp_path, monkeypatch):
    for name in ("train.csv", "dev #1: $x.csv"):
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DATA", str(tmp_path))
    task = load("tasks.no.dev=train.csv", "tasks.no.test=~/dev #1: $$x.csv").tasks["no"]
    assert (task.train, task.dev) == (str(tmp_path / "recipes/train.csv"), str(tmp_path / "train.csv"))
    assert task.test == str(tmp_path / "dev #1: $x.csv")
    assert load("tasks.no.train=${DATA}/train.csv").tasks["no"].train == str(tmp_path / "train.csv")


def test_a_base_is_another_encoder_else_a_folder_else_a_hub_name(load, tmp_path):
    assert load().encoders["small"].base == "org/model"
    for name in ("org/model", "small"):
        (tmp_path / "recipes" / name).mkdir(parents=True)
    assert [encoder.base for encoder in load().encoders.values()] == [
        str(tmp_path / "recipes/org/model"),
        "small",
    ]


def test_an_override_replaces_a_whole_mapping_and_null_removes(load):
    recipe = load(
        "encoders.adapted.pretrain={task: no, epochs: 2}", "ensembles.final=null", "tasks.no.dev=null"
    )
    assert (recipe.encoders["adapted"].pretrain.epochs, recipe.ensembles) == (2, {})
    assert load("finetune.main.seeds=null").finetune["main"].seeds == (1,)


def test_an_override_changes_only_one_user_of_an_anchor(load):
    text = RECIPE.replace("main: {", "main: &main {").replace("ensembles:", "  other: *main\nensembles:")
    groups = load("finetune.other.epochs=9", text=text).finetune
    assert (groups["main"].epochs, groups["other"].epochs) == (3, 9)


def test_a_resolved_recipe_loads_to_the_same_from_anywhere(load, tmp_path):
    (tmp_path / "$cost.csv").touch()
    recipe = load("tasks.no.dev=$$cost.csv", "encoders.small.revision=1e5", "name=007")
    assert recipe.encoders["small"].revision == "1e5"
    assert load(text=dump_recipe(recipe)) == recipe


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("lr:", "lrr:", "line 7: encoders.adapted.pretrain.lrr: unknown key. Did you mean 'lr'?"),
        ("finetune:", "finetunes:", "line 8: finetunes: unknown key. Did you mean 'finetune'?"),
        ("5e-5", "fast", "line 7: encoders.adapted.pretrain.lr: should be a valid number"),
        ("[1, 2]", "[1, x]", "line 9: finetune.main.seeds[1]: should be a valid integer"),
        ("[1, 2]", "[1, 1]", "line 9: finetune.main.seeds: 1 is listed twice"),
        (
            "main}",
            "main, method: voet}",
            "line 11: ensembles.final.method: 'voet' is not a valid choice. Did you mean 'vote'?",
        ),
        (
            "[adapted]",
            "[adaptd]",
            "line 9: finetune.main.encoders: there is no encoder 'adaptd'. Did you mean 'adapted'?",
        ),
        ("train.csv", "trian.csv", "trian.csv does not exist. Did you mean 'train.csv'?"),
        ("train.csv", "$NOT_SET/a.csv", "line 2: tasks.no.train: the variable NOT_SET"),
        ("train.csv", "2024", "line 2: tasks.no.train: this path reads as a number. Write ./2024"),
        ("{train: train.csv}", "{}", "line 2: tasks.no.train: this setting is required"),
        ("org/model", "adapted", "line 6: encoders.adapted.base: a cycle: adapted -> small -> adapted"),
        ("org/model", "./gone", "line 4: encoders.small.base: "),
        ("  adapted:", "  small:", "line 5: the key 'small' is repeated from line 4"),
        ("  main:", '  "$(reboot)":', "line 9: finetune.$(reboot): '$(reboot)' cannot be a name"),
        ("[1, 2]}", "[1, 2}", "line 9: not valid YAML"),
        ("[1, 2]", "&loop [*loop]", "Does an alias refer to itself?"),
        ("[1, 2]", "[" * 5000 + "]" * 5000, "levels deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_refused_with_its_place(load, old, new, expected):
    with pytest.raises(InputError) as refusal:
        load(text=RECIPE.replace(old, new))
    assert expected in str(refusal.value)
    assert str(refusal.value).startswith("recipes/my recipe.yaml")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("finetune.main.epoch=2", "unknown key. Did you mean 'epochs'?"),
        ("finetune.main.epochs=0", "should be greater than 0, not 0"),
        ("ensembles.finale=null", "there is no 'finale' to remove. Did you mean 'final'?"),
        ("finetune.main.seeds.0=3", "finetune.main.seeds has no keys"),
        ("epochs", "write it as key=value"),
        ("name=two\nlines", "cannot be a name"),
    ],
)
def test_a_bad_override_is_named(load, override, expected):
    with pytest.raises(InputError) as refusal:
        load(override)
    assert str(refusal.value).startswith(f"override {override!r}")
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("24:00:00", 86400),
        ("1-00:00:00", 86400),
        ("2-12", 216000),
        ("90", 5400),
        ("5:30", 330),
        ("1h30m", 5400),
    ],
)
def test_times_are_read_as_slurm_reads_them(written, seconds):
    assert load_site("local", [f"site.resources.corpus.time={written}"]).resources["corpus"].time == seconds


@pytest.mark.parametrize("written", ["64G", "64GB", "64 GiB", "65536M", "0.0625T"])
def test_memory_has_a_unit(written):
    assert load_site("local", [f"site.resources.corpus.memory={written}"]).resources["corpus"].memory == 65536


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("resources.corpus.memory=64", "Give its unit"),
        ("resources.corpus={memory: 1G, memory_per_cpu: 1G}", "exclude each other"),
        ("resources.pretraining.nodes=2", "Did you mean 'pretrain'?"),
        ("partition=a\n#SBATCH --x", "line break"),
        ("sbatch.output=x", "Sarto sets --output itself"),
        ("env={'A;B': x}", "should match pattern"),
    ],
)
def test_a_bad_site_is_refused(override, expected):
    with pytest.raises(InputError) as refusal:
        load_site("local", [f"site.{override}"])
    assert expected in str(refusal.value)


def test_a_stage_overrides_its_class_which_overrides_the_site():
    site = load_site(
        "local",
        [
            "site.account=lab",
            "site.sbatch={exclusive: true, nice: 5}",
            "site.resources.finetune={partition: gpu, memory: 8G, nodes: 2}",
            "site.resources.finetune/big={account: other, memory_per_gpu: 4G, sbatch: {exclusive: false}}",
        ],
    )
    big, small = (
        site.resources_for("finetune", f"finetune/{group}/bert-seed1") for group in ("big", "small")
    )
    assert (small.account, small.memory, small.sbatch["exclusive"]) == ("lab", 8192, True)
    assert (big.account, big.partition, big.nodes, big.memory, big.memory_per_gpu) == (
        "other",
        "gpu",
        2,
        None,
        4096,
    )
    assert site.resources_for("finetune", "search/big") == big
    assert big.sbatch == {"exclusive": False, "nice": "5"}


def test_on_a_login_node_local_has_to_be_asked_for(tmp_path, monkeypatch):
    for name in ("SARTO_SITE", "SLURMD_NODENAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert load_site().backend == "local"
    (tmp_path / "sbatch").touch(mode=0o755)
    with pytest.raises(InputError, match="login node"):
        load_site()
    (tmp_path / "sarto/sites").mkdir(parents=True)
    (tmp_path / "sarto/sites/default.yaml").write_text("partition: mine")
    assert load_site().partition == "mine"
    monkeypatch.setenv("SARTO_SITE", "local")
    assert (load_site().backend, load_site("default").backend) == ("local", "slurm")


@pytest.mark.parametrize("preset", presets())
def test_the_json_schema_takes_each_preset_and_not_a_misspelling(preset):
    values = read_document(presets()[preset], PRESETS, preset).values
    jsonschema.validate(values, json_schema("recipe"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(values | {"finetunes": {}}, json_schema("recipe"))
