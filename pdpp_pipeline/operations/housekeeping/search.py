"""Finding a record in the traces, and learning what else gives it away."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from pdpp_pipeline.operations.housekeeping.erasure import Quotes
from pdpp_pipeline.protocol.decoding import UnreadableLine, decode_line, without_surrogates
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.messages import SHAPES
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.times import moment_of
from pdpp_pipeline.store.traces.redaction import keys_claimed, record_of_part
from pdpp_pipeline.store.traces.store import Trace

# Shorter texts turn up by chance.
_SHORTEST_KEY, _SHORTEST_VALUE = 6, 8
_QUOTE_CHARS = 80
_DEEPEST = 400


def lines_of(trace: Trace, may_match: Callable[[bytes], bool]) -> Iterator[tuple[int, bytes]]:
    """Offset and line. `may_match` is asked of whole blocks first, and most are passed over."""
    offset = 0
    for block in _blocks(trace):
        at = offset
        for line in block.split(b"\n") if may_match(block) else ():
            if line.strip() and may_match(line):
                yield at, line
            at += len(line) + 1
        offset += len(block)


def message_on(line: bytes) -> Json | None:
    """None unless the protocol can read it."""
    try:
        message: Json = without_surrogates(decode_line(line, _DEEPEST) or {})
    except (UnreadableLine, RecursionError):
        return None
    kind = message.get("type")
    if kind == "RECORD":
        return message if message.get("op") in (None, "upsert", "delete") else None
    return message if kind in ("FORGOTTEN", *SHAPES) else None


class RecordMatcher:
    """Give it the traces in order: a delete under a former primary key is known by its upsert."""

    def __init__(self, manifest: Manifest, stream: str, key: str | None) -> None:
        self._stream, self._key = stream, key
        declared = manifest.streams.get(stream)
        self._primary_key = declared.primary_key if declared else ()
        self._sent_under = self._primary_key
        self._part_streams = [n for n, s in manifest.streams.items() if s.x_pdpp_unrecognised]
        self._former_keys: set[str] = set()
        words = re.findall(r"[A-Za-z0-9_.-]+", re.sub(r"\\.", " ", key or ""))
        self._word = max(words, key=len, default="").encode()

    def enter(self, trace: Trace) -> None:
        declared = Trace(trace.home, trace.run_id).manifest.streams.get(self._stream)
        self._sent_under = declared.primary_key if declared else self._primary_key

    def may_match(self, content: bytes) -> bool:
        return self._word in content or self._sent_under != self._primary_key

    def is_part(self, message: Json) -> bool:
        """Whether it is an unrecognised part of the record, or of any record of the stream."""
        if message["type"] != "RECORD" or message.get("stream") not in self._part_streams:
            return False
        stream, key = record_of_part(message.get("data"))
        return stream == self._stream and self._key in (None, key)

    def matches(self, message: Json) -> bool:
        if self.is_part(message):
            return True
        if message["type"] != "RECORD" or message.get("stream") != self._stream:
            return False
        if self._key is None:
            return True
        if self._sent_under == self._primary_key:
            return self._key in keys_claimed(message, self._primary_key)
        former = keys_claimed(message, self._sent_under)
        current = keys_claimed({"data": message.get("data")}, self._primary_key)
        if self._key in (current or former):
            self._former_keys |= former
            return True
        return not current and not former.isdisjoint(self._former_keys)


def versions_of(traces: list[Trace], matcher: RecordMatcher) -> Iterator[Json]:
    for trace in traces:
        matcher.enter(trace)
        for _, line in lines_of(trace, matcher.may_match):
            if (message := message_on(line)) and matcher.matches(message):
                yield message


def telling_texts(manifest: Manifest, key: str, data: Any) -> set[str]:
    """Those of a record's texts that could not be a word of the protocol, or a mere time."""
    shapes = msgspec.json.schema_components(SHAPES.values())
    vocabulary = json.dumps([manifest.document, shapes, *SHAPES, "FORGOTTEN"], ensure_ascii=False)
    texts = {text[:_QUOTE_CHARS] for text in _strings(data) if len(text.strip()) >= _SHORTEST_VALUE}
    texts |= {key} if len(key) >= _SHORTEST_KEY else set()
    return {text for text in texts if text not in vocabulary and moment_of(text) is None}


def without_shared(
    traces: list[Trace], matcher: RecordMatcher, key: str, texts: set[str]
) -> tuple[set[str], dict[str, list[str]]]:
    """The texts that no other record has, and by stream the other records that hold the key."""
    own, quoting = set(texts), defaultdict[str, set[str]](set)
    quotes = Quotes(texts, key)

    def may_match(content: bytes) -> bool:
        return quotes.are_in(content)  # As it is by now: it narrows as shared texts are met.

    for trace in traces:
        matcher.enter(trace)
        for _, line in lines_of(trace, may_match):
            message = message_on(line)
            if message and message["type"] == "RECORD" and not matcher.matches(message):
                found = quotes.among(line)
                stream = str(message.get("stream"))
                if key in found and (declared := trace.manifest.streams.get(stream)):
                    quoting[stream] |= keys_claimed(message, declared.primary_key)
                own -= found
                quotes = Quotes(own | (texts & {key}), key)
    return own, {stream: sorted(keys) for stream, keys in quoting.items() if keys}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _blocks(trace: Trace) -> Iterator[bytes]:
    held: list[bytes] = []
    for chunk in trace.chunks():
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield b"".join([*held, whole, newline])
            held = []
        held.append(rest)
    yield b"".join(held)
