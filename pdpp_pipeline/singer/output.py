"""The adapter's side of the wire."""

import json
import time
from collections.abc import Callable
from typing import Any, BinaryIO

from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.protocol.times import format_instant

_HELD_BYTES = 2**20
_HELD_SECONDS = 1.0


class Output:
    def __init__(self, pipe: BinaryIO, connection: str) -> None:
        self.remedy = f"pdpp add {connection} --rediscover"  # Most gaps and notices end with it.
        self.records = 0
        self.before_flush: Callable[[], None] = lambda: None
        self._pipe, self._held = pipe, bytearray()
        self._now, self._flushed_at = format_instant(system_clock()), time.monotonic()

    def record(self, stream: str, key: Any, data: bytes, deleted: bool = False) -> None:
        """`data` is the tap's own text, so the trace has every digit that it sent."""
        head = {"type": "RECORD", "stream": stream, "key": key, "emitted_at": self._now}
        head |= {"op": "delete"} if deleted else {}
        self._held += b'%b, "data": %b}\n' % (json.dumps(head)[:-1].encode(), data)
        self.records += 1
        if len(self._held) > _HELD_BYTES:
            self.flush()

    def send(self, kind: str, **fields: Any) -> None:
        message = {"type": kind} | {k: v for k, v in fields.items() if v is not None}
        self._held += json.dumps(message).encode() + b"\n"

    def gap(self, stream: str | None, reason: str, ground: str, message: str, **more: Any) -> None:
        self.send(
            "SKIP_RESULT",
            stream=stream,
            reason=reason,
            ground=ground,
            message=message,
            recovery_hint="manual_action_required",
            **more,
        )

    def notice(self, message: str) -> None:
        """Shown to the owner. With a status, the run does not wait for them."""
        self.send("ASSISTANCE_STATUS", message=message, status="note")

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed_at > _HELD_SECONDS:
            self.flush()

    def flush(self) -> None:
        self.before_flush()
        self._pipe.write(self._held)
        self._pipe.flush()
        self._held.clear()
        self._now, self._flushed_at = format_instant(system_clock()), time.monotonic()
