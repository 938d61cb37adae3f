import pytest

from sarto.jobs.reporting.table import number
from sarto.jobs.runtime.final_metrics import describe_metrics
from sarto.launcher.terminal import say


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("at https://ann:p@s/s@example.org:80/a.", "at https://ann:***@example.org:80/a."),
        ("'postgresql://ann:123@db/x' failed", "'postgresql://ann:***@db/x' failed"),
        ("mysql://db/x?user=ann&password=pw&a=1", "mysql://db/x?user=ann&password=***&a=1"),
        ("http://example.org:5000/ann@lab, or ssh://ann@host:22", None),
    ],
)
def test_a_message_shows_no_password_of_a_url(message, said, capsys):
    say(message)
    assert capsys.readouterr().err == f"{said or message}\n"


def test_only_a_very_large_or_small_number_has_an_exponent():
    means, sds = {"a": 12345.6, "b": 3.2e15, "c": 2e-5}, {"a": 141.4, "b": None, "c": 99.7}
    assert describe_metrics(means, sds) == "a 12346 ±141, b 3.2e+15, c 2e-05 ±100"
    assert number(-141.4, ".2g").text == "-141"
