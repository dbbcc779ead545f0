"""Serving the pages on loopback."""

import signal
import socket
import threading
import time
from collections.abc import Callable

import uvicorn

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.web_address import LOOPBACK, revoke_token, token_of
from pdpp_pipeline.web.app import make_app

_SECONDS_TO_STOP = 5


def serve(home: Home, port: int, on_listening: Callable[[int], None]) -> None:
    """Returns on Ctrl-C or SIGTERM. Port 0 finds a free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UsageError(f"Cannot use port {port}: {cause}. Choose another with --port.") from None
    with listener:
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            make_app(home, port, token_of(home, port)),
            access_log=False,  # It would hold the token.
            log_level="warning",
            lifespan="off",
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_STOP,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which would skip the cleanup.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        try:
            on_listening(port)
            server.run([listener])
        finally:
            revoke_token(home, port)
            _let_workers_end()


def _let_workers_end() -> None:
    """A thread that has used DuckDB aborts the process if it ends while Python does."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    for thread in threading.enumerate():
        if thread.name.startswith("AnyIO worker"):
            thread.join(max(deadline - time.monotonic(), 0))
