import shutil

import pytest

from sarto.configs.loading.load import load_recipe
from sarto.launcher.terminal import one_line
from tests.browser_fixtures import WatchedPage
from tests.readability import assert_readable

pytestmark = pytest.mark.slow


@pytest.fixture
def report(page, reported, tmp_path):
    """Opened by itself, as by someone who was sent the file."""
    page.goto(shutil.copyfile(reported.folder / "report.html", tmp_path / "sent.html").as_uri())
    return page


def test_it_has_every_section_and_its_charts_load(report):
    assert report.locator("h2").all_inner_texts() == [
        *("Summary", "Task topics", "Task acts", "Corpus", "New terms", "Pretraining", "Fill-mask", "Sweeps"),
        *("Compute", "To repeat it"),
    ]
    widths = report.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 7
    assert all(widths)
    report.get_by_role("link", name="Compute").click()
    assert report.locator(":target h2").inner_text() == "Compute"


def test_its_figures_are_those_of_results_json(report, results):
    score = results["tasks"]["topics"]["models"][1]["scores"]["dev"]["weighted_f1"]
    cells = (
        report.locator("[id='scores.topics.dev'] tr", has_text="main/tiny").locator("td").all_inner_texts()
    )
    assert cells[:3] == ["main/tiny *", "2", f"{100 * score['mean']:.2f} ±{100 * score['sd']:.2f}"]
    assert "10 of the 120 dev rows" in report.locator("#section-2 .warning").first.inner_text()


def test_it_leads_with_the_adapted_encoder_against_its_base(report, results):
    base, adapted = (
        model["scores"]["test"]["weighted_f1"] for model in results["tasks"]["topics"]["models"][1:3]
    )
    difference = f"{100 * (adapted['mean'] - base['mean']):+.2f}"
    ends = " to ".join(f"{100 * end:+.2f}" for end in adapted["versus_base"]["interval"])
    first = report.locator("section p").first.inner_text()
    assert first.startswith("On topics, adapted is ")
    assert f"{100 * base['mean']:.2f} for main/tiny. The difference is {difference} (95% CI {ends})." in first
    row = report.locator("[id='adaptation.topics.test'] tbody tr").first.locator("td").all_inner_texts()
    assert row[:4] == ["main/adapted", "main/tiny", difference, ends]


def test_it_warns_that_most_models_peaked_at_their_last_epoch(report, results):
    epochs = [
        seed["best_epoch"] for model in results["tasks"]["topics"]["models"][1:3] for seed in model["runs"]
    ]
    warning = report.locator("#section-1 .warning").first.inner_text()
    assert (
        f"On topics, most models peaked at their last epoch: {epochs.count(2)} of 4 in the group main"
        in warning
    )


def test_labels_stay_text(report, odd_labels):
    shown = report.locator("[id='f1.topics.dev'] td:first-child").all_inner_texts()
    assert shown == [one_line(label) for label in sorted(odd_labels)]
    assert report.locator("script, table img").count() == 0


def test_a_confusion_matrix_opens_on_a_click(report):
    fold = report.locator("details:not([open])", has_text="confusion").first
    matrix = report.locator(f"[id='{fold.locator('figure').last.get_attribute('id')}']")
    assert not matrix.is_visible()
    fold.locator("summary").click()
    assert matrix.is_visible()
    assert matrix.locator("td.heat").count() == 25


def test_the_recipe_on_the_page_repeats_the_run(report, recipe, tmp_path):
    (tmp_path / "copied.yaml").write_text(report.locator("pre").text_content())
    assert load_recipe(tmp_path / "copied.yaml") == recipe


def test_it_can_be_read_on_a_phone_and_in_dark_mode(report):
    assert_readable(report)


@pytest.mark.parametrize(
    "fault",
    [
        ".cards tbody tr { flex-wrap: nowrap !important; } td { min-width: 9rem !important; }",
        ".chart img { width: 200px !important; }",
        ".chart img { filter: none !important; }",
        ".note { color: #59636e !important; }",
    ],
)
def test_the_check_of_readability_notices_a_fault(report, fault):
    report.add_style_tag(content=fault)
    with pytest.raises(AssertionError, match="390 px, dark"):
        assert_readable(report)


def test_every_table_is_also_a_file_in_three_formats(report, reported):
    names = report.evaluate("[...document.querySelectorAll('figure.table')].map(figure => figure.id)")
    assert len(names) == len(set(names))
    files = {f"{name}.{suffix}" for name in names for suffix in ("md", "csv", "tex")}
    assert {file.name for file in (reported.folder / "tables").iterdir()} == {
        *files,
        "scored-words.adapted.csv",
    }


def test_an_unfinished_run_says_so_first(page, half_reported):
    page.goto((half_reported.folder / "report.html").as_uri())
    assert (
        "Missing: finetune/main/tiny-seed3, ensemble/final." in page.locator("section p").first.inner_text()
    )
    assert "final (vote) [unfinished]" in page.locator("[id='scores.topics.dev']").inner_text()


def test_the_watch_on_a_page_notices_a_request_for_another_file(browser, tmp_path):
    (tmp_path / "other.css").write_text("")
    (tmp_path / "page.html").write_text('<link rel="stylesheet" href="other.css">')
    watched = WatchedPage(browser)
    watched.page.goto((tmp_path / "page.html").as_uri())
    watched.context.close()
    assert watched.problems == [f"request to another origin: {(tmp_path / 'other.css').as_uri()}"]
