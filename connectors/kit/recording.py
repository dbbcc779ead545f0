"""Writes a cassette. `pdpp_pipeline.runs.cassettes` reads it; `docs/kit-http.md` has the format."""

import base64
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urljoin, urlsplit

import httpx2

from .errors import Failure
from .origins import origin_of, target_of
from .wire import Json, encode

REPLAY_HEADER = "x-pdpp-replay"
START_PATH = "/.pdpp-cassette/start"

_VERSION = 1
_REMOVED = b"REMOVED"
_SHORTEST_SECRET = 8  # A shorter one would match by chance, and damage the replies.
_SECRET_HEADER = re.compile(r"cookie|authorization|token|secret|session|api-?key")
_SECRET_FIELD = re.compile(rb'("(?:\w+_)?(?:token|secret|password)"\s*:\s*")(?:[^"\\]|\\.)+')
_SECRET_PARAMETER = re.compile(r"([?&](?:\w+_)?(?:token|secret|password)=)[^&>]+")
# The body is stored decoded, and the replay frames it anew.
_FRAMING = {"connection", "content-encoding", "content-length", "keep-alive", "transfer-encoding"}


class Recorder:
    """The file is whole after every exchange, so a run that fails or is killed leaves it usable."""

    def __init__(self, path: Path, manifest: Json, base: str, secrets: list[str]) -> None:
        self._path, self._origin = path, origin_of(base)
        spellings = {
            spelling
            for secret in map(str.strip, secrets)
            if len(secret) >= _SHORTEST_SECRET
            for spelling in (secret.encode(), quote(secret, "").encode(), encode(secret)[1:-1])
        }
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._digest = hashlib.sha256()
        self._length = 0
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("wb")
            path.chmod(0o600)
        self._append(
            {
                "cassette": _VERSION,
                "connector": manifest["connector_key"],
                "connector_version": manifest["version"],
                "base_path": urlsplit(base).path,
            }
        )

    def start(self, positions: Json) -> None:
        self._append({"start": positions})

    def exchange(self, url: str, response: httpx2.Response) -> None:
        headers = [
            [name, self._text(self._portable(url, name, value))]
            for name, value in response.headers.multi_items()
            if name not in _FRAMING and not _SECRET_HEADER.search(name)
        ]
        content = _SECRET_FIELD.sub(rb"\1" + _REMOVED, self._scrubbed(response.content))
        try:
            body = {"body": content.decode()}
        except UnicodeDecodeError:
            body = {"body_base64": base64.b64encode(content).decode()}
        target = self._text(target_of(url))
        self._append({"get": target, "status": response.status_code, "headers": headers, **body})

    def fault(self, url: str, code: str) -> None:
        self._append({"get": self._text(target_of(url)), "fault": code})

    def close(self) -> None:
        with self._writing():
            self._file.close()

    def _portable(self, url: str, name: str, value: str) -> str:
        """Links to the API's own origin get a placeholder, which a replay fills with its own."""

        def rewritten(link: str) -> str:
            whole = urljoin(url, link)
            return "{origin}" + target_of(whole) if origin_of(whole) == self._origin else link

        if name == "link":
            return re.sub(r"<([^>]*)>", lambda link: f"<{rewritten(link[1])}>", value)
        return rewritten(value) if name == "location" else value

    def _text(self, text: str) -> str:
        text = _SECRET_PARAMETER.sub(rf"\1{_REMOVED.decode()}", text)
        return self._scrubbed(text.encode()).decode()

    def _scrubbed(self, content: bytes) -> bytes:
        for secret in self._secrets:
            content = content.replace(secret, _REMOVED)
        return content

    def _append(self, entry: Json) -> None:
        line = encode(entry) + b"\n"
        self._digest.update(line)
        with self._writing():
            self._file.seek(self._length)  # Over the last checksum.
            self._file.write(line + encode({"sha256": self._digest.hexdigest()}) + b"\n")
            self._file.flush()
        self._length += len(line)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Failure(
                "cassette_unwritable",
                f"{self._path} cannot be written ({error.strerror}). "
                "Make room for it, or sync without `--record`.",
            ) from None
