"""In a browser, with a queue that is too long or too slow to make on the sandbox."""

import threading
import time

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from sarto.launcher.monitor.dashboard import cluster
from sarto.launcher.monitor.dashboard.app import create_app
from sarto.slurm.query.squeue import QueuedJob

expect.set_options(timeout=60_000)

JOB = QueuedJob(
    *("1", None, 1, "n", "ada", "a", ("p",), "PENDING", "Priority", None, 900_000, 999_000, None),
    *(0, 3600, 1, 8, 2, 100, None, 0, None),
)


@pytest.fixture
def home(page, training, tokens, set_queue):
    server = make_server("127.0.0.1", 0, create_app(training.workspace, tokens, seconds=0.2), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    page.goto(f"http://127.0.0.1:{server.port}/?token={tokens.page}")
    yield page.url
    server.shutdown()


def test_row_51_is_reached_and_a_wrong_filter_keeps_the_form(page, home, set_queue):
    name = "a-long-experiment-name-" * 4 + "lr{}-and-a-long-tail" + "-of-settings" * 6
    jobs = [JOB._replace(id=str(n), name=name.format(n), eligible=n) for n in range(1, 53)]
    set_queue([*jobs, JOB._replace(id="99", user="bo", reason="JobHeldUser")])
    page.goto(f"{home}queue?user=ada")
    expect(page.locator(".listing tbody tr")).to_have_count(50)
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".listing td:first-child")).to_have_text(["51", "52"])
    expect(page.locator("td.name")).to_contain_text(["lr51", "lr52"])

    page.get_by_label("User").fill("bo")
    page.get_by_label("State").fill("hold")
    page.keyboard.press("Enter")
    expect(page.locator(".failure")).to_contain_text("Did you mean 'HELD'?")
    expect(page.get_by_label("User")).to_have_value("bo")
    page.get_by_label("State").fill("held")
    page.keyboard.press("Enter")
    expect(page.locator(".listing td:first-child")).to_have_text(["99"])

    page.goto(f"{home}jobs?search=LONG")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".listing td:first-child")).to_have_text(["2", "1"])


def test_the_first_page_is_as_old_as_its_reading_of_the_cluster(page, home, monkeypatch):
    taken, snapshot = int(time.time()) - 600, cluster.take_snapshot(cluster.Filter())
    monkeypatch.setattr(cluster, "take_snapshot", lambda _: snapshot | {"at": taken})
    expect(page.locator("#read-at")).to_contain_text(time.strftime("%H:%M:%S", time.localtime(taken)))
    expect(page.locator("#stale")).to_contain_text("10m old")
    monkeypatch.setattr(cluster, "take_snapshot", lambda _: snapshot | {"at": int(time.time())})
    expect(page.locator("#stale")).to_be_empty()
