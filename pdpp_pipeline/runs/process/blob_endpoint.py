"""Where a connector uploads binary content."""

import time
from collections.abc import Iterator
from pathlib import Path

from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.process.server import HttpError, LoopbackServer, Request
from pdpp_pipeline.store.blobs import BlobStore


class BlobEndpoint(LoopbackServer):
    def __init__(self, store: BlobStore) -> None:
        super().__init__(
            {("POST", "/v1/blobs"): self._upload, ("GET", "/v1/blobs"): self._download}
        )
        self._store = store
        self.active_at = 0.0  # A long upload is not silence.

    @property
    def env(self) -> dict[str, str]:
        return {"PDPP_RS_URL": self.url, "PDPP_OWNER_TOKEN": self.token}

    def _upload(self, request: Request) -> Json:
        def body() -> Iterator[bytes]:
            for block in request.body:
                self.active_at = time.monotonic()
                yield block

        query = request.query
        sha256, size = self._store.put(body(), query.get("stream"), query.get("record_key"))
        return {
            "object": "blob",
            "blob_id": f"blob_sha256_{sha256}",
            "sha256": sha256,
            "size_bytes": size,
            "mime_type": query.get("mime_type")
            or request.content_type
            or "application/octet-stream",
        }

    def _download(self, request: Request) -> Path:
        if (path := self._store.find(request.rest)) is None:
            raise HttpError(404, "this connection has stored no such blob")
        return path
