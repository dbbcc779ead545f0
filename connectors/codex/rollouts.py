"""Read the new lines of one rollout into rows, and into facts about its session."""

import re
from collections import Counter
from typing import NamedTuple

from ..kit import Json, encode
from ..kit.json_lines import line_batches, parse_object, text_or_none
from ..kit.log_folder import Found, Holds
from ..kit.log_rows import Encoded
from ..kit.logs import Log
from ..kit.tool_home import ToolHome, left_out_reason, utc_time
from . import layout, shapes
from .calls import Calls
from .lines import LINES, Item, Line, message_text, meta_of, output_text, session_facts
from .rewrites import keeping_dropped_rows

_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_ENVELOPE = re.compile(rb'"type"\s*:\s*"(response_item|session_meta)"')
_PARENT_KEYS = ("forked_from_id", "parent_thread_id")
_LEGACY_KEYS = {"instructions", "git"}


class _Header(NamedTuple):
    session: str
    rollout: str  # Names the log, and starts the keys of its rows.
    meta: Json


def read_rollout(home: ToolHome, found: Found) -> Holds:
    with found.path.open("rb") as file:
        first_lines = [line for line in next(line_batches(file), []) if line.strip()]
    header = _header(found.name, first_lines)
    if header is None:
        return _without_header(home, found, first_lines)
    log = Log(home.folder, found, header.rollout, "messages", newest_wins=True)
    with keeping_dropped_rows(home.rows, log, header.session):
        reader = _Reader(home, log, header.session)
        for batch in log.lines(LINES):
            reader.read(batch)
        reader.finish()
    if not log.passed_over:
        facts = session_facts(header.meta) | {
            "last_event_at": log.state["last_event_at"],
            "rollout_path": f"{layout.stem(found.name)}.jsonl",
            "is_fork": log.state["has_parent"] or any(map(header.meta.get, _PARENT_KEYS)),
        }
        home.rows.note(header.session, log.id, facts)
    return Holds.SESSIONS


def _header(name: str, lines: list[bytes]) -> _Header | None:
    named = layout.ROLLOUT_NAME.search(name)
    meta = meta_of(parse_object(lines[0]) or {}) if lines else None
    if meta and not named and "cwd" not in meta and not _LEGACY_KEYS & meta.keys():
        meta = meta if _ENVELOPE.search(lines[0]) else None  # Any log may have an id and a time.
    if meta is None:
        metas = (meta_of(parse_object(line) or {}) for line in lines if b"session_meta" in line)
        meta = next(filter(None, metas), None)
        # With the first line damaged, the next header may be a fork's copy of its parent's.
        if named and (meta is None or meta["id"] != named["thread"]):
            meta = {"id": named["thread"]} if lines and lines[0].endswith(b"\n") else None
    if meta is None:
        return None
    session = meta["id"]
    if named:
        return _Header(session, named["rollout"] or session, meta)
    match meta.get("history_base"):
        case {"thread_id": base} if base == session:  # A revert's file that has lost its name.
            return _Header(session, f"{session}@{meta['timestamp']}", meta)
    return _Header(session, session, meta)


def _without_header(home: ToolHome, found: Found, lines: list[bytes]) -> Holds:
    if not lines or not lines[0].endswith(b"\n"):
        home.run.left_out("messages", "half_written_last_line", len(lines))
        return Holds.NOTHING
    if not any(map(_ENVELOPE.search, lines)):
        return Holds.FOREIGN_LOG
    message = (
        f"{found.name}, line 1: the rollout has no readable session_meta line. "
        "Repair the line, or give the file its original name, which has the session's id."
    )
    home.folder.gaps.open("messages", "rollout_without_session", message, found.ground, "line 1")
    return Holds.NOTHING


class _Reader:
    def __init__(self, home: ToolHome, log: Log, session: str) -> None:
        self._home, self._log, self._session = home, log, session
        self._calls = Calls(home.rows, log, session)
        self._left_out: Counter[tuple[str, str, str | None]] = Counter()
        self._parsed: int = log.state.get("parsed", 0)
        self._last_time: str = log.state.get("last_event_at") or ""
        self._ordinal: list[int] | None = log.state.get("ordinal")  # The highest, and its line.
        self._has_parent: bool = log.state.get("has_parent", False)

    def read(self, batch: list[tuple[int, Line]]) -> None:
        messages: list[Encoded] = []
        for number, line in batch:
            self._parsed += 1
            time = utc_time(line.timestamp) if isinstance(line.timestamp, str) else None
            if time and time > self._last_time:
                self._last_time = time
            elif time is None and line.timestamp:
                self._home.run.left_out("messages", "unreadable_timestamp")
            if line.ordinal is not None:
                self._check_ordinal(number, line.ordinal)
            if line.payload is None and line.type == "response_item":
                self._log.tally["unreadable"] += 1
                self._log.lose(number, "malformed_item", "the item has no payload")
            elif line.payload is None:
                self._read_item(number, line, time, messages)
            elif line.type == "response_item":
                self._read_item(number, line.payload, time, messages)
            else:
                self._left_out["messages", "line", text_or_none(line.type)] += 1
                if line.type == "session_meta" and line.payload.id != self._session:
                    self._has_parent = True  # A fork begins with a copy of its parent's lines.
        self._log.tally["messages"] += len(messages)
        self._home.rows.add("messages", self._session, self._log.id, messages)
        self._calls.flush()

    def _read_item(
        self, number: int, item: Item, time: str | None, messages: list[Encoded]
    ) -> None:
        key, kind = f"{self._log.id}:{self._parsed}", text_or_none(item.type)
        unknown, stream, own_key = self._log.unknown, "function_calls", None
        if kind == "message":
            stream, own_key = "messages", key
            if item.role == "user":
                self._calls.begin_turn()
            record = {
                "id": key,
                "session_id": self._session,
                "role": text_or_none(item.role),
                "type": kind,
                "content": message_text(item.content),
                "timestamp": time,
            }
            messages.append((encode(key), encode(record)))
        elif kind in _CALLS:
            if own_key := self._calls.call(item, key, time):
                self._log.tally["calls"] += 1
            else:
                self._left_out["function_calls", "repeated", "call_id"] += 1
        elif kind in _OUTPUTS:
            text = output_text(item.output, parts := unknown.get(number, []))
            own_key = self._calls.output(item, text, key, time)
            if parts:
                unknown[number] = parts
            self._log.tally["outputs"] += 1
        elif kind:
            self._left_out["function_calls" if "_call" in kind else "messages", "item", kind] += 1
        else:
            self._left_out["messages", "line", "without_type"] += 1
        if own_key and number in unknown:
            self._log.report(number, (stream, {"id": own_key}))

    def _check_ordinal(self, number: int, ordinal: int) -> None:
        """Lines since the highest ordinal explain a jump: duplicates, and unreadable ones."""
        if self._ordinal is not None:
            highest, its_line = self._ordinal
            if ordinal <= highest:
                return
            if ordinal - highest > number - its_line:
                problem = f"the ordinal jumps from {highest} to {ordinal}, so lines seem to be lost"
                self._log.gap(number, "missing_lines", problem)
        self._ordinal = [ordinal, number]

    def finish(self) -> None:
        for (stream, thing, kind), count in self._left_out.items():
            if kind in ("call_id", "without_type") or shapes.LINE.knows(kind):
                self._home.run.left_out(stream, left_out_reason(thing, kind), count)
        self._log.tally["other types"] += self._left_out.total()
        self._log.state |= {
            "parsed": self._parsed,
            "last_event_at": self._last_time or None,
            "ordinal": self._ordinal,
            "has_parent": self._has_parent,
        }
        self._log.finish()
