"""A headless Chromium for pages that must load nothing from anywhere but their own origin."""

import shutil
from urllib.parse import urlsplit

import pytest

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    # Whatever the browser still wants for itself finds no address.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running, which other tests must not meet."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield chromium
        chromium.close()


class WatchedPage:
    """A page whose origin is that of the first address it opens. A file's origin is that file alone."""

    def __init__(self, browser):
        self.problems = []
        self._origin = None
        self.context = browser.new_context(viewport={"width": 1280, "height": 900}, service_workers="block")
        self.context.route("**/*", self._guard)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.problems.append(f"script error: {error}"))
        self.page.on("dialog", self._dismiss)
        self.page.on("console", self._note_refusal)

    def _guard(self, route):
        url = urlsplit(route.request.url)
        origin = (url.scheme, url.path if url.scheme == "file" else url.netloc)
        self._origin = self._origin or origin
        if origin == self._origin:
            route.continue_()
        else:
            self.problems.append(f"request to another origin: {route.request.url}")
            route.abort()

    def _dismiss(self, dialog):
        self.problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def _note_refusal(self, message):
        """What a page's own policy stops never becomes a request, but it was still attempted."""
        if "Content Security Policy" in message.text:
            self.problems.append(message.text)


@pytest.fixture
def page(browser):
    """The test fails if this page leaves its origin, breaks its own policy, throws or opens a dialog."""
    watched = WatchedPage(browser)
    yield watched.page
    watched.context.close()
    assert not watched.problems
