"""Masking secrets before they are written anywhere, at equal length so that offsets hold."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from pdpp_pipeline.protocol.report import Position

_SHORTEST = 3  # Masking anything shorter would hide nothing and garble everything.
_OVERLAP = 8192
_MEMBER = re.compile(rb'("(?:[^"\\]++|\\.)*+")(\s*:\s*)?', re.DOTALL)
_TYPE = re.compile(rb'"type"\s*:\s*"(RECORD|STATE)"')
# The values that the protocol acts on, as opposed to free text.
_STRUCTURAL = {
    f'"{name}"'.encode()
    for name in (
        *("type", "stream", "state_stream", "parent_stream", "status", "kind", "request_id"),
        *("code", "action", "recovery_hint", "gap_id", "since", "until", "measure", "field"),
    )
}


def could_match_by_chance(secret: str) -> bool:
    """Such a secret is left alone in records and cursors: masking would damage the only copy."""
    if secret.isdigit() or re.fullmatch(r"[\w.+-]+@[\w-]+(\.[\w-]+)+", secret):
        return True
    is_words = secret.replace(" ", "").isalpha() and secret in (secret.lower(), secret.title())
    return len(secret) < (16 if is_words else 8)


def _spellings(secret: str) -> set[bytes]:
    """The ways in which programs echo a value."""
    raw = secret.encode(errors="surrogateescape")
    once = {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    twice = {json.dumps(text, ensure_ascii=False)[1:-1] for text in (*once, repr(secret)[1:-1])}
    texts = {*once, *twice, *(text.replace("/", "\\/") for text in once), repr(secret)[1:-1]}
    texts |= {quote(raw, safe=""), quote(raw), quote_plus(raw)}
    texts |= {line for line in secret.splitlines() if len(line) >= 16}
    spellings = {raw, *(text.encode(errors="surrogateescape") for text in texts)}
    spellings.update(_in_base64(raw))
    return {spelling for spelling in spellings if b"\n" not in spelling}


def _in_base64(raw: bytes) -> Iterator[bytes]:
    """The characters that it alone determines. It may follow a user's name of any length."""
    for shift in range(3):
        first, end = -(-shift * 8 // 6), (shift + len(raw)) * 8 // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(shift) + raw)[first:end]


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.distinctive: list[bytes] = []
        self.plain: list[bytes] = []
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        if len(value) >= _SHORTEST:
            is_plain = could_match_by_chance(value)
            known = self.plain if is_plain else self.distinctive
            known[:] = sorted({*known, *_spellings(value)}, key=len, reverse=True)

    def mask_text(self, text: str) -> str:
        content = text.encode(errors="replace")
        return _mask(content, [*self.distinctive, *self.plain])[0].decode(errors="replace")


class Masker:
    """Masks one stream of bytes. It holds back a line until the line is whole."""

    def __init__(self, secrets: Secrets, longest_line: int, is_protocol: bool) -> None:
        self._secrets, self._longest, self._is_protocol = secrets, longest_line, is_protocol
        self._held = bytearray()
        self._line, self._offset = 1, 0
        self.count = 0
        self.in_cursor_at: Position | None = None

    @property
    def is_idle(self) -> bool:
        return not (self._secrets.distinctive or self._secrets.plain)

    @property
    def held(self) -> bytearray:
        return self._held

    def feed(self, chunk: bytes) -> bytes:
        end = chunk.rfind(b"\n") + 1
        if end:
            block = bytes(self._held) + chunk[:end]
            self._held = bytearray(chunk[end:])
            return self._release(block)
        self._held += chunk
        if len(self._held) <= self._longest + _OVERLAP:
            return b""
        # Too long to wait for. Keep the end, where a secret may have just begun.
        block = self._release(bytes(self._held))
        self._held = bytearray(block[-_OVERLAP:])
        self._offset -= _OVERLAP
        return block[:-_OVERLAP]

    def flush(self) -> bytes:
        block, self._held = bytes(self._held), bytearray()
        return self._release(block)

    def _release(self, block: bytes) -> bytes:
        everything = [*self._secrets.distinctive, *self._secrets.plain]
        if any(secret in block for secret in everything):
            lines, offset = block.split(b"\n"), self._offset
            for index, line in enumerate(lines):
                if any(secret in line for secret in everything):
                    lines[index] = self._mask_line(line, Position(self._line + index, offset))
                offset += len(line) + 1
            block = b"\n".join(lines)
        self._line += block.count(b"\n")
        self._offset += len(block)
        return block

    def _mask_line(self, line: bytes, at: Position) -> bytes:
        kind = _message_type(line) if self._is_protocol else None
        line, count = _mask(line, self._secrets.distinctive)
        if count and kind == "STATE":
            self.in_cursor_at = self.in_cursor_at or at
        if kind is None:
            line, more = _mask(line, self._secrets.plain)
        elif kind in ("RECORD", "STATE"):
            more = 0
        else:
            line, more = _mask_free_text(line, self._secrets.plain)
        self.count += count + more
        return line


def _message_type(line: bytes) -> str | None:
    try:
        message = json.loads(line)
        return str(message["type"])
    except (ValueError, TypeError, KeyError, RecursionError):
        # A broken record is still the only copy of what it holds.
        return match[1].decode() if (match := _TYPE.search(line)) else None


def _mask(content: bytes, secrets: list[bytes]) -> tuple[bytes, int]:
    count = 0
    for secret in secrets:
        if found := content.count(secret):
            content, count = content.replace(secret, b"*" * len(secret)), count + found
    return content, count


def _mask_free_text(line: bytes, secrets: list[bytes]) -> tuple[bytes, int]:
    """Only within string values, so that the message still means what it meant."""
    if not secrets:
        return line, 0
    # An escape is passed over whole, unless the secret itself starts there.
    token = re.compile(b"(" + b"|".join(map(re.escape, secrets)) + rb")|\\u....|\\.", re.DOTALL)
    masked, count, value_starts_at = bytearray(line), 0, -1
    for member in _MEMBER.finditer(line):
        if member[2]:
            value_starts_at = member.end() if member[1] in _STRUCTURAL else -1
        elif member.start() != value_starts_at:
            for match in token.finditer(line, member.start() + 1, member.end() - 1):
                if match[1]:
                    masked[match.start() : match.end()] = b"*" * len(match[1])
                    count += 1
    return bytes(masked), count
