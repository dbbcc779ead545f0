"""Keeping a connector under test from every address but the harness's own."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings import declared
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.schemas import Json, types_of
from pdpp_pipeline.runs.loopback import is_loopback

_URL_NAME = re.compile(r"(^|_)(url|uri|endpoint|origin)$|[a-z]Url$", re.IGNORECASE)
_HOST_NAME = re.compile(r"(.*_)?(host|hostname|server)", re.IGNORECASE)
_NETWORK_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_LOOPBACK = "127.0.0.1"


class RefusingServer(ThreadingHTTPServer):
    """As a source it refuses every login, and as a proxy it forwards nothing."""

    def __init__(self) -> None:
        super().__init__((_LOOPBACK, 0), _Refusal)
        self.origin = f"http://{_LOOPBACK}:{self.server_port}"
        self.logins_refused = 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def proxy_variables(self) -> dict[str, str]:
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), self.origin)
        variables = proxies | {"no_proxy": f"{_LOOPBACK},localhost,::1"}
        return variables | {name.upper(): value for name, value in variables.items()}

    def addresses(self, manifest: Manifest) -> tuple[Json, dict[str, str]]:
        """A value for each option and variable that holds an address, in place of its default."""
        schemas = declared.properties(manifest.options_schema)
        variables: dict[str, Json] = {name: {} for name in declared.variable_names(manifest)}
        return self._diverted(schemas), {k: str(v) for k, v in self._diverted(variables).items()}

    def _diverted(self, schemas: dict[str, Json]) -> Json:
        values: Json = {}
        for name, schema in schemas.items():
            form, default = schema.get("format"), str(schema.get("default"))
            if "string" not in types_of(schema) or form == "path":
                continue
            host = _HOST_NAME.fullmatch(name)
            if form in ("uri", "url") or _NETWORK_URL.match(default) or _URL_NAME.search(name):
                values[name] = self.origin
            elif host or form in ("hostname", "ipv4"):
                values[name] = _LOOPBACK
                port = f"{(host and host[1]) or ''}port".lower()
                values |= {other: self.server_port for other in schemas if other.lower() == port}
        return values

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that speaks another protocol, or hangs up, is no news."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Refusal(BaseHTTPRequestHandler):
    server: RefusingServer
    timeout = 2  # A client that waits for a greeting is not kept waiting.

    def do_GET(self) -> None:
        is_direct = self.path.startswith("/")
        self.server.logins_refused += is_direct
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response_only(401 if is_direct else 403)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_CONNECT = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged: they would mix with a command's own output."""


def require_loopback(settings: Json, diverted: Json) -> None:
    """Refuse a given setting that leads off this machine. The error does not quote it."""
    for name, value in settings.items():
        for text in value if isinstance(value, list) else [value]:
            if not isinstance(text, str) or not text:
                continue
            is_url = bool(_NETWORK_URL.match(text))
            is_address = is_url or (name in diverted and not text.isdigit())
            if is_address and not is_loopback(text if is_url else f"//{text}"):
                raise UsageError(
                    f"{name} is an address that is not on loopback, and verify runs offline."
                    " Leave it out, or point it at a stand-in on 127.0.0.1."
                )
