"""What takes the place of each line and note that holds a forgotten stream or record."""

import json
import re
from collections import Counter
from typing import Any

from pdpp_pipeline.operations.housekeeping.erasure import Erasure
from pdpp_pipeline.operations.housekeeping.search import RecordMatcher, lines_of, message_on
from pdpp_pipeline.operations.housekeeping.thinning import cursor_stand_in
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.store.traces.redaction import forgotten_line, minified
from pdpp_pipeline.store.traces.store import Trace

_MASK = "*"
_STRING = re.compile(rb'"((?:[^"\\]++|\\.?)*+)("?)', re.DOTALL)
_GAP_MESSAGES = ("SKIP_RESULT", "DETAIL_GAP", "DETAIL_GAP_RECOVERED")
_KEY_LISTS = ("required_keys", "hydrated_keys", "gap_keys")


class Scrubber:
    """Give it the traces in order."""

    def __init__(self, erasure: Erasure, manifest: Manifest) -> None:
        assert erasure.stream is not None
        self._stream, self._key, self._quotes = erasure.stream, erasure.key, erasure.quotes
        self._matcher = RecordMatcher(manifest, erasure.stream, erasure.key)

    def new_lines(self, trace: Trace) -> tuple[dict[int, bytes], Counter[str]]:
        """By offset; and how many are of each type of message."""
        self._matcher.enter(trace)
        lines, kinds = {}, Counter[str]()
        for offset, line in lines_of(trace, self._may_match):
            message = message_on(line)
            new = self._unreadable(line) if message is None else self._readable(line, message)
            if new is not None and len(new) <= len(line) and new.rstrip() != line.rstrip():
                lines[offset] = new
                kinds[message["type"] if message else "unreadable"] += 1
        return lines, kinds

    def new_start(self, trace: Trace) -> bytes | None:
        start = json.loads(trace.beside("start.json").read_bytes())
        new = dict(start)
        if start.get("state"):
            new["state"] = {
                stream: cursor_stand_in(trace.home, cursor)
                if self._is_telling(stream, cursor) and not _stands_in(trace, cursor)
                else cursor
                for stream, cursor in start["state"].items()
            }
        if start.get("detail_gaps"):
            others = [gap for gap in start["detail_gaps"] if not self._names_it(gap)]
            new["detail_gaps"] = self._masked(others)
        if deliveries := start.get("webhook_deliveries"):
            # A payload does not say which streams it is for.
            kept = [d for d in deliveries if self._key and not self._quotes.are_in(minified(d))]
            new["webhook_deliveries"] = kept
        return None if new == start else json.dumps(new).encode() + b"\n"

    def new_notes(self, trace: Trace) -> bytes | None:
        notes = json.loads(trace.beside("run.json").read_bytes())
        ending = notes.get("ending") or {}
        said = {field: ending[field] for field in ("detail", "unanswered") if field in ending}
        if (masked := self._masked(said)) == said:
            return None
        return json.dumps(notes | {"ending": ending | masked}, indent=2).encode()

    def _may_match(self, content: bytes) -> bool:
        return self._matcher.may_match(content) or self._quotes.are_in(content)

    def _readable(self, line: bytes, message: Json) -> bytes | None:
        kind = message["type"]
        if kind in ("RECORD", "FORGOTTEN"):
            return forgotten_line(message["stream"]) if self._matcher.matches(message) else None
        if kind in _GAP_MESSAGES and self._names_it(message):
            if message.get("reason") != "stream_collection_failed":
                return b""  # Nothing is missing any more. A blank line is no message.
            # This one confines a failure to its stream, and the other cursors depend on that.
            return minified({field: message[field] for field in ("type", "stream", "reason")})
        if kind == "STATE":
            # A masked cursor would mislead the connector. With none, it starts again.
            if not self._is_telling(message.get("stream"), message.get("cursor")):
                return None
            return minified({"type": kind, "stream": message.get("stream"), "cursor": None})
        new = self._masked(self._without_it(message))
        if new == message:
            return None
        return minified(new) if len(minified(new)) <= len(line) else self._starred(line)

    def _without_it(self, message: Json) -> Json:
        new = dict(message)
        if self._quotes.are_in(minified(new.get("diagnostics"))):
            del new["diagnostics"]  # It can hold the whole record.
        for field in _KEY_LISTS:
            if isinstance(keys := new.get(field), list):
                is_own = new.get("stream") == self._stream
                new[field] = [
                    key
                    for key in keys
                    if not (is_own and self._key in (None, str(key)))
                    and not self._quotes.are_in(str(key))
                ]
        if isinstance(totals := new.get("source_totals"), list):
            new["source_totals"] = [total for total in totals if not self._is_about_it(total)]
        if self._key is None and new.get("stream") == self._stream:
            new.pop("message", None)
        return new

    def _is_about_it(self, total: Any) -> bool:
        if not isinstance(total, dict):
            return False
        if self._key is None:
            return total.get("stream") == self._stream
        return self._quotes.are_in(minified([total.get("id"), total.get("where")]))

    def _names_it(self, gap: Json) -> bool:
        key, diagnostics = gap.get("record_key"), gap.get("diagnostics")
        if key is None and isinstance(diagnostics, dict):
            key = diagnostics.get("id")
        return gap.get("stream") == self._stream and self._key in (None, str(key))

    def _is_telling(self, stream: object, cursor: Any) -> bool:
        if self._key is None:
            return stream == self._stream and cursor is not None
        return self._quotes.are_in(minified(cursor))

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {k: self._masked(v) for k, v in value.items() if not self._quotes.are_in(k)}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        if isinstance(value, str):
            return _MASK if self._quotes.are_in(value) else value
        return 0 if isinstance(value, int) and self._quotes.are_in(str(value)) else value

    def _unreadable(self, line: bytes) -> bytes | None:
        """It stays unreadable, and one that was cut off still looks so."""
        heading = [self._stream] if self._key is None else [self._stream, self._key]
        if not (self._quotes.are_in(line) or all(minified(text) in line for text in heading)):
            return None
        starred = _STRING.sub(lambda found: b'"' + b"*" * len(found[1]) + found[2], line)
        return re.sub(rb'[^\s"{}\[\]:,*]', b"1" if line.startswith(b"{") else b"*", starred)

    def _starred(self, line: bytes) -> bytes:
        def star(found: re.Match[bytes]) -> bytes:
            is_quote = self._quotes.are_in(found[1])
            return b'"' + b"*" * len(found[1]) + found[2] if is_quote else found[0]

        return _STRING.sub(star, line)


def _stands_in(trace: Trace, cursor: Any) -> bool:
    return isinstance(cursor, dict) and cursor.keys() == cursor_stand_in(trace.home, None).keys()
