"""A tap has one state for all its streams, and we keep a cursor for each.

Each cursor holds the whole state. A run starts from the oldest among its streams, and from
nothing when one has none: that may fetch records again, and never passes over one.
"""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec

from pdpp_pipeline.protocol.schemas import Json


class Cursor(msgspec.Struct):
    version: Literal[1]
    serial: int
    index_token: str  # Names the run, to the record of known keys.
    primary_key: list[str]
    state: Any


class Cursors:
    def __init__(self, stored: Json | None) -> None:
        self.token = uuid.uuid4().hex
        self.stored: dict[str, Cursor] = {}
        for stream, cursor in (stored or {}).items():
            with suppress(msgspec.ValidationError):  # Not ours, so the stream starts again.
                self.stored[stream] = msgspec.convert(cursor, Cursor)

    def state_for(self, keys: Mapping[str, list[str]]) -> Any:
        """`keys` has the primary key of each stream that the run collects."""
        found = [c for s, c in self.stored.items() if c.primary_key == keys.get(s)]
        if not found or len(found) < len(keys):
            return None
        return min(found, key=lambda cursor: cursor.serial).state

    def next(self, primary_key: list[str], state: Any) -> Json:
        serial = max((cursor.serial for cursor in self.stored.values()), default=0) + 1
        return msgspec.structs.asdict(Cursor(1, serial, self.token, primary_key, state))
