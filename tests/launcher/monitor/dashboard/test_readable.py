"""The pages of runs and of the queue, on a phone and in dark mode."""

from sarto.slurm.query.squeue import QueuedJob
from tests.launcher.monitor.dashboard.test_in_browser import server  # noqa: F401
from tests.readability import assert_readable

JOB = QueuedJob(
    *("1", None, 1, "name" * 30, "ada", "a", ("p",), "PENDING", "Priority", None, 900_000, 999_000, None),
    *(0, 3600, 1, 8, 2, 100, None, 0, None),
)


def test_every_page_can_be_read_and_stays_so_after_an_update(page, server, training, tokens, set_queue):  # noqa: F811
    set_queue([JOB])
    training.log("a-line-without-a-space" * 20)
    home = f"http://127.0.0.1:{server.port}"
    page.goto(f"{home}/?token={tokens.page}")
    paths = [link.get_attribute("href") for link in page.locator("nav a").all()]
    for path in (*paths, "/runs/absent", "/runs/live/logs/pretrain/base", "/runs/live"):
        page.goto(home + path)
        assert_readable(page)

    training.step(200, 1.25)
    cell = page.locator("#stages td", has_text="200/400 steps")
    assert cell.get_attribute("data-label") == "Details"
    assert_readable(page)
