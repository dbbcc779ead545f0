"""Taking the owner's values out of trace lines, while the lines keep their shape."""

import json
import re
from collections.abc import Iterator
from typing import Any, get_args

from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.quick import Record

_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+\\?(?:"(\s*:)?)?|[^"\s,:\[\]{}]+', re.DOTALL)
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(:\d\d)?(\.\d+)?(Z|[+-]\d\d:?\d\d)?)?")
_NUMBER = re.compile(rb"-?\d+(\.\d+)?([eE][+-]?\d+)?")
# What may be the fault itself: an escape that is wrong, a control character, a byte over 127.
_KEPT_IN_TEXT = re.compile(r'(\\[^"\\/bfnrtu]|\\u(?![0-9a-fA-F]{4})|[\x00-\x1f\udc80-\udcff])')
_LITERALS = {b"true", b"false", b"null", b"NaN", b"Infinity", b"-Infinity"}
_COUNTS = {b'"records_emitted"', b'"considered"', b'"covered"'}
_PROTOCOL_WORDS = {
    *wire.SHAPES,
    *get_args(wire.Action),
    *(field for shape in wire.SHAPES.values() for field in shape.__struct_fields__),
    *Record.__struct_fields__,
    *(
        *wire.DoneError.__struct_fields__,
        *wire.Hint.__struct_fields__,
        *wire.Total.__struct_fields__,
    ),
    *("RECORD", "upsert", "delete", "succeeded", "failed", "cancelled", "reference_only"),
    *("stream_collection_failed", "since", "until"),
}


class Scrubber:
    """Equal values get equal stand-ins, so keys still match their data and their parents."""

    def __init__(self, manifest: Manifest) -> None:
        self._known = _PROTOCOL_WORDS | {*manifest.streams}
        for stream in manifest.streams.values():
            self._known |= {*stream.fields, *_schema_words(stream.schema)}
        self._stand_ins: dict[str, int] = {}

    def keep(self, words: list[str]) -> None:
        """Names that a finding is about, such as those of undeclared fields."""
        self._known.update(words)

    def scrub(self, line: bytes) -> bytes:
        """It works on tokens, since the line that matters is often not JSON."""
        last_name = b""

        def replace(match: re.Match[bytes]) -> bytes:
            nonlocal last_name
            token, name, last_name = match[0], last_name, b""
            if match[1]:
                last_name = token[: match.start(1) - match.start()]
                return self._string(last_name) + match[1]
            if token.startswith(b'"'):
                return self._string(token)
            if token in _LITERALS or name in _COUNTS:
                return token
            if number := _NUMBER.fullmatch(token):
                sign, fraction = b"-" * token.startswith(b"-"), b".5" * bool(number[1])
                return sign + self._stand_in(token.decode().lstrip("-")).encode() + fraction
            return self._text(token.decode(errors="surrogateescape"))

        body = line.removesuffix(b"\n")
        return _TOKEN.sub(replace, body) + line[len(body) :]

    def _string(self, token: bytes) -> bytes:
        text = token.decode(errors="surrogateescape")
        is_closed = re.fullmatch(r'"(?:[^"\\]|\\.)*+"', text, re.DOTALL) is not None
        inner = text[1:-1] if is_closed else text[1:]
        if is_closed and not _KEPT_IN_TEXT.search(inner.replace("\\\\", "")):
            inner = json.loads(text)
            if inner in self._known or not inner:
                return token
            if time := _TIME.fullmatch(inner):
                clock = (
                    f"{time[1]}00:00{':00' * bool(time[2])}{'Z' * bool(time[4])}" if time[1] else ""
                )
                return f'"2000-01-01{clock}"'.encode()
            prefix = "" if inner.isascii() and inner.isdigit() else "v"
            return f'"{prefix}{self._stand_in(inner)}"'.encode()
        return b'"' + self._text(inner.replace("\\\\", "")) + b'"' * is_closed

    def _text(self, text: str) -> bytes:
        pieces = _KEPT_IN_TEXT.split(text)[:4]
        scrubbed = "".join(piece if n % 2 else "x" * bool(piece) for n, piece in enumerate(pieces))
        return scrubbed.encode(errors="surrogateescape")

    def _stand_in(self, value: str) -> str:
        return str(self._stand_ins.setdefault(value, len(self._stand_ins) + 1))


def _schema_words(schema: Any) -> Iterator[str]:
    """The names and enum values in a schema are the manifest's, and not the owner's."""
    if isinstance(schema, dict):
        if isinstance(schema.get("properties"), dict):
            yield from schema["properties"]
        if isinstance(schema.get("enum"), list):
            yield from (value for value in schema["enum"] if isinstance(value, str))
    for child in (
        schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ()
    ):
        yield from _schema_words(child)
