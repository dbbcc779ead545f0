"""The protocol core: bytes in; records, messages and a verdict out.

The caller owns pipes, clocks and files, so a live run, a replay and a rebuild judge alike.
"""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.batch import FORGOTTEN, Batch, Records, Rejection, Sifted
from pdpp_pipeline.protocol.decoding import UnreadableLine, decode_line, without_surrogates
from pdpp_pipeline.protocol.framing import Line, LineSplitter, Overlong
from pdpp_pipeline.protocol.keys import KeyRule, UnusableKey
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.moves import Conversation, Violation
from pdpp_pipeline.protocol.quick import sift
from pdpp_pipeline.protocol.report import Cursor, Ending, Fault, Limits, Position, Report, Said
from pdpp_pipeline.protocol.rules import MessageRules, scope_departures
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.verdict import Verdict, decide

NO_STREAM = "(none)"
_KINDS = ("RECORD", "FORGOTTEN", *wire.SHAPES)
_FIX_IT = "Look at the trace there, and correct the connector."


def start_for_all(manifest: Manifest, run_id: str) -> wire.Start:
    """Stands in for the START of a trace that came without one."""
    scope = wire.Scope([wire.StreamScope(name) for name in manifest.streams])
    return wire.Start(run_id, scope, collection_mode="unknown")


class Judge:
    def __init__(
        self,
        manifest: Manifest,
        start: wire.Start,
        limits: Limits,
        answered_at: Mapping[int, int] | None = None,
        key_rules: Mapping[str, KeyRule] | None = None,
    ) -> None:
        """`answered_at` is as in `Ending`; a live run fills it in as it goes."""
        self.report = Report()
        self._manifest, self._start, self.limits = manifest, start, limits
        scopes = [scope for scope in start.scope.streams if scope.name in manifest.streams]
        self._key_rules = {
            scope.name: (key_rules or {}).get(scope.name)
            or KeyRule(manifest.streams[scope.name].primary_key)
            for scope in scopes
        }
        self._narrowed = {s.name: s for s in scopes if s.time_range or s.resources or s.fields}
        self._rules = MessageRules(manifest, set(self._key_rules), self.report)
        self._conversation = Conversation(answered_at)
        self._splitter = LineSplitter(limits.max_line_bytes)
        self._line, self._offset = 1, 0
        self._records = self._bad_lines = self._incomplete_line = 0
        self._violated = False

    @property
    def must_stop(self) -> bool:
        """Whether the connector is to be ended. What it has already sent is still judged."""
        too_many = self._bad_lines >= self.limits.max_bad_lines
        return self._violated or too_many or self._splitter.overflowing

    def feed(self, chunk: bytes) -> Batch:
        batch = self._judge(self._splitter.feed(chunk))
        batch.size = len(chunk)
        return batch

    def flush(self) -> Batch:
        """Judge a last line that has no newline. Call it once, when the output has ended."""
        rest = self._splitter.flush()
        start = Position(self._line, self._offset)
        batch = self._judge([rest] if rest else [])
        self.report.end = Position(start.line, self._offset)
        faults = self.report.faults
        if faults and faults[-1].line == start.line == self._incomplete_line:
            message = (
                "The output ends in the middle of a line: the connector crashed or was cut off."
            )
            faults[-1] = Fault(
                "unreadable", f"{message} Look at its stderr.", *self.report.end, "cut_off"
            )
        return batch

    def verdict(self, ending: Ending) -> Verdict:
        return decide(self._manifest, self._start, self.report, ending)

    @property
    def plain_rules(self) -> dict[str, KeyRule]:
        """Of the streams whose plain records need no closer look."""
        rules = {} if self.report.done else self._key_rules
        return {name: rule for name, rule in rules.items() if name not in self._narrowed}

    def accept(self, sifted: Sifted) -> Batch:
        """In place of `feed`, for whole lines that were sifted elsewhere by `plain_rules`."""
        batch = Batch(size=sifted.end.offset - self._offset, samples=sifted.samples)
        for at, line in sifted.messages:
            self._unusual(line, Position(self._line + at.line, at.offset), batch)
        for stream, records in sifted.samples.items():
            self._records += len(records.offsets)
            self.report.received[stream] += len(records.offsets)
        self._line, self._offset = self._line + sifted.end.line, sifted.end.offset
        return batch

    def _judge(self, lines: list[Any]) -> Batch:
        batch = Batch({name: Records() for name in self._key_rules})
        first, rules = self._line, self.plain_rules
        start = Position(first, self._offset)
        self._offset += sum(map(len, lines))
        for at in sift(lines, start, rules, batch.records, self.limits.max_depth):
            self._records, self._line = self._records + at.line - self._line, at.line + 1
            self._unusual(lines[at.line - first], at, batch)
            if self.report.done:
                rules.clear()
        self._records += first + len(lines) - self._line
        self._line = first + len(lines)
        batch.records = {name: records for name, records in batch.records.items() if records.keys}
        self.report.received.update({name: len(r.keys) for name, r in batch.records.items()})
        return batch

    def _unusual(self, line: Line, at: Position, batch: Batch) -> None:
        if isinstance(line, Overlong):
            limit = self.limits.max_line_bytes
            self._violated = True
            problem = f"a line is longer than {limit:,} bytes (the setting max_line_bytes)"
            self._unreadable(at, limit, problem, "line_too_long")
            return
        line = line.removesuffix(b"\n")
        try:
            message = decode_line(line, self.limits.max_depth)
        except UnreadableLine as error:
            # Within a literal such as `false`, or a character's bytes, of the line's end.
            if error.column >= len(line) - 6 and line.lstrip().startswith(b"{"):
                self._incomplete_line = at.line
            self._unreadable(at, error.column, error.problem, "unreadable_line")
            return
        if message is None:
            return
        kind = message.get("type")
        is_legal = self._is_legal(kind if kind in _KINDS else "UNKNOWN", at)
        if kind == "RECORD":
            self._record(without_surrogates(message), line, at, batch)
        elif kind == "FORGOTTEN":  # What `pdpp forget` leaves of a record: it still counts.
            self._records += 1
            stream = without_surrogates(str(message.get("stream", NO_STREAM)))
            self.report.received[stream] += 1
            batch.rejections.append(
                Rejection(stream, at, FORGOTTEN, "the owner forgot it", b"", {})
            )
        elif not isinstance(kind, str) or kind not in wire.SHAPES:
            known = isinstance(kind, str) and kind.isidentifier() and len(kind) < 40
            problem = f"{kind} is not a message type" if known else "the message has no known type"
            self._unreadable(at, 0, problem, "unknown_message")
        elif is_legal:
            self._message(kind, message, at, batch)

    def _is_legal(self, kind: str, at: Position) -> bool:
        try:
            self._conversation.require_legal(kind, at)
        except Violation as violation:
            self._violate(at, violation.problem, violation.code)
            return False
        return True

    def _message(self, kind: str, message: Json, at: Position, batch: Batch) -> None:
        clean = without_surrogates(message)
        if kind == "STATE" and "cursor" in message:
            clean["cursor"] = message["cursor"]  # Opaque: it goes back exactly as it came.
        try:
            parsed = msgspec.convert(clean, wire.SHAPES[kind])
            self._conversation.advance(kind, at)
            if isinstance(parsed, wire.State):
                text = json.dumps(parsed.cursor, separators=(",", ":"), default=str)
                self._rules.stage(parsed.stream, Cursor(at, text))
            elif isinstance(parsed, wire.Done):
                self._rules.finish(Said(at, parsed), self._records)
            else:
                self._rules.accept(Said(at, parsed))
            batch.messages.append(Said(at, parsed))
        except msgspec.ValidationError as error:
            self._violate(at, f"{kind} is malformed: {error}", "malformed_message")
        except Violation as violation:
            self._violate(at, violation.problem, violation.code)

    def _record(self, message: Json, line: bytes, at: Position, batch: Batch) -> None:
        self._records += 1
        stream, sent, op = message.get("stream"), message.get("key"), message.get("op")
        stream = stream if isinstance(stream, str) else NO_STREAM
        data = message["data"] if isinstance(message.get("data"), dict) else {}
        if op not in (None, "upsert", "delete"):
            self._unreadable(at, 0, "op is neither upsert nor delete", "unknown_op")
            return
        try:
            key = self._rule_for(stream).key(sent, data, op == "delete")
        except UnusableKey as error:
            rejection = Rejection(stream, at, error.reason, error.message, line, data)
            batch.rejections.append(rejection)
            self.report.received[stream] += 1
            self.report.lost_records += rejection.is_loss
            return
        if key != sent and not isinstance(sent, list):
            self.report.depart(f"{stream}: key is not the whole primary_key as text", at)
        if stream in self._narrowed and op != "delete":
            declared, scope = self._manifest.streams[stream], self._narrowed[stream]
            for departure in scope_departures(declared, scope, key, data):
                self.report.depart(f"{stream}: {departure}", at)
        records = batch.records[stream]
        records.keys.append(key)
        records.offsets.append(at.offset)
        records.emitted_at.append(message.get("emitted_at"))
        records.data.append(None if op == "delete" else data)

    def _rule_for(self, stream: str) -> KeyRule:
        if stream in self._key_rules:
            return self._key_rules[stream]
        if stream in self._manifest.streams:
            raise UnusableKey("not_requested", "this run did not ask for the stream")
        raise UnusableKey("undeclared_stream", "the manifest does not declare the stream")

    def _unreadable(self, at: Position, column: int, problem: str, code: str) -> None:
        self._bad_lines += 1
        self._violated |= self.report.done is not None
        message = f"Unreadable output: {problem}. {_FIX_IT}"
        self._fault(Fault("unreadable", message, at.line, at.offset + column, code))

    def _violate(self, at: Position, problem: str, code: str) -> None:
        self._violated = True
        self._fault(Fault("violation", f"Protocol violation: {problem}. {_FIX_IT}", *at, code))

    def _fault(self, fault: Fault) -> None:
        if len(self.report.faults) < self.limits.max_bad_lines:
            self.report.faults.append(fault)
