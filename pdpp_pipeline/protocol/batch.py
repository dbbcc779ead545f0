"""What the protocol core makes of some bytes."""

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

    def sample(self) -> "Records":
        """Every offset, but the first and the last record alone."""
        return Records(
            [self.keys[0], self.keys[-1]], self.offsets, [], [self.data[0], self.data[-1]]
        )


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
    # In place of `records`, where a parse worker has made them rows already.
    rows: list[tuple[str, Any]] = field(default_factory=list)
    samples: dict[str, Records] = field(default_factory=dict)

    @property
    def sampled(self) -> dict[str, Records]:
        """For listeners, who may rely on no more than `Records.sample` keeps."""
        return self.records or self.samples


@dataclass
class Sifted:
    """What is left to judge of some lines, once their plain records are out. Lines count from 0."""

    end: Position
    samples: dict[str, Records] = field(default_factory=dict)
    messages: list[tuple[Position, bytes]] = field(default_factory=list)
