"""A server on loopback that stands in for a provider's API."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jsonschema_rs

from pdpp_pipeline.home.settings.connection import BUILT_IN

TOKEN = "invented-token-0123456789"


@dataclass
class Request:
    path: str
    query: dict
    headers: dict


@dataclass
class Response:
    body: object = None  # Bytes are sent as they are, and anything else as JSON.
    status: int = 200
    headers: dict = field(default_factory=dict)


class ApiServer(ThreadingHTTPServer):
    """Answers with `respond(request)`, unless `intercept(request)` gives a response first."""

    base_path = ""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = self.origin + self.base_path
        self.date = "Mon, 12 Jan 2026 10:00:00 GMT"
        self.requests = []
        self.answered = []
        self.intercept = lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def respond(self, request):
        return Response({"message": "Not Found"}, 404)

    def fail(self, ending, *responses, always=False):
        """Answer the next requests whose path has this ending with `responses`, in turn."""
        waiting = list(responses)

        def intercept(request):
            if waiting and request.path.endswith(ending):
                return waiting[0] if always else waiting.pop(0)
            return None

        self.intercept = intercept

    def heal(self):
        self.intercept = lambda request: None

    def asked(self, ending):
        return [request for request in self.requests if request.path.endswith(ending)]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        path = url.path.removeprefix(server.base_path)
        request = Request(path, dict(parse_qsl(url.query)), headers)
        server.requests.append(request)
        response = server.intercept(request)
        if response is None:
            response = server.respond(request)
            server.answered.append((request, response))
        body = response.body
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(response.status)
        usual = {"date": server.date, "content-length": str(len(content))}
        for name, value in (usual | response.headers).items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # The client has given up waiting.
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def samples(connector, name):
    return json.loads((BUILT_IN / connector / "fixtures/replies" / f"{name}.json").read_bytes())


def sample_response(exchange):
    body = exchange["body"]
    body = body.encode() if isinstance(body, str) else body
    return Response(body, exchange["status"], dict(exchange["headers"]))


class OpenApi:
    """Holds what a server was asked, and what it answered, against a provider's description."""

    def __init__(self, description):
        self._description = _without_nullable(description)
        self._validators = {}

    def check(self, server):
        answered = [pair for pair in server.answered if pair[1].status == 200]
        for request, response in answered:
            template = next(t for t in self._description["paths"] if _fits(t, request.path))
            operation = self._description["paths"][template]["get"]
            declared = {self._resolved(p)["name"] for p in operation.get("parameters", ())}
            assert request.query.keys() <= declared, request
            content = self._resolved(operation["responses"]["200"])["content"]
            media = request.headers["accept"].replace("github.", "github.v3.")  # An alias.
            media = media if media in content else "application/json"
            if (template, media) not in self._validators:
                schema = {**content[media]["schema"], "components": self._description["components"]}
                self._validators[template, media] = jsonschema_rs.Draft202012Validator(schema)
            self._validators[template, media].validate(response.body)
        return len(answered)

    def _resolved(self, node):
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self._description["components"][kind][name]


def _fits(template, path):
    wanted, given = template.split("/"), path.split("/")
    return len(wanted) == len(given) and all(
        part.startswith("{") or part == other for part, other in zip(wanted, given, strict=True)
    )


def _without_nullable(node):
    """OpenAPI 3.0's `nullable`, in JSON Schema's words."""
    if isinstance(node, list):
        return [_without_nullable(item) for item in node]
    if not isinstance(node, dict):
        return node
    plain = {
        str(key): _without_nullable(value)
        for key, value in node.items()
        if key not in ("nullable", "example", "examples")
    }
    return {"anyOf": [plain, {"type": "null"}]} if node.get("nullable") is True else plain
