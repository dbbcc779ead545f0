"""A connection's deliveries, on disk from before they are acknowledged until they have landed."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from pdpp_pipeline.durable import write_file
from pdpp_pipeline.home import Home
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
        write_file(self._path(delivery_id), json.dumps(document).encode())

    def waiting(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("*.delivery.json"), key=lambda path: path.stat().st_mtime_ns)

    def take(self) -> list[Json]:
        """As many as one run should carry. They stay until `remove`."""
        deliveries: list[Json] = []
        room = _BYTES_A_RUN
        for path in self.waiting():
            room -= path.stat().st_size
            if deliveries and room < 0:
                break
            deliveries.append(json.loads(path.read_bytes())["delivery"])
        return deliveries

    def remove(self, deliveries: Iterable[Json]) -> None:
        """They live on in the START beside their run's trace."""
        for delivery in deliveries:
            self._path(delivery["id"]).unlink(missing_ok=True)

    @property
    def refused(self) -> int:
        path = self.folder / "refused.json"
        return int(json.loads(path.read_bytes())["count"]) if path.exists() else 0

    def count_refusal(self) -> None:
        with FileLock(self.home.live / f"{self.connection}.webhooks.lock"):
            document = {"version": _VERSION, "count": self.refused + 1}
            write_file(self.folder / "refused.json", json.dumps(document).encode())

    def _path(self, delivery_id: str) -> Path:
        digest = hashlib.sha256(delivery_id.encode(errors="replace")).hexdigest()[:32]
        return self.folder / f"{digest}.delivery.json"
