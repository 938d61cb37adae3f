"""The server, on loopback alone, and how to reach it."""

import errno
import getpass
import logging
import shlex
import socket

import waitress

from sarto.configs.errors import InputError
from sarto.launcher.monitor.dashboard.access import Tokens, lasting_token, metrics_token_file
from sarto.launcher.monitor.dashboard.app import create_app
from sarto.launcher.terminal import say
from sarto.launcher.workspace.runs import Workspace

LOOPBACK = "127.0.0.1"


def serve(workspace: Workspace, port: int) -> None:
    """Until Ctrl-C. Port 0 is any free one. There is no log of requests, which would hold the token."""
    token_file = metrics_token_file()
    tokens = Tokens(metrics=lasting_token(token_file))
    listener = _listen(port)
    port = listener.getsockname()[1]
    # It warns whenever a request has to wait for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = waitress.create_server(
        create_app(workspace, tokens),
        sockets=[listener],
        threads=8,
        max_request_body_size=1024,
        ident="sarto",
    )
    say(f"Showing {workspace.path} until Ctrl-C.")
    say(f"Prometheus can read http://{LOOPBACK}:{port}/metrics with the bearer token in {token_file}.")
    say("\nOn your own computer, start a tunnel to this one:")
    say(f"  ssh -N -L {port}:{LOOPBACK}:{port} {shlex.quote(_login())}", "bold")
    say("\nThen open this address. Keep it to yourself: it holds the token.")
    print(f"http://{LOOPBACK}:{port}/?token={tokens.page}", flush=True)
    server.run()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        why = "in use" if error.errno == errno.EADDRINUSE else "reserved for root"
        raise InputError(f"Port {port} is {why}. Choose another, or leave out --port.") from None


def _login() -> str:
    """This very node: a cluster's public name often leads to any of several."""
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # A container need not know its user's name.
        return socket.gethostname()
