"""A connection's deliveries, on disk from before they are acknowledged until they have landed."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.versions import refuse_newer
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.times import format_instant

_VERSION = 1
_BYTES_A_RUN = 32 * 2**20


@dataclass(frozen=True)
class Inbox:
    home: Home
    connection: str

    @property
    def folder(self) -> Path:
        """Within the working folder, so that it goes when the connection is forgotten."""
        return self.home.work(self.connection) / ".webhooks"

    def store(self, delivery_id: str, headers: dict[str, str], body: str, now: datetime) -> None:
        """A repeat that still waits replaces itself. One that has landed does no harm again."""
        delivery = {"id": delivery_id, "received_at": format_instant(now), "headers": headers}
        document = {"version": _VERSION, "delivery": {**delivery, "body": body}}
        self.keep(delivery_id, json.dumps(document).encode())

    def keep(self, delivery_id: str, document: bytes) -> None:
        write_file(self._path(delivery_id), document)

    def waiting(self) -> list[int]:
        """A number for each, which grows with the time of its arrival. Oldest first."""
        return [path.stat().st_mtime_ns for path in self._files()]

    def documents(self) -> Iterator[bytes]:
        """Oldest first."""
        return (path.read_bytes() for path in self._files())

    def take(self) -> list[Json]:
        """As many as one run should carry. They stay until `remove`."""
        deliveries: list[Json] = []
        room = _BYTES_A_RUN
        for document in self.documents():
            room -= len(document)
            if deliveries and room < 0:
                break
            deliveries.append(self._parsed(document)["delivery"])
        return deliveries

    def remove(self, landed: Iterable[Json]) -> None:
        """They live on in the START beside their run's trace."""
        for delivery in landed:
            self._path(delivery["id"]).unlink(missing_ok=True)

    @property
    def refused(self) -> int:
        path = self.folder / "refused.json"
        return int(self._parsed(path.read_bytes())["count"]) if path.exists() else 0

    def count_refusal(self) -> None:
        with FileLock(self.home.live / f"{self.connection}.webhooks.lock"):
            document = {"version": _VERSION, "count": self.refused + 1}
            write_file(self.folder / "refused.json", json.dumps(document).encode())

    def _parsed(self, content: bytes) -> Json:
        document: Json = json.loads(content)
        refuse_newer(document["version"], _VERSION, f"The webhook inbox of {self.connection}")
        return document

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("*.delivery.json"), key=lambda path: path.stat().st_mtime_ns)

    def _path(self, delivery_id: str) -> Path:
        return self.folder / f"{digest_of(delivery_id)}.delivery.json"


def digest_of(delivery_id: str) -> str:
    return hashlib.sha256(delivery_id.encode(errors="replace")).hexdigest()[:32]
