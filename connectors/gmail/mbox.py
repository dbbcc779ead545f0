"""Split an mbox into its messages, as a stream."""

import codecs
import hashlib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..kit import Entry
from ..kit.errors import cut_off
from .headers import instant, message_ids
from .labels import split_labels
from .mime import Headers, Unreadable, split_headers

MAX_MESSAGE_BYTES = 100 << 20  # Gmail takes 50 MB, which is about 70 MB once encoded.
_BLOCK_BYTES = 1 << 20
_LOOKAHEAD_BYTES = 1024  # More than a separator and the start of the line after it.
_DAY = rb"[A-Z][a-z]{2} (?P<month>[A-Z][a-z]{2}) {1,2}(?P<day>\d\d?) (?P<time>\d\d:\d\d(?::\d\d)?)"
_TAKEOUT = re.compile(
    rb"From (?P<id>\d{1,20})@xxx %b (?P<zone>[+-]\d{4}) (?P<year>\d{4})[ \t]{0,9}\r?\n" % _DAY
)
_ANY_PROGRAM = re.compile(
    rb"From \S{0,300} {1,9}%b (?:(?P<zone>[+-]\d{4}|[A-Z]{3,4}) )?(?P<year>\d{4})"
    rb"(?: (?P<late_zone>[+-]\d{4}))?[ \t]{0,9}\r?\n" % _DAY
)
# Without this, the message after a damaged separator would vanish into the one before it.
_DAMAGED = re.compile(rb"From [^\n]{0,300}\n(?=X-GM-THRID: )")
_GMAIL_HEADERS = re.compile(
    rb"(?:(?:X-GM-THRID|X-Gmail-Labels):[^\n]*\n(?:[ \t][^\n]*\n)*+)*+", re.IGNORECASE
)
_QUOTED_FROM = re.compile(rb"\n>(>*From )")
_LEADING = codecs.BOM_UTF8 + b"\r\n \t"
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Chunk(NamedTuple):
    """A separator and all up to the next."""

    number: int
    offset: int
    separator: bytes
    content: bytes | None  # None when it is over the limit.

    @property
    def gmail_id(self) -> str | None:
        match = _TAKEOUT.match(self.separator)
        return match["id"].decode() if match else None


class Message(NamedTuple):
    id: str
    thread_id: str
    received_at: str
    labels: list[str]
    raw: bytes  # As IMAP would give it: with CRLF, unquoted, and without Takeout's headers.


def first_headers(entry: Entry) -> Headers | None:
    """Those of the first message, or None if the entry is no mbox."""
    head = entry.head
    if head.startswith(_UTF16_MARKS):
        head = head.decode("utf-16", "replace").encode()
    head = head.lstrip(_LEADING)
    separator = _ANY_PROGRAM.match(head) or _DAMAGED.match(head)
    return split_headers(head, separator.end(), len(head))[0] if separator else None


def chunks(entry: Entry, limit: int = MAX_MESSAGE_BYTES) -> Iterator[Chunk]:
    if entry.head.startswith(_UTF16_MARKS):
        text = entry.text()
        return split(lambda: text.read(_BLOCK_BYTES).encode(), entry.name, limit)
    return split(lambda: entry.stream.read(_BLOCK_BYTES), entry.name, limit)


def split(read: Callable[[], bytes], place: str, limit: int) -> Iterator[Chunk]:
    """Raises `cut_off_input`, in place of the last chunk, when that one is visibly unfinished."""
    buffer = bytearray()
    while len(buffer.lstrip(_LEADING)) < _LOOKAHEAD_BYTES and (block := read()):
        buffer += block
    dropped = len(buffer) - len(buffer.lstrip(_LEADING))  # Bytes of the file before the buffer.
    del buffer[:dropped]
    # In a Takeout, another program's separator can only be part of a message.
    pattern = _TAKEOUT if _TAKEOUT.match(buffer) else _ANY_PROGRAM
    number, offset = 1, dropped
    searched = buffer.find(b"\n")
    separator = bytes(buffer[: searched + 1])

    def chunk(end: int) -> Chunk:
        fits = dropped == offset and end <= limit
        content = bytes(memoryview(buffer)[len(separator) : end]) if fits else None
        return Chunk(number, offset, separator, content)

    while True:
        block = read()
        buffer += block
        while (found := buffer.find(b"\nFrom ", searched)) >= 0:
            if block and len(buffer) - found < _LOOKAHEAD_BYTES:
                break
            searched = start = found + 1
            if match := pattern.match(buffer, start) or _DAMAGED.match(buffer, start):
                finished, following = chunk(start), bytes(match[0])
                del buffer[:start]
                yield finished
                del finished
                dropped += start
                number, offset, separator, searched = number + 1, dropped, following, 0
        if not block:
            break
        searched = max(searched, len(buffer) - _LOOKAHEAD_BYTES)
        if searched > limit:
            del buffer[:searched]
            dropped, searched = dropped + searched, 0
    fits = dropped == offset and len(buffer) <= limit  # Else some of it may have been let go.
    in_headers = fits and b"\n\n" not in buffer and b"\n\r\n" not in buffer
    # Google always ends the last line. Other programs may not.
    if in_headers or (pattern is _TAKEOUT and not buffer.endswith(b"\n")):
        where = "the headers" if in_headers else "a line"
        raise cut_off(place, f"within {where} of message {number}, at byte {dropped + len(buffer)}")
    last = chunk(len(buffer))
    buffer.clear()
    yield last


def read_message(chunk: Chunk) -> Message:
    if chunk.content is None:
        raise Unreadable(f"is over {MAX_MESSAGE_BYTES:,} bytes, the limit")
    received_at = _receipt_time(chunk.separator)
    if not received_at:
        raise Unreadable("has no readable date in its `From ` line")
    raw = chunk.content
    if not chunk.gmail_id:  # Its key must not depend on how the file was saved.
        raw = raw.rstrip(b"\r\n") + b"\n"
    if not chunk.gmail_id or not chunk.separator.endswith(b"\r\n"):
        raw = raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    added = _GMAIL_HEADERS.match(raw)
    assert added
    headers, _ = split_headers(raw, 0, len(raw))
    raw = raw[added.end() : -2 if raw.endswith(b"\n\r\n") else None]  # The mbox's own blank line.
    raw = _QUOTED_FROM.sub(rb"\n\1", raw)
    key = chunk.gmail_id or _hash(raw)
    thread = headers.first("x-gm-thrid") or chunk.gmail_id or _thread_by_references(headers) or key
    return Message(key, thread, received_at, split_labels(headers.first("x-gmail-labels")), raw)


def _receipt_time(separator: bytes) -> str | None:
    match = _ANY_PROGRAM.match(separator)
    if not match:
        return None
    zone = match["zone"] or match["late_zone"] or b"+0000"
    return instant(b" ".join((*match.group("day", "month", "year", "time"), zone)).decode())


def _thread_by_references(headers: Headers) -> str | None:
    for name in ("references", "in-reply-to", "message-id"):
        if ids := message_ids(headers.first(name)):
            return _hash(ids[0].encode())
    return None


def _hash(content: bytes) -> str:
    return f"sha256-{hashlib.sha256(content).hexdigest()[:32]}"
