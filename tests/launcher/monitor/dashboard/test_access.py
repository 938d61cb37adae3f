import stat

import pytest

from sarto.configs.errors import InputError
from sarto.launcher.monitor.dashboard.access import lasting_token


def addresses(client):
    values = {"name": "live", "stage": "pretrain/base", "filename": "live.js"}
    routes = client.application.url_map
    return [
        routes.bind("localhost").build(rule.endpoint, {name: values[name] for name in rule.arguments})
        for rule in routes.iter_rules()
    ]


def test_every_address_needs_the_token(stranger, owner, training, tokens):
    (training.run.folder / "report.html").write_text("<p>report</p>")
    assert len(addresses(owner)) >= 8
    for address in addresses(owner):
        assert owner.get(address).status_code == 200, address
        for query in (
            {},
            {"token": ""},
            {"token": tokens.page[:-1]},
            {"token": "é"},
            {"token": tokens.metrics},
        ):
            refused = stranger.get(address, query_string=query)
            assert (refused.status_code, refused.mimetype) == (401, "text/plain"), address
            assert "Set-Cookie" not in refused.headers
    assert stranger.get("/runs/absent").status_code == 401


def test_the_lasting_token_opens_the_metrics_alone(stranger, tokens):
    def opened(token):
        headers = {"Authorization": f"Bearer {token}"}
        return [a for a in addresses(stranger) if stranger.get(a, headers=headers).status_code != 401]

    assert (opened(tokens.metrics), opened("x" * 32), opened("")) == (["/metrics"], [], [])


def test_the_token_moves_from_the_address_into_a_cookie_for_its_port(stranger, tokens):
    answers = [stranger.get(f"http://localhost:{port}/?token={tokens.page}") for port in (8001, 8002)]
    assert [(answer.status_code, answer.location) for answer in answers] == [(303, "/")] * 2
    cookies = [answer.headers["Set-Cookie"] for answer in answers]
    assert all("HttpOnly" in cookie and "SameSite=Lax" in cookie for cookie in cookies)
    assert cookies[0].split("=")[0] != cookies[1].split("=")[0]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 303) for host in ("localhost:9", "127.0.0.1:65000", "[::1]:80")),
        *((host, 400) for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:80")),
    ],
)
def test_only_loopback_names_are_answered(stranger, tokens, host, status):
    assert stranger.get(f"/?token={tokens.page}", headers={"Host": host}).status_code == status


def test_nothing_can_be_changed_and_no_other_file_read(owner, training):
    assert {owner.post(address).status_code for address in addresses(owner)} == {405}
    (training.workspace.path / "private.log").write_text("private")
    for address in (
        f"/runs/live/logs/search/swept?trial={training.workspace.path}/private",
        "/runs/live/logs/../../private.log",
        "/runs/_store/report",
        "/runs/../report",
    ):
        assert owner.get(address).status_code == 404, address


def test_pages_forbid_inline_and_foreign_code(owner):
    for address in ("/", "/runs/absent"):
        policy = owner.get(address).headers["Content-Security-Policy"]
        sources = {source for directive in policy.split("; ") for source in directive.split()[1:]}
        assert "default-src 'none'" in policy
        assert sources == {"'none'", "'self'", "data:"}


def test_the_lasting_token_lasts_and_is_private(tmp_path):
    path = tmp_path / "new" / "token"
    token = lasting_token(path)
    assert token == lasting_token(path) == path.read_text().strip() != lasting_token(tmp_path / "other")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("")
    with pytest.raises(InputError, match="holds no token"):
        lasting_token(path)
    path.write_text(token)
    path.chmod(0o640)
    with pytest.raises(InputError, match="open to other users"):
        lasting_token(path)
