"""Session rows, made anew from all the files that hold a session whenever one of them changes."""

import re
from functools import cache
from operator import attrgetter

import msgspec

from ..kit import Json, Total
from ..kit.tool_home import ToolHome
from .layout import slug_of
from .lines import Line

_FIRST_VALUES = ("cwd", "git_branch", "version", "user_type", "entrypoint")
_SUBAGENT_LOG = re.compile(r"/subagents/|/agent-[^/]*$")
_NEVER = "9"  # Sorts after every time.


class Facts(msgspec.Struct):
    """What one file says about one session."""

    project_path: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None
    started_at: str | None = None
    last_event_at: str | None = None
    user_type: str | None = None
    entrypoint: str | None = None

    def add(self, times: list[str], lines: list[Line]) -> None:
        if times:
            self.started_at = min(*times, self.started_at or _NEVER)
            self.last_event_at = max(*times, self.last_event_at or "")
        for name in _FIRST_VALUES:
            if getattr(self, name) is None:
                setattr(self, name, next(filter(None, map(attrgetter(name), lines)), None))


def put_sessions(home: ToolHome) -> None:
    rows = home.rows

    @cache
    def merged(session: str) -> Json:
        return _merged(rows.facts(session))

    @cache
    def precedence(session: str, log: str) -> tuple[str, str, bool, str]:
        return merged(session)["last_event_at"] or _NEVER, session, _is_subagent(log), log

    rows.settle(precedence)
    for session in sorted(rows.touched):
        count = rows.count("messages", session)
        rows.put("sessions", {"id": session, **merged(session), "message_count": count})
        label = "distinct message lines in the session's transcripts"
        rows.total(Total("messages", count, where={"session_id": session}, label=label))
    known = rows.sessions()
    if rows.touched:
        rows.total(Total("sessions", len(known), label="session ids in the transcripts"))
    home.run.left_out("sessions", "transcript_cleaned_up", len(home.prompted_sessions() - known))


def _merged(by_log: dict[str, Json]) -> Json:
    order = sorted(by_log, key=lambda log: (_is_subagent(log), by_log[log]["started_at"] or _NEVER))
    values = {
        name: [by_log[log][name] for log in order if by_log[log][name]]
        for name in Facts.__struct_fields__
    }
    merged = {name: next(iter(stated), None) for name, stated in values.items()}
    merged["started_at"] = min(values["started_at"], default=None)
    merged["last_event_at"] = max(values["last_event_at"], default=None)
    if merged["project_path"] is None and merged["cwd"]:
        merged["project_path"] = slug_of(merged["cwd"])
    return merged


def _is_subagent(log: str) -> bool:
    return bool(_SUBAGENT_LOG.search(log))
