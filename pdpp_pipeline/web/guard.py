"""Who may see the pages: the owner's browser, on this machine, with the token.

A browser with no token is a guest. It gets a summary for a link that Dagster holds, and may send
the form of a prompt that it was shown before the server restarted.
"""

import hmac
from urllib.parse import urlencode

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.web_address import LOOPBACK, ROOT, SIGNATURE, signature_of, ticket_of

GUEST_ROOT = "/guest"  # Outside ROOT, so only the guard can route a request there.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self';"
        " img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, a form's Origin would be "null".
    "X-Content-Type-Options": "nosniff",
}


class Guard(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, home: Home, port: int, token: str) -> None:
        super().__init__(app)
        self._port, self._token, self._cookie = port, token, f"pdpp_sandbox_{port}"
        self._home, self._used_tickets = home, set[str]()
        self._hosts = {f"{LOOPBACK}:{port}", f"localhost:{port}"}

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._intercept(request) or await call_next(request)
        for name, value in _HEADERS.items():
            response.headers.append(name, value)  # A response's own policy only adds to ours.
        return response

    def _intercept(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self._hosts:
            return PlainTextResponse(f"This page answers only as {LOOPBACK}:{self._port}.", 403)
        only_reads = request.method in ("GET", "HEAD")
        if origin != f"http://{host}" and not (only_reads and origin is None):
            return PlainTextResponse("This page takes no request from another page.", 403)
        if not request.url.path.startswith(f"{ROOT}/"):
            return RedirectResponse(f"{ROOT}/", 303)
        given = request.query_params.get("token")
        if only_reads and (self._is_token(given) or self._takes_ticket(given)):
            return self._exchange_for_cookie(request)
        if self._is_token(request.cookies.get(self._cookie)):
            return None
        if self._admits_guest(request, only_reads):
            request.scope["path"] = GUEST_ROOT + request.scope["path"]
            return None
        return PlainTextResponse(
            "This page shows your own data, so it needs its token. Open the address that"
            " `pdpp up` printed, then follow this link again.\n"
            f"`pdpp sandbox --port {self._port} --address` prints that address too.",
            401,
        )

    def _admits_guest(self, request: Request, only_reads: bool) -> bool:
        path = request.scope["path"]
        if not only_reads:
            return bool(path.endswith("/answer"))
        signature = request.query_params.get(SIGNATURE)
        return path == f"{ROOT}/style.css" or _equal(signature, signature_of(self._home, path))

    def _is_token(self, text: str | None) -> bool:
        return _equal(text, self._token)

    def _takes_ticket(self, text: str | None) -> bool:
        nonce = (text or "").partition(".")[0]
        if nonce in self._used_tickets or not _equal(text, ticket_of(self._token, nonce)):
            return False
        self._used_tickets.add(nonce)
        return True

    def _exchange_for_cookie(self, request: Request) -> Response:
        """So the token leaves the address bar, and is in no link that gets copied."""
        query = urlencode([pair for pair in request.query_params.items() if pair[0] != "token"])
        response = RedirectResponse(request.url.path + (f"?{query}" if query else ""), 303)
        response.set_cookie(self._cookie, self._token, path=ROOT, httponly=True, samesite="lax")
        return response


def _equal(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), expected.encode())
