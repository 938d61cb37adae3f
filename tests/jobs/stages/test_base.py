import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.conftest import SMALL_MODEL
from tests.user import User

pytestmark = pytest.mark.slow

RECIPE = {"encoders": {"small": {"base": SMALL_MODEL}}}


def test_a_model_is_pinned_to_a_commit_and_needs_the_hub_only_once(tmp_path, small_model):
    user = User(tmp_path)
    user.sarto("run", user.write(RECIPE))
    stored = user.workspace / "recipe/encoders/small"
    assert json.loads((stored / "manifest.json").read_text())["origin"]["revision"] == small_model.name
    assert (stored / "model.safetensors").read_bytes() == (small_model / "model.safetensors").read_bytes()
    user.env |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    saved = user.workspace / "recipe/recipe.yaml"
    assert f"revision: {small_model.name}" in saved.read_text()
    user.sarto("run", str(saved))
    assert not (user.workspace / "recipe/history").exists()
    user.sarto("run", "recipe.yaml", "name=offline")
    assert (user.workspace / "offline/encoders/small").resolve() == stored.resolve()


def test_a_download_draws_no_bar_into_a_log(tmp_path):
    user = User(tmp_path)
    log = user.sarto("run", user.write(RECIPE), "site.model_cache=cache").stderr
    assert list(tmp_path.glob("cache/*/snapshots/*/model.safetensors"))
    assert "%|" not in log


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (401, "GatedRepo", "Accept its terms"),
        (404, "RepoNotFound", "neither a folder nor a model"),
        (None, "", "--local-dir"),
    ],
)
def test_a_model_that_cannot_be_had_gets_advice(tmp_path, status, code, advice):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

    user = User(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        user.env |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_OFFLINE": str(int(not status)),
        }
        refusal = user.sarto("run", user.write(RECIPE), "site.model_cache=cache", status=2).stderr
        hub.shutdown()
    assert "encoders.small.base" in refusal
    assert advice in refusal
