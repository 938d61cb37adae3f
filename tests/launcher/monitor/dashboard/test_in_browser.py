import threading

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from sarto.launcher.monitor.dashboard.app import create_app
from sarto.launcher.monitor.queue.answers import Note

expect.set_options(timeout=60_000)


@pytest.fixture
def server(training, tokens, set_queue):
    """Werkzeug's, which a thread can stop. The command's own server has its tests too."""
    running = make_server("127.0.0.1", 0, create_app(training.workspace, tokens, seconds=0.5), threaded=True)
    threading.Thread(target=running.serve_forever, daemon=True).start()
    yield running
    running.shutdown()


def test_a_visit_from_refusal_to_a_live_run_and_its_logs(page, server, training, tokens):
    home = f"http://127.0.0.1:{server.port}/"
    assert page.goto(home).status == 401
    assert "live" not in page.content()

    page.goto(f"{home}?token={tokens.page}")
    assert (page.url, page.evaluate("document.cookie")) == (home, "")
    expect(page.locator("#runs")).to_contain_text(f"vocab/wide failed: {training.odd_as_text}")
    page.get_by_role("link", name="live", exact=True).click()
    expect(page.locator("#stages")).to_contain_text("100/400 steps, loss 2.5, 5,200 tokens/s")
    expect(page.locator(".failure")).to_contain_text(training.odd_as_text)
    expect(page.locator("#sweep-1 tbody tr")).to_have_text(
        [
            "trial-1 best finished 2 62.50 encoder a, lr 3e-05",
            f"trial-2 failed 0 encoder b, lr 0.1{training.odd_as_text}",
        ]
    )
    curve = page.get_by_alt_text("base: masked-language-model loss")
    assert curve.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0

    before = curve.get_attribute("src")
    page.evaluate("window.neverReloaded = true")
    training.step(200, 1.25)
    (training.run.folder / "report.html").write_text("<title>the report</title>")
    expect(page.locator("#stages")).to_contain_text("200/400 steps, loss 1.25")
    expect(curve).not_to_have_attribute("src", before)
    assert page.evaluate("window.neverReloaded")
    page.get_by_role("link", name="Open the report").click()
    expect(page).to_have_title("the report")

    page.goto(f"{home}runs/live")
    page.get_by_role("link", name="trial-2", exact=True).click()
    expect(page.locator("#log pre")).to_have_text("the second trial speaks")

    page.goto(f"{home}runs/live/logs/pretrain/base")
    training.log("the other rank", rank=1)
    training.log("filler\n" * 150 + training.odd)
    expect(page.locator("#log pre")).to_contain_text(training.odd_as_text)
    assert page.locator("#log").evaluate("log => log.scrollTop") > 0
    page.get_by_role("link", name="1", exact=True).click()
    expect(page.locator("#log pre")).to_have_text("the other rank")


def test_typing_survives_an_update_and_a_lost_server_is_announced(page, server, tokens, set_queue):
    page.goto(f"http://127.0.0.1:{server.port}/?token={tokens.page}")
    page.get_by_role("link", name="Queue").click()
    page.get_by_label("User").fill("ad")
    set_queue(None, notes=[Note("jobs", "down", "No answer.")])
    expect(page.locator("#cluster")).to_contain_text("No answer.")
    page.keyboard.type("a")
    page.keyboard.press("Enter")
    page.wait_for_url("**/queue?user=ada&*")

    expect(page.get_by_role("alert")).to_be_hidden()
    server.shutdown()
    expect(page.get_by_role("alert")).to_contain_text("out of date")
