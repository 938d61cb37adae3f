import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from sarto.configs.errors import InputError
from sarto.configs.loading.load import dump_recipe, load_recipe
from sarto.configs.schema.deepspeed import OTHER_RESULT, SAME_RESULT

# As people have it from transformers' Trainer.
TEMPLATE = {
    "fp16": {"enabled": "auto", "loss_scale": 0, "loss_scale_window": 1000, "hysteresis": 2},
    "bf16": {"enabled": "auto"},
    "optimizer": {"type": "AdamW", "params": {"lr": "auto", "betas": [0.9, 0.999], "eps": 1e-8}},
    "zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu", "pin_memory": True}},
    "gradient_accumulation_steps": "auto",
    "gradient_clipping": 1,
    "train_batch_size": 32,
    "steps_per_print": 2000,
}


@pytest.fixture
def load(tmp_path):
    def load(encoders=None, used=("long",), **pretrain):
        (tmp_path / "text.txt").touch()
        recipe = {
            "corpora": {"text": {"domains": {"all": "text.txt"}}},
            "encoders": {"long": {"base": "some/model", "pretrain": {"corpus": "text"} | pretrain}},
            "fill_mask": {"words": {"corpus": "text", "encoders": list(used)}},
        }
        recipe["encoders"] |= encoders or {}
        (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
        return load_recipe(tmp_path / "recipe.yaml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_deepspeed_file_is_its_content_and_is_no_longer_needed_once_loaded(load, tmp_path, encoding):
    (tmp_path / "zero.json").write_text(json.dumps(TEMPLATE, indent="\t"), encoding)
    recipe = load(deepspeed="zero.json")
    assert recipe == load(deepspeed=TEMPLATE)
    assert recipe.encoders["long"].pretrain.zero_stage == 2
    (tmp_path / "zero.json").unlink()
    (tmp_path / "again.yaml").write_text(dump_recipe(recipe))
    assert load_recipe(tmp_path / "again.yaml").model_dump() == recipe.model_dump()


def test_only_what_changes_the_result_is_in_the_key(load):
    def identity(**pretrain):
        return load(**pretrain).encoders["long"].pretrain.identity("corpus")

    assert identity(deepspeed=TEMPLATE, keep_steps=[1]) == identity() == {}
    assert identity(deepspeed={"communication_data_type": "bf16"}) != {}
    assert identity(deepspeed={"bf16": {"enabled": True}}) == identity(precision="bf16")


@pytest.mark.parametrize(
    ("pretrain", "message"),
    [
        (
            {"deepspeed": {"train_batch_size": 8}},
            "`train_batch_size` is 8, but the recipe's `batch_size` is 32",
        ),
        ({"deepspeed": {"optimizer": {"params": {"lr": 0.1}}}}, "`optimizer.params.lr` is 0.1"),
        ({"deepspeed": {"optimizer": {"type": "Lamb"}}}, '`optimizer.type` is "Lamb"'),
        ({"deepspeed": {"scheduler": {"type": "WarmupLR"}}}, "`scheduler.type`.*`schedule` is linear"),
        ({"deepspeed": {"gradient_accumulation_steps": 4}}, "`gradient_accumulation_steps` is 4"),
        ({"deepspeed": {"fp16": {"enabled": True}}, "precision": "fp32"}, "`fp16.enabled` is true"),
        ({"deepspeed": TEMPLATE, "zero_stage": 0}, "`zero_optimization.stage` is 2"),
        ({"deepspeed": {"zero_optimisation": {"stage": 2}}}, "Did you mean 'zero_optimization.stage'"),
        ({"deepspeed": {"zero_optimization": {"offload_param": {"device": "cpu"}}}}, "needs ZeRO stage 3"),
        (
            {"deepspeed": {"zero_optimization": {"offload_param": {"device": "CPU"}}}},
            '"CPU", which is not one',
        ),
        ({"deepspeed": {"zero_optimization": {"stage": "2"}}}, r'"2", which is not one of \[0, 1'),
        ({"deepspeed": "absent.json"}, "absent.json: No such file"),
        ({"deepspeed": "text.txt"}, "text.txt is not valid JSON.* line 1"),
        ({"max_steps": 5, "keep_steps": [2, 6]}, "`keep_steps` has 6, but the run has 5 steps"),
        ({"max_steps": 10, "schedule": "wsd", "warmup_steps": 10}, "only 9 are available"),
        ({"warmup_steps": 1, "warmup_ratio": 0.1}, "either `warmup_ratio` or `warmup_steps`"),
        ({"decay_ratio": 0.2}, "is for `schedule: wsd`"),
        ({"keep_steps": 2, "used": ["long@3"]}, "step 3 of 'long' is not kept. Add it to encoders.long"),
        ({"encoders": {"more": {"base": "long@3"}}}, "encoders.more.base: step 3 of 'long' is not kept"),
        ({"keep_steps": 2, "used": ["lung@2"]}, "Did you mean 'long@2'"),
        ({"encoders": {"a": {"base": "a@1", "pretrain": {"corpus": "text", "keep_steps": 1}}}}, "a cycle"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(load, pretrain, message):
    with pytest.raises(InputError, match=message):
        load(**pretrain)


def test_the_keys_that_are_passed_on_are_deepspeeds_own():
    """Read from its source, as importing it takes seconds."""
    runtime = Path(find_spec("deepspeed").origin).parent / "runtime"
    files = (
        "constants.py",
        "zero/config.py",
        "zero/offload_config.py",
        "swap_tensor/constants.py",
        "../comm/config.py",
    )
    words = set(re.findall(r"\w+", " ".join((runtime / name).read_text() for name in files)))
    assert {part for key in (*SAME_RESULT, *OTHER_RESULT) for part in key.split(".")} <= words
