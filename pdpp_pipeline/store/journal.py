"""The owner's own actions on a connection. With the traces, they determine all that is stored."""

import hashlib
import os
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.versions import decode_versioned


class Action(msgspec.Struct, omit_defaults=True, kw_only=True):
    version: int
    action: Literal["thaw", "reset", "rewind", "forget", "decide"]
    at: datetime
    after_sequence: int  # The last run before it.
    year: int | None = None
    stream: str | None = None
    cursors: dict[str, tuple[str, int]] = {}  # Of a rewind: each stream's run and offset.
    key_digest: str | None = None  # A forgotten key is itself not kept.
    # Of a decision about the joined tables. What it is about is kept as digests, too.
    join: str | None = None
    verb: str | None = None
    subjects: tuple[str, ...] = ()
    value: str | None = None


JOURNAL_VERSION = 1
DECISION_VERSION = 2  # Only a decision's line has it, so earlier releases read any other journal.


def read_journal(home: Home, connection: str) -> list[Action]:
    path = home.journal(connection)
    lines = path.read_bytes().splitlines() if path.exists() else []
    return [
        decode_versioned(line, Action, DECISION_VERSION, path) for line in lines if line.strip()
    ]


def append_action(home: Home, connection: str, action: Action) -> None:
    """The caller holds the connection's lock."""
    path = home.journal(connection)
    earlier = path.read_bytes() if path.exists() else b""
    write_file(path, earlier + msgspec.json.encode(action) + b"\n")


def key_digest(home: Home, key: str) -> str:
    return hashlib.sha256(os.fsencode(f"{home.id}:{key}")).hexdigest()


@dataclass(frozen=True)
class Forgotten:
    home: Home
    streams: frozenset[str]
    key_digests: dict[str, set[str]]

    @classmethod
    def of(cls, home: Home, connection: str) -> "Forgotten":
        streams, digests = set(), dict[str, set[str]]()
        for action in read_journal(home, connection):
            if action.action == "forget" and action.stream is not None:
                if action.key_digest is None:
                    streams.add(action.stream)
                else:
                    digests.setdefault(action.stream, set()).add(action.key_digest)
        return cls(home, frozenset(streams), digests)

    def touches(self, stream: str) -> bool:
        return stream in self.streams or stream in self.key_digests

    def covers(self, stream: str, key: str) -> bool:
        return stream in self.streams or key_digest(self.home, key) in self.key_digests.get(
            stream, ()
        )
