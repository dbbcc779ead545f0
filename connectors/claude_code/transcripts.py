"""Read the new lines of one transcript into rows, and into facts about its sessions."""

import re
from collections import Counter

import msgspec

from ..kit.log_folder import Found, Holds
from ..kit.log_rows import Encoded
from ..kit.logs import Log
from ..kit.tool_home import ToolHome, left_out_reason, utc_time
from . import layout, shapes
from .lines import LINES, Line, Omitted, attachment_record, encode_message, message_record
from .sessions import Facts

_MESSAGE_TYPES = ("user", "assistant")
_ATTACHMENT_TYPES = frozenset(
    ("attachment", "file-history-snapshot", "permission-mode", "last-prompt")
)
_OWN_KEY = re.compile(rb'"(parentUuid|leafUuid|isSnapshotUpdate|isSidechain)"\s*:')
_TYPED_LINE = re.compile(rb'"type"\s*:\s*"(user|assistant|queue-operation|permission-mode)"')
_SESSION_KEY = re.compile(rb'"sessionId"\s*:')
_SNIFF_BYTES = 1 << 20
_encode = msgspec.json.Encoder().encode


def is_transcript(head: bytes) -> bool:
    return bool(_OWN_KEY.search(head) or (_TYPED_LINE.search(head) and _SESSION_KEY.search(head)))


def read_transcript(home: ToolHome, found: Found) -> Holds:
    place = layout.transcript(found.name, found.above)
    if place.slug is None:
        with found.path.open("rb") as file:
            head = file.read(_SNIFF_BYTES)
        if not is_transcript(head):
            return Holds.FOREIGN_LOG if head.strip() else Holds.NOTHING
    log = Log(home.folder, found, place.log_id, "messages")
    reader = _Reader(home, log, place)
    for batch in log.lines(LINES):
        reader.read(batch)
    reader.finish()
    return Holds.SESSIONS if log.state.get("session") or log.passed_over else Holds.NOTHING


class _Reader:
    def __init__(self, home: ToolHome, log: Log, place: layout.Transcript) -> None:
        self._home, self._log, self._place = home, log, place
        self._session: str | None = log.state.get("session")
        self._facts: dict[str, Facts] = {}
        self._other_types: Counter[str | None] = Counter()
        self._omitted = Omitted()

    def read(self, batch: list[tuple[int, Line]]) -> None:
        """A file can hold several sessions. A line without an id is of the last one seen."""
        if self._log.unknown:
            self._count_replaced(batch)
        fixed, start = self._place.session, 0
        for position, (_, line) in enumerate(batch):
            session = fixed or line.session_id
            if session and session != self._session:
                self._read_run(batch[start:position])
                self._session, start = session, position
        self._read_run(batch[start:])

    def _count_replaced(self, batch: list[tuple[int, Line]]) -> None:
        """A line that a later one replaces is not the record, so its parts are only counted."""
        last = {line.uuid: number for number, line in batch if line.type in _MESSAGE_TYPES}
        for number, line in batch:
            if line.uuid and line.type in _MESSAGE_TYPES and last[line.uuid] != number:
                for path, _ in self._log.unknown.pop(number, ()):
                    self._log.unrecognised.count(path, f"line {number}", ("messages", {}))

    def _report(self, number: int, stream: str, key: str) -> None:
        self._log.unknown.setdefault(number, []).extend(self._omitted.unknown)
        self._omitted.unknown.clear()
        self._log.report(number, (stream, {"id": key}))

    def _read_run(self, lines: list[tuple[int, Line]]) -> None:
        session, log, omitted = self._session, self._log, self._omitted
        messages: list[Encoded] = []
        attachments: list[Encoded] = []
        times = []
        for number, line in lines:
            kind, uuid = line.type, line.uuid
            if time := utc_time(line.timestamp):
                times.append(time)
            elif line.timestamp:
                self._home.run.left_out("messages", "unreadable_timestamp")
            if kind in _MESSAGE_TYPES:
                if uuid and session:
                    record = message_record(line, uuid, session, time, omitted)
                    messages.append((_encode(uuid), encode_message(record)))
                    if omitted.unknown or number in log.unknown:
                        self._report(number, "messages", uuid)
                else:
                    log.tally["without an id"] += 1
                    lacks = "session id" if uuid else "uuid"
                    log.lose(number, "message_without_id", f"the message has no {lacks}")
            elif kind == "attachment" and not session:
                log.tally["without an id"] += 1
                log.lose(number, "message_without_id", "the attachment has no session id")
            elif session and (kind == "attachment" or (uuid and kind in _ATTACHMENT_TYPES)):
                attachment = attachment_record(line, session, time, omitted)
                attachments.append((_encode(attachment["id"]), _encode(attachment)))
                self._report(number, "attachments", attachment["id"])
            else:
                self._other_types[kind] += 1
        log.tally["messages"] += len(messages)
        log.tally["attachments"] += len(attachments)
        if session and lines:
            self._facts_of(session).add(times, [line for _, line in lines])
            self._home.rows.add("messages", session, log.id, messages)
            self._home.rows.add("attachments", session, log.id, attachments)

    def _facts_of(self, session: str) -> Facts:
        if session not in self._facts:
            noted = self._home.rows.facts(session).get(self._log.id, {})
            facts = msgspec.convert(noted, Facts)
            if self._log.restarted:  # The rows of lines that are gone stay, so their times do too.
                facts = Facts(started_at=facts.started_at, last_event_at=facts.last_event_at)
            facts.project_path = self._place.slug
            self._facts[session] = facts
        return self._facts[session]

    def finish(self) -> None:
        run, log = self._home.run, self._log
        for session, facts in self._facts.items():
            self._home.rows.note(session, log.id, facts)
        for kind, count in self._other_types.items():
            if shapes.LINE.knows(kind):
                run.left_out("messages", left_out_reason("line", kind), count)
        for kind, count in self._omitted.blocks.items():
            if kind and shapes.BLOCK.knows(kind):
                run.left_out("messages", left_out_reason("block", kind), count)
        log.tally["other types"] += self._other_types.total()
        log.state["session"] = self._session
        log.finish()
