"""A run's pages in a browser."""

import base64
import threading

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from sarto.launcher.monitor.dashboard.app import create_app
from sarto.launcher.workspace.runs import Workspace
from tests.bare_stages import bare_stage
from tests.stored_runs import StoredRun, cancel, seeds, start, sweep, trial

expect.set_options(timeout=60_000)


@pytest.fixture
def visit(page, tmp_path, tokens, set_queue):
    """Opens a path of the dashboard of the workspace in `tmp_path`."""
    app = create_app(Workspace(tmp_path), tokens, seconds=0.5)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def go(path):
        page.goto(f"http://127.0.0.1:{server.port}/?token={tokens.page}")
        page.goto(f"http://127.0.0.1:{server.port}{path}")

    yield go
    server.shutdown()


def test_a_sweeps_pages_tell_its_trials_apart_and_follow_a_cancel(page, visit, tmp_path):
    stage = sweep("rmse")
    stored = StoredRun(tmp_path, stage, last := bare_stage("report", "report", 1, {"search": stage}))
    start(job := stored.job(stage))
    stored.job(last)
    stored.ledger(stage, [trial(1, "finished", -0.9, -0.5), trial(2, "running", -0.8)])
    visit("/runs/stored")
    expect(page.locator("#sweep-1 thead")).to_contain_text("RMSE on dev")
    expect(page.locator("#sweep-1 tbody tr")).to_have_text(
        [
            "trial-1 best finished 2 0.500 encoder mbert, lr 3e-05",
            "trial-2 running 1 0.800 encoder xlmr, lr 3e-05",
        ]
    )
    chart = base64.b64decode(
        page.locator("#curves img").first.get_attribute("src").partition(",")[2]
    ).decode()
    assert [label in chart for label in ("mbert", "xlmr", "unfinished")] == [True] * 3

    page.get_by_role("link", name="trial-1", exact=True).click()
    expect(page.locator("#summary .state")).to_have_text("finished")
    expect(page.locator("#summary")).to_contain_text("RMSE 0.500 in 2 epochs; encoder mbert")

    page.go_back()
    cancel(job)
    expect(page.locator("#sweep-1 .state")).to_have_text(["finished", "interrupted"])
    expect(page.locator("#stages .state")).to_have_text(["stopped", "blocked"])
    expect(page.locator("#summary .warning")).to_contain_text("Run the same `sarto run`")


def test_a_failed_setup_names_its_error_and_like_seeds_unfold_on_request(page, visit, tmp_path):
    stored = StoredRun(tmp_path, *(stages := seeds(6)))
    (job := stored.job(*stages)).note_submission(over=True)
    (job.folder / "1_batch.out").write_text("no module <cuda>\nLine 2 of the site setup failed.\n")
    visit("/")
    expect(page.locator("#runs")).to_contain_text("Line 2 of the site setup failed: no module <cuda>")
    page.get_by_role("link", name="stored", exact=True).click()
    expect(page.locator("#stages tbody tr")).to_contain_text(["6 seeds (1-6); Line 2"])
    expect(page.locator("#stages tbody tr")).to_have_count(1)
    page.get_by_role("link", name="List all 6 stages").click()
    expect(page.locator("#stages tbody a")).to_have_text([stage.name for stage in stages])
