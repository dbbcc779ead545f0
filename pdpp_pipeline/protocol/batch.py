"""What the protocol core makes of some bytes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pdpp_pipeline.protocol.report import Position, Said
from pdpp_pipeline.protocol.schemas import Json

FORGOTTEN = "forgotten"


@dataclass
class Records:
    """One stream's records as parallel lists, in trace order. `data` is None for a delete."""

    keys: list[str] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    emitted_at: list[Any] = field(default_factory=list)
    data: list[Json | None] = field(default_factory=list)

    def extend(self, later: "Records") -> None:
        self.keys += later.keys
        self.offsets += later.offsets
        self.emitted_at += later.emitted_at
        self.data += later.data


class Rejection(NamedTuple):
    stream: str
    at: Position
    reason: str
    message: str
    record: bytes
    data: Json

    @property
    def is_loss(self) -> bool:
        return self.reason not in ("not_requested", FORGOTTEN)


@dataclass
class Batch:
    records: dict[str, Records] = field(default_factory=dict)
    rejections: list[Rejection] = field(default_factory=list)
    messages: list[Said[Any]] = field(default_factory=list)
    size: int = 0  # Of the trace bytes that it came from.


@dataclass
class Sifted:
    """What is left to judge of some lines, once their plain records are out. Lines count from 0."""

    end: Position
    received: Counter[str] = field(default_factory=Counter)
    messages: list[tuple[Position, bytes]] = field(default_factory=list)
