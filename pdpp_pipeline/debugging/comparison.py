"""Where two traces part: by byte, and by record."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator

import msgspec

from pdpp_pipeline.debugging.lines import message_on, numbered_lines
from pdpp_pipeline.store.results import around

ReadFrom = Callable[[int], Iterator[bytes]]
_FIRST_KEYS = 10
_canonical = msgspec.json.Encoder(order="deterministic", decimal_format="number").encode


class Side(msgspec.Struct):
    """One trace at the byte where they part."""

    type: str | None
    stream: str | None
    key: object
    after: str
    has_ended: bool


class Parting(msgspec.Struct):
    byte_offset: int
    line: int
    record: int  # How many records they share before it, plus one.
    before: str
    sent: Side
    received: Side


class RecordChange(msgspec.Struct):
    change: str
    stream: str
    key: str
    fields: list[str]
    offsets: tuple[int | None, int | None]


class RecordDifference(msgspec.Struct):
    counts: dict[str, dict[str, int]]  # By stream: same, changed, only_first, only_second.
    first: list[RecordChange]


def first_parting(sent: ReadFrom, received: ReadFrom) -> Parting | None:
    ours, theirs, records = numbered_lines(sent(0)), numbered_lines(received(0)), 0
    while True:
        first, second = next(ours, None), next(theirs, None)
        if (either := first or second) is None:
            return None
        lines = first[1] if first else b"", second[1] if second else b""
        if lines[0] != lines[1]:
            break
        records += (message_on(lines[0]) or {}).get("type") == "RECORD"
    pairs = enumerate(zip(*lines, strict=False))
    column = next((n for n, (a, b) in pairs if a != b), min(map(len, lines)))
    offset = either[0].offset + column

    def side(read: ReadFrom, line: bytes) -> Side:
        message, after = message_on(line) or {}, around(read, offset)[1]
        return Side(
            message.get("type"), message.get("stream"), message.get("key"), after, not after
        )

    before = around(sent, offset)[0]
    return Parting(
        offset, either[0].line, records + 1, before, side(sent, lines[0]), side(received, lines[1])
    )


def compare_records(first: ReadFrom, second: ReadFrom) -> RecordDifference:
    """Each key's last record, whatever the order and `emitted_at`."""
    ours, theirs = _last_records(first), _last_records(second)
    counts: dict[str, Counter[str]] = {}
    changes: list[RecordChange] = []
    for place in ours | theirs:
        old, new = ours.get(place), theirs.get(place)
        change = "only_second" if old is None else "only_first" if new is None else "changed"
        change = "same" if old and new and old[0] == new[0] else change
        counts.setdefault(place[0], Counter())[change] += 1
        if change != "same" and len(changes) < _FIRST_KEYS:
            fields = _differing_fields(first(old[1]), second(new[1])) if old and new else []
            offsets = old[1] if old else None, new[1] if new else None
            changes.append(RecordChange(change, *place, fields, offsets))
    return RecordDifference({stream: dict(tally) for stream, tally in counts.items()}, changes)


def _last_records(read: ReadFrom) -> dict[tuple[str, str], tuple[bytes, int]]:
    records = {}
    for at, line in numbered_lines(read(0)):
        if (message := message_on(line)) and message.get("type") == "RECORD":
            key = message.get("key")
            content = _canonical([message.get("op") == "delete", message.get("data")])
            place = (
                str(message.get("stream")),
                key if isinstance(key, str) else _canonical(key).decode(),
            )
            records[place] = hashlib.blake2b(content, digest_size=12).digest(), at.offset
    return records


def _differing_fields(first: Iterator[bytes], second: Iterator[bytes]) -> list[str]:
    old, new = ((message_on(next(numbered_lines(c))[1]) or {}).get("data") for c in (first, second))
    old, new = (data if isinstance(data, dict) else {} for data in (old, new))
    return [
        field
        for field in old | new
        if (field in old, _canonical(old.get(field))) != (field in new, _canonical(new.get(field)))
    ]
