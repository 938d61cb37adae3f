import pytest

from sarto.configs.schema.training import Training
from sarto.jobs.models.text_input import prepare, romanize


@pytest.mark.parametrize(
    "text",
    [
        "Città, naïve, Straße, cafe\u0301 ½ “quoted” \\u0c95",
        "👨\u200d👩\u200d👧 ❤\ufe0f 1\ufe0f\u20e3 ㊗\ufe0f 🈚 ℹ\ufe0f 🇮🇳 👍🏽",
        " two\tlines\n\u200b",
        "",
    ],
)
def test_romanising_leaves_latin_text_and_emoji_alone(text):
    assert romanize(text) == text
    assert romanize(f"мир{text} мир") == f"mir{text} mir"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ಕನ್ನಡ ೧೨", "kannadda 12"),
        ("അവന്\u200d super", "avan super"),
        ("அம்மா!", "ammaa!"),
        ("コーヒー", "koohii"),
    ],
)
def test_other_scripts_are_written_in_latin_letters(text, expected):
    assert romanize(text) == expected


def test_the_romanised_text_is_what_gets_trimmed():
    text = "ಕನ್ನಡ ಕನ್ನಡ ಕನ್ನಡ"
    assert prepare(text, Training()) == text
    assert prepare(text, Training(max_chars=12)) == "ಕನ್ನಡ ಕನ್ನಡ"
    assert prepare(text, Training(max_chars=12, romanize=True)) == "kannadda"
