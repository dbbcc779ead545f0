"""The port for deliveries. It serves nothing else, so a tunnel may be put in front of it."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.runs.webhooks import signing_secret, webhook_of

_LARGEST_BODY = 25 * 2**20  # GitHub's own cap.


@contextmanager
def listening(home: Home, port: int) -> Iterator[None]:
    async def deliver(request: Request) -> PlainTextResponse:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_BODY:
                return PlainTextResponse("The delivery is too large.", 413)
        name = request.path_params["name"]
        try:
            status, text = await run_in_threadpool(
                receive, home, name, request.headers, bytes(body)
            )
        except (PdppError, OSError):
            status, text = 503, "The delivery cannot be stored now."
        return PlainTextResponse(text, status)

    application = Starlette(routes=[Route("/webhooks/{name}", deliver, methods=["POST"])])
    config = uvicorn.Config(
        application,
        host="127.0.0.1",
        port=port,
        log_level="critical",
        server_header=False,
        limit_concurrency=16,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        thread.join(0.02)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def receive(home: Home, name: str, headers: Headers, body: bytes) -> tuple[int, str]:
    """The sender may be anyone, so no reply says anything about the home."""
    try:
        connection = load_connection(home, name)
        webhook = webhook_of(connection)
        secret = signing_secret(connection, webhook) if webhook else None
    except UsageError:
        webhook = None
    if webhook is None:
        return 404, "Not Found"
    if not secret:
        return 503, "The signature cannot be checked now."
    inbox = home.backend.inbox(name)
    if not webhook.is_signed(body, headers.get(webhook.signature_header, ""), secret):
        inbox.count_refusal()
        return 401, "The signature is wrong."
    delivery_id = headers.get(webhook.id_header or "") or hashlib.sha256(body).hexdigest()
    passed_on = {key.lower(): headers[key] for key in webhook.headers if key in headers}
    text = body.decode(errors="replace").replace(secret, "*" * len(secret))
    inbox.store(delivery_id, passed_on, text, system_clock())
    return 202, "Stored."
