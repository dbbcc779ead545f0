"""Whether all is being collected: keys that go away, a cursor that stays, a refused request."""

import json
from datetime import timedelta

from pdpp_pipeline.checks.findings import FIRST_PLACES, Outcome, Problem
from pdpp_pipeline.checks.stderr import end_of_stderr, last_refusal
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.ledger.runs import StoredRun
from pdpp_pipeline.store.ledger.streams import FullCollection, Place, missed_by_incremental_runs
from pdpp_pipeline.store.ledger.summaries import remembered
from pdpp_pipeline.store.traces.store import Trace

_FEWEST_RECORDS = 10  # Fewer may be the overlap that a careful connector asks for again.
_NEARLY_ALL = 0.9
_STUCK_STEP = (
    "Each run starts from the same place, so it fetches old records again and may never reach the"
    " newest. Make the connector send the position that it reached in STATE, then run"
    " `pdpp sync {name} --full`."
)
_REFUSALS = {
    401: ("unauthorized", "Store new credentials with `pdpp secret set {name} NAME`, then sync."),
    403: ("forbidden", "Give the connection's credentials the access that they lack, then sync."),
    429: ("rate_limited", "The source is limiting requests. Wait, then run `pdpp sync {name}`."),
}


def volume_steady(stream: StoredStream) -> Outcome:
    outcome, full = Outcome(), stream.facts.last_full
    if not any(facts.total.inserted for facts in stream.owner.facts.values()):
        step = (
            "If it has not been synced yet, run `pdpp sync {name}`. If it has, check that its"
            " settings lead to your files or your account."
        )
        message = "the connection has never had a row"
        outcome.problems.append(Problem("never_had_a_row", message, 0, next_step=step))
    if missing := _missing_keys(stream):
        outcome.problems.append(missing)
        if full and _keys_churned(full, stream.rows):
            missing.kind = "keys_churned"
            missing.message += f", while {full.inserted:,} new ones came: the keys churn"
            missing.next_step = (
                "The rows are probably doubled. Find what the keys depend on, such as the time"
                " zone or a file's path, and make it stable."
            )
    outcome.problems += filter(None, [_refused_request(stream), _stuck_cursor(stream)])
    if full and full.found_what_was_missed:
        outcome.notes.append(missed_by_incremental_runs(stream.name, full))
        outcome.details["missed_by_incremental_runs"] = full
    return outcome


def _keys_churned(full: FullCollection, rows: int) -> bool:
    """Most old keys went and about as many new ones came: the same records under other names."""
    about_as_many = 2 * min(full.inserted, full.missing) >= max(full.inserted, full.missing, 1)
    return about_as_many and 2 * full.missing >= rows - full.inserted


def _missing_keys(stream: StoredStream) -> Problem | None:
    table = stream.owner.tables.side(stream.name, "missing")
    if not table.files or stream.declared.source_forgets:
        return None

    def count(_: list[str]) -> dict[str, Problem]:
        keys = duck.parquet(table.paths)
        first = f"SELECT _run_id, _offset FROM {keys} ORDER BY ALL LIMIT {FIRST_PLACES}"
        with duck.scratch() as database:
            by_year = dict(
                database.execute(f"SELECT year, count(*) FROM {keys} GROUP BY 1").fetchall()
            )
            places = [Place(*row) for row in database.execute(first).fetchall()]
        total = sum(by_year.values())
        years = sorted(year for year in by_year if year)
        span = f" of {years[0]}{f' to {years[-1]}' if len(years) > 1 else ''}" if years else ""
        message = f"a full collection lacked {counted(total, 'earlier key')}{span}"
        return {stream.name: Problem("keys_missing", message, total, None, places, by_year)}

    home, name = stream.connection.home, stream.connection.name
    marks = {stream.name: " ".join(file.path for file in table.files)}
    return remembered(home, name, f"missing {table.path.name}", marks, Problem, count)[stream.name]


def _syncs(stream: StoredStream) -> list[StoredRun]:
    """The latest that saw the stream through, newest first."""
    return [
        run
        for run in stream.owner.latest_runs
        if run.result.kind in ("sync", "full") and stream.name in run.finished
    ]


def _refused_request(stream: StoredStream) -> Problem | None:
    """A connector that logs a refusal, gives up, and still says that it succeeded."""
    run = next(iter(_syncs(stream)), None)
    if run is None or run.result.status != "succeeded":
        return None
    refusal = last_refusal(end_of_stderr(Trace(stream.connection.home, run.run_id)))
    if refusal is None or refusal.status not in _REFUSALS:
        return None
    sent_nothing = not any(counts["received"] for counts in run.result.streams.values())
    if not (refusal.gave_up or (sent_nothing and not refusal.will_retry)):
        return None
    kind, step = _REFUSALS[refusal.status]
    message = f"{run.run_id} succeeded, but its log ends with HTTP {refusal.status}"
    return Problem(kind, message, 1, id=run.run_id, next_step=step)


def _stuck_cursor(stream: StoredStream) -> Problem | None:
    """A cursor rightly stays while nothing is new, or for the rest of the day that it names."""
    cursor = stream.owner.cursors.get(stream.name)
    if cursor is None or not cursor.value or stream.declared.incremental is False:
        return None
    stayed = []  # The runs that began at this cursor, sent records, and stored it again.
    for run in _syncs(stream):
        start = stream.owner.start_of(run.run_id)
        if not (start and start.state) or start.state.get(stream.name) != cursor.value:
            break
        if stream.name in run.cursor_offsets and run.result.streams[stream.name]["received"]:
            stayed.append(run)
    if not stayed or _names_its_day(json.dumps(cursor.value), stayed[0]):
        return None
    counts = [run.result.streams[stream.name] for run in stayed]
    new, last = sum(count["inserted"] for count in counts), counts[0]
    held = stream.rows - last["inserted"]
    resent_all = last["unchanged"] >= max(_FEWEST_RECORDS, _NEARLY_ALL * held)
    if resent_all and (new or len(stayed) > 1):
        sign = f"the last one sent {counted(last['unchanged'], 'old record')} again"
    elif new >= _FEWEST_RECORDS and len(stayed) > 1:
        sign = f"{counted(new, 'new record')} came"
    else:
        return None
    places = sorted(Place(run.run_id, run.cursor_offsets[stream.name]) for run in stayed)
    message = f"the cursor did not advance in {counted(len(stayed), 'run')}, though {sign}"
    return Problem(
        "cursor_stuck", message, len(stayed), None, places[:FIRST_PLACES], next_step=_STUCK_STEP
    )


def _names_its_day(cursor: str, run: StoredRun) -> bool:
    began = run.result.started_at
    days = [(began + timedelta(days=n)).date() for n in (-1, 0, 1)] if began else []
    return any(f'"{day}"' in cursor for day in days)
