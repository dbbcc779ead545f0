"""Session rows: the union of the database's threads and the rollouts."""

from functools import cache

from ..kit import Json, Run, Total
from ..kit.tool_home import ToolHome
from .calls import STREAM as CALLS
from .calls import separate_calls
from .threads import Threads

_NEVER = "9"  # Sorts after every time.
_IDS_NAMED = 20
_COUNTS = {"message_count": "messages", "function_call_count": "function_calls"}


def put_sessions(home: ToolHome, threads: Threads) -> None:
    run, rows = home.run, home.rows
    (declared,) = (stream for stream in run.manifest["streams"] if stream["name"] == "sessions")
    blank = dict.fromkeys(declared["schema"]["properties"])
    in_database, with_rollout = threads.ids(), rows.sessions()

    @cache
    def merged(session: str) -> Json:
        return blank | _from_rollouts(rows.facts(session)) | threads.values(session)

    def precedence(session: str, log: str) -> tuple[str, str, str]:
        return merged(session)["started_at"] or _NEVER, session, log

    if threads.were_read:
        rows.touched |= in_database
    rows.touched |= threads.renamed & (in_database | with_rollout)
    for shared in rows.settle(precedence):
        if shared.stream == CALLS:
            separate_calls(rows, shared, lambda session: "is_fork" in merged(session))
    for session in sorted(rows.touched):
        row: Json = {field: merged(session)[field] for field in blank} | {"id": session}
        for field, stream in _COUNTS.items() if session in with_rollout else ():
            row[field] = rows.count(stream, session)
            label = "distinct items in the session's rollouts"
            rows.total(Total(stream, row[field], where={"session_id": session}, label=label))
        rows.put("sessions", row)
    known = in_database | with_rollout
    if rows.touched:
        rows.total(Total("sessions", len(known), label="threads in the database or the rollouts"))

    run.left_out("messages", "thread_without_rollout", len(in_database - with_rollout))
    run.left_out("sessions", "only_in_prompt_history", len(home.prompted_sessions() - known))
    if rows.touched and in_database:
        run.progress(f"Threads in the database: {len(in_database):,}")
        _name(run, "Threads without a rollout", in_database - with_rollout)
        _name(run, "Rollouts that the database lacks", with_rollout - in_database)


def _from_rollouts(by_log: dict[str, Json]) -> Json:
    """The earliest file of a thread describes it, and the latest says when it ended."""
    merged: Json = {}
    for facts in sorted(by_log.values(), key=lambda facts: facts["started_at"] or _NEVER):
        merged = {name: value for name, value in facts.items() if value} | merged
    ends = (facts["last_event_at"] for facts in by_log.values())
    return merged | {"last_event_at": max(filter(None, ends), default=None)}


def _name(run: Run, label: str, sessions: set[str]) -> None:
    if sessions:
        more = ", ..." if len(sessions) > _IDS_NAMED else ""
        run.progress(
            f"{label} ({len(sessions):,}): {', '.join(sorted(sessions)[:_IDS_NAMED])}{more}"
        )
