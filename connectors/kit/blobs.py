"""The runtime's blob endpoint."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from .errors import Failure
from .text import well_formed
from .wire import Json

_BLOCK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 300


class Blobs:
    def __init__(self, url: str | None, token: str | None) -> None:
        self._url, self._token = url, token

    def upload(
        self,
        content: bytes | IO[bytes],
        *,
        stream: str,
        record_key: str,
        mime_type: str = "application/octet-stream",
    ) -> Json:
        """Store bytes or an open file, and return the `blob_ref` for a record."""
        query = {"stream": stream, "record_key": well_formed(record_key), "mime_type": mime_type}
        with self._request("POST", f"/v1/blobs?{urlencode(query)}", content) as reply:
            stored = msgspec.json.decode(reply.read())
        return {name: stored[name] for name in ("blob_id", "mime_type", "size_bytes", "sha256")}

    def download(self, blob: Json, target: Path) -> None:
        """Write the content of a `blob_ref` to `target`, and check it against its hash."""
        import hashlib

        digest = hashlib.sha256()
        path = f"/v1/blobs/{quote(blob['blob_id'], safe=':')}"
        with target.open("wb") as out, self._request("GET", path, None) as reply:
            while block := reply.read(_BLOCK_BYTES):
                digest.update(block)
                out.write(block)
        if digest.hexdigest() != blob["sha256"]:
            raise Failure(
                "blob_damaged",
                f"Blob {blob['blob_id']} does not match its hash. Restore it from a backup.",
            )

    @contextmanager
    def _request(
        self, method: str, path: str, body: bytes | IO[bytes] | None
    ) -> Iterator[IO[bytes]]:
        import http.client  # Slow to import, and most runs store no blob.

        if not self._url or not self._token:
            raise Failure(
                "blobs_unavailable",
                "This runtime offers no blob endpoint (PDPP_RS_URL and PDPP_OWNER_TOKEN). "
                "Run the connector with `pdpp sync`, or turn off the options that keep files.",
            )
        url = urlsplit(self._url)
        connect = (
            http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        )
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/octet-stream",
        }
        try:
            with closing(
                connect(url.netloc, timeout=_TIMEOUT_SECONDS, blocksize=_BLOCK_BYTES)
            ) as connection:
                connection.request(method, url.path.rstrip("/") + path, body, headers)
                reply = connection.getresponse()
                if reply.status == 404 and method == "GET":
                    raise Failure(
                        "blob_missing",
                        f"The blob store no longer has {path}. Restore it from a backup, "
                        "or put the original file back.",
                    )
                if reply.status >= 300:
                    raise _transfer_failed(f"HTTP {reply.status}")
                yield reply
        except (OSError, http.client.HTTPException) as error:
            raise _transfer_failed(str(error)) from error


def _transfer_failed(cause: str) -> Failure:
    return Failure(
        "blob_transfer_failed",
        f"A transfer to or from the blob store failed ({cause}). Check its disk, then sync again.",
        "retry_by_runtime",
    )
