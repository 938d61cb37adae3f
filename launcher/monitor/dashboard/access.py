"""Who may look. Every user of a login node can reach its loopback, so each request needs a token."""

import hmac
import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from flask import Response, abort, make_response, redirect, request, url_for

from sarto.configs.errors import InputError
from sarto.configs.loading.load import sites_folder

# Any port: a tunnel's near end need not have the server's.
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:(?P<port>[0-9]+))?", re.IGNORECASE)
_TOKEN = re.compile(rb"[\w.~+/=-]{32,}")


@dataclass(frozen=True)
class Tokens:
    metrics: str = field(repr=False)
    """Lasts, and opens `/metrics` alone."""
    page: str = field(repr=False, default_factory=lambda: secrets.token_urlsafe(24))
    """Opens everything, until the server stops."""


def metrics_token_file() -> Path:
    return sites_folder().parent / "metrics-token"


def lasting_token(path: Path) -> str:
    """Made on first use. The file is the bare token, as Prometheus's `credentials_file` takes it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_urlsafe(32) + "\n")
    facts = path.stat()
    if facts.st_uid != os.geteuid() or facts.st_mode & 0o077:
        raise InputError(f"{path} is open to other users. Delete it, and a new token will be made.")
    if not _TOKEN.fullmatch(token := path.read_bytes().strip()):
        raise InputError(f"{path} holds no token of 32 characters or more. Delete it, and one will be made.")
    return token.decode()


def admit(tokens: Tokens) -> Response | None:
    """Refuse the request, let it pass, or trade the token in its address for a cookie."""
    # A web site that points its own name at 127.0.0.1 still sends that name.
    if not (host := _LOOPBACK.fullmatch(request.headers.get("Host", ""))):
        abort(400, "The dashboard answers only to localhost. Reach it through an SSH tunnel.")
    # Cookies know no ports, and two dashboards must not overwrite each other's.
    cookie = f"sarto-{host['port']}"
    if _same(request.args.get("token"), tokens.page):
        response = make_response(redirect(url_for("overview"), 303))
        # Strict would withhold it after a click in a terminal that is itself a web page.
        response.set_cookie(cookie, tokens.page, httponly=True, samesite="Lax")
        return response
    if _same(request.cookies.get(cookie), tokens.page):
        return None
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    if request.path == "/metrics" and scheme.lower() == "bearer" and _same(bearer.strip(), tokens.metrics):
        return None
    abort(
        401, "This needs a token. Open the address that `sarto dashboard` printed: it is new at each start."
    )


def _same(offered: str | None, token: str) -> bool:
    return hmac.compare_digest((offered or "").encode(errors="replace"), token.encode())
