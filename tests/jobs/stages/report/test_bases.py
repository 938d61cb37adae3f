import pytest

from sarto.configs.schema.recipe import Recipe
from sarto.jobs.stages.report.bases import base_of

PRETRAIN = {"corpus": "c", "max_steps": 9, "keep_steps": [3]}
RECIPE = Recipe.model_validate(
    {
        "encoders": {
            "xlmr": {"base": "hub/xlmr"},
            "alias": {"base": "xlmr"},
            "other": {"base": "hub/other"},
            "slim": {"base": "xlmr", "trim": {"task": "t"}},
            "long": {"base": "slim", "pretrain": PRETRAIN},
            "direct": {"base": "hub/xlmr", "pretrain": PRETRAIN},
            "own": {"base": {"script": "mine"}},
        },
        "scripts": {"mine": {"command": ["train", "{base}"], "inputs": {"base": {"encoder": "other"}}}},
    }
)


def row(name, model="transformer", **settings):
    group, encoder = name.removesuffix(" (average)").split("/")
    return {"name": name, "group": group, "encoder": encoder, "model": model, "settings": settings}


@pytest.mark.parametrize(
    ("name", "others", "expected"),
    [
        ("a/long", [row("a/xlmr"), row("a/slim"), row("a/other")], "a/slim"),
        ("a/long", [row("b/xlmr"), row("a/other")], "b/xlmr"),
        ("a/long", [row("b/slim"), row("a/slim")], "a/slim"),
        ("a/long", [row("b/slim", lr=1), row("c/xlmr")], "c/xlmr"),
        ("a/long@3", [row("a/long"), row("a/slim")], "a/slim"),
        ("a/slim", [row("a/alias")], "a/alias"),
        ("a/direct", [row("a/slim"), row("a/xlmr")], "a/xlmr"),
        ("a/own", [row("a/xlmr"), row("a/other")], "a/other"),
        ("a/slim (average)", [row("a/xlmr"), row("a/xlmr (average)")], "a/xlmr (average)"),
        ("a/slim", [row("b/xlmr", "fusion"), row("a/long")], None),
    ],
)
def test_the_base_is_the_nearest_ancestor_that_was_trained_alike(name, others, expected):
    assert base_of(row(name), [row(name), *others], RECIPE)["model"] == expected


def test_other_settings_are_named_and_an_encoder_that_was_not_adapted_has_no_base():
    rows = [row("a/slim", lr=1, epochs=2), row("b/xlmr", epochs=2, romanize=True), row("a/alias", "fusion")]
    assert base_of(rows[0], rows, RECIPE)["other_settings"] == ["lr", "romanize"]
    assert [base_of(one, rows, RECIPE) for one in rows[1:]] == [None, None]
