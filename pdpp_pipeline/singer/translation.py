"""A tap's messages into ours."""

import hashlib
import json
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import msgspec

from pdpp_pipeline.home.settings.declared import properties
from pdpp_pipeline.protocol.keys import UnusableKey, key_of
from pdpp_pipeline.protocol.schemas import Json, types_of
from pdpp_pipeline.singer.catalog import field_names, plain_name
from pdpp_pipeline.singer.known_keys import KnownKeys
from pdpp_pipeline.singer.output import Output
from pdpp_pipeline.singer.streams import DELETED_AT, MADE_UP_KEY, fields_of, origin_of

CATALOG, MESSAGES = "the tap's catalog", "the tap's messages"  # The grounds of gaps.
# They differ from run to run, so they are no part of a made-up key.
_STAMPS = {f"_sdc_{name}" for name in ("extracted_at", "received_at", "batched_at", "sequence")}
_STAMPS |= {"_sdc_table_version", "_sdc_sync_started_at"}
_UNREADABLE_LINES_KEPT = 100


class _Message(msgspec.Struct):
    type: str
    stream: str | None = None
    record: msgspec.Raw = msgspec.Raw(b"null")
    version: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    schema: Json | None = None
    key_properties: Any = None
    value: Any = None


_decode_message = msgspec.json.Decoder(_Message).decode


@dataclass
class Stream:
    declared: Json

    @property
    def name(self) -> str:
        return str(self.declared["name"])

    @cached_property
    def key(self) -> list[str]:
        return list(self.declared["primary_key"])

    @cached_property
    def identity(self) -> str:
        return json.dumps([self.name, *self.key])


class Translator:
    def __init__(
        self,
        streams: Mapping[str, Stream],
        wanted: Collection[str],
        known: KnownKeys,
        out: Output,
        state: Any,
    ) -> None:
        """`streams` has each declared stream under every name that the tap may use for it."""
        self.state = state
        self.unreadable_lines = 0
        self._streams, self._wanted, self._known, self._out = streams, wanted, known, out
        self._activated: dict[str, tuple[Stream, int]] = {}
        self._left_out: Counter[tuple[str | None, str]] = Counter()
        self._said: set[tuple[str, str]] = set()
        self._line = 0

    @property
    def has_versions(self) -> bool:
        return bool(self._activated)

    def take(self, line: bytes) -> None:
        self._line += 1
        if b"{" not in line:
            if line.strip():
                self._to_log(line)
            return
        try:
            self._translate(*_decoded(line))
        except (ValueError, RecursionError, msgspec.DecodeError):
            self._unreadable(line)

    def compare(self, stream: Stream, schema: Json, key: list[str]) -> None:
        """Says where a stream has moved away from the manifest."""
        name, declared = stream.name, properties(stream.declared["schema"])
        changed = ", ".join(
            field
            for field, now in fields_of(schema).items()
            if field not in declared or not types_of(now) <= types_of(declared[field])
        )
        if changed and self._is_news(name, changed):
            self._out.notice(
                f"{name} has new or changed fields ({changed}). Values that do not fit are kept"
                f" in _rescued. Run `{self._out.remedy}`."
            )
        is_ours = stream.key == [MADE_UP_KEY] or origin_of(stream.declared).owner_chose_key
        if key and set(key) != set(stream.key) and not is_ours and self._is_news(name, "key"):
            message = (
                f"The tap now identifies records by {', '.join(key)}, so some may have replaced"
                f" each other. The trace has them all. Run `{self._out.remedy}`."
            )
            self._out.gap(name, "key_changed", CATALOG, message)

    def activate_versions(self) -> None:
        """Only after a whole run: many taps announce a version before they send its records."""
        for stream, version in self._activated.values():
            for values in self._known.activate(stream.identity, version):
                data = dict(zip(stream.key, values, strict=True))
                key = _key(stream, data)
                self._out.record(stream.name, key, json.dumps(data).encode(), deleted=True)

    def report_left_out(self) -> None:
        for (stream, reason), count in self._left_out.items():
            entry = {"reason": reason, "count": count} | ({"stream": stream} if stream else {})
            self._out.send("PROGRESS", message="Left out on purpose", left_out=[entry])
        if lines := self._left_out[None, "log_line"]:
            self._out.notice(
                f"Lines of the tap's output that are no data: {lines}. See its stderr."
            )

    def _translate(self, message: _Message, data: Any) -> None:
        kind, stream = message.type.upper(), self._streams.get(message.stream or "")
        if stream is not None and stream.name not in self._wanted:
            if kind == "RECORD":
                self._left_out[stream.name, "not_selected"] += 1
            if kind != "STATE":
                return
        if kind == "RECORD" and message.stream and isinstance(data, dict):
            if stream is None:  # The runtime rejects it, keeps it, and says so.
                self._out.record(self._undeclared(message.stream), None, bytes(message.record))
            else:
                self._record(stream, message, data)
        elif kind == "STATE":
            self.state = self.state if message.value is None else message.value
        elif kind == "SCHEMA" and message.schema is not None:
            if stream is not None:
                self.compare(stream, message.schema, field_names(message.key_properties))
        elif kind == "ACTIVATE_VERSION":
            if stream is not None and message.version is not None:
                self._activated[stream.name] = stream, message.version
        elif kind in ("METRIC", "LOG"):
            self._to_log(msgspec.json.encode(data) + b"\n")
        else:
            raise ValueError(kind)

    def _record(self, stream: Stream, message: _Message, data: Json) -> None:
        text, deleted = bytes(message.record), bool(data.get(DELETED_AT))
        if stream.key == [MADE_UP_KEY]:
            content = {field: value for field, value in data.items() if field not in _STAMPS}
            digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
            made_up = f"{digest}-{self._known.repeat_number(stream.name, digest)}"
            text = (
                text.rstrip()[:-1] + b"," * bool(data) + f'"{MADE_UP_KEY}":"{made_up}"}}'.encode()
            )
            data[MADE_UP_KEY] = made_up
            if deleted and self._is_news(stream.name, "delete"):
                problem = (
                    f"The stream has no key, so a record with {DELETED_AT} deleted nothing and"
                    f" landed as a row. Run `{self._out.remedy} --key {stream.name}=FIELD`."
                )
                self._out.gap(stream.name, "delete_without_key", MADE_UP_KEY, problem)
            deleted = False
        key = _key(stream, data)
        if key is not None:
            self._known.note(
                stream.identity, [data[f] for f in stream.key], message.version, deleted
            )
        self._out.record(stream.name, key, text, deleted)

    def _undeclared(self, name: str) -> str:
        """Never the name of another stream, whose table it would land in."""
        taken = any(stream.name == plain_name(name) for stream in self._streams.values())
        return f"{name} (undeclared)" if taken else plain_name(name)

    def _unreadable(self, line: bytes) -> None:
        self.unreadable_lines += 1
        if self.unreadable_lines <= _UNREADABLE_LINES_KEPT:
            self._out.gap(
                None,
                "unreadable_message",
                MESSAGES,
                f"Line {self._line} of the tap's output is no message that can be translated.",
                diagnostics={"line": line.decode(errors="replace")},
            )

    def _to_log(self, line: bytes) -> None:
        self._left_out[None, "log_line"] += 1
        sys.stderr.buffer.write(line)
        sys.stderr.buffer.flush()

    def _is_news(self, stream: str, what: str) -> bool:
        is_news = (stream, what) not in self._said
        self._said.add((stream, what))
        return is_news


def _decoded(line: bytes) -> tuple[_Message, Any]:
    """The message, and its record. Any other message stands for itself."""
    try:
        message = _decode_message(line)
        return message, msgspec.json.decode(
            message.record if message.type.upper() == "RECORD" else line
        )
    except msgspec.DecodeError:
        # Python writes NaN and lone surrogates, which JSON lacks. NaN goes on as text.
        document = json.loads(line, parse_constant=str)
    data = document.pop("record", None) if isinstance(document, dict) else None
    message = msgspec.convert(document, _Message)
    message.record = msgspec.Raw(json.dumps(data).encode())
    return message, data if message.type.upper() == "RECORD" else document


def _key(stream: Stream, data: Json) -> str | list[str] | None:
    """None leaves it to the runtime to reject the record, and keep it."""
    try:
        key = key_of(stream.key, None, data, deleted=False)
    except (UnusableKey, UnicodeEncodeError):
        return None
    return key if len(stream.key) == 1 else list(json.loads(key))
