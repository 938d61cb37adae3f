from xml.etree import ElementTree

from sarto.jobs.reporting.charts import trials_chart
from sarto.jobs.reporting.drawing import GREEN, GREY
from tests.readability import svg_of


def texts(states, encoders=("mbert", "xlmr")):
    """Each text of a sweep's chart, as it is drawn for a phone. All trials have the same curve."""
    curve = [{"epoch": 1, "score": 0.5}, {"epoch": 2, "score": 0.6}]
    trials = [
        {"number": number, "state": state, "encoder": encoders[number % len(encoders)], "curve": curve}
        for number, state in enumerate(states, 101)
    ]
    svg = svg_of(trials_chart("sweep", {"winner": 101, "trials": trials}, 1, "Epoch", "F1").narrow_uri)
    return {text.text.strip(): text.attrib for text in ElementTree.fromstring(svg).iterfind(".//{*}text")}


def test_a_running_trial_has_its_own_colour_and_a_label_that_no_other_covers():
    found = texts(["finished", "running", "stopped"])
    assert {"best", "unfinished", "stopped early"} <= found.keys()
    assert not {"finished", "failed"} & found.keys()
    assert GREEN in found["102 mbert"]["style"]
    assert GREY in found["103 xlmr"]["style"]
    top, middle, bottom = sorted(float(found[name]["y"]) for name in ("101 xlmr", "102 mbert", "103 xlmr"))
    assert min(middle - top, bottom - middle) > 9


def test_of_many_trials_only_the_best_and_the_unfinished_are_labelled():
    found = texts(["finished"] * 15 + ["running"], ["mbert"])
    assert [text for text in found if text.isdigit() and int(text) > 100] == ["101", "116"]
