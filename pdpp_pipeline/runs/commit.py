"""The end of every run: first the records, then the verdict and the cursors in one transaction."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.runs.feeding import feed_trace
from pdpp_pipeline.runs.frozen_years import store_year_digests
from pdpp_pipeline.runs.intake import Intake, layouts_of
from pdpp_pipeline.runs.pending import run_marker
from pdpp_pipeline.runs.replay import UNFINISHED
from pdpp_pipeline.runs.spans.log import SpanLog
from pdpp_pipeline.runs.spans.model import PUBLISH, STATE_SET
from pdpp_pipeline.runs.spans.outcome import note_cursors, note_landing, run_span
from pdpp_pipeline.store.account import StreamLanding
from pdpp_pipeline.store.lake.plan import Plan, saved_plan
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger import gaps, runs, streams
from pdpp_pipeline.store.ledger.cursors import store_cursors
from pdpp_pipeline.store.ledger.database import Ledger, LedgerError, open_ledger
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.ledger.status import update_status
from pdpp_pipeline.store.ledger.totals import update_totals
from pdpp_pipeline.store.ledger.years import update_years
from pdpp_pipeline.store.results import RunResult, notes_on
from pdpp_pipeline.store.traces.store import RunNotes, Trace


def begin_run(trace: Trace, notes: RunNotes, manifest: Manifest, start: bytes) -> Intake:
    """From here on, a crash is finished by the next command. The caller holds the lock."""
    shutil.rmtree(trace.home.staging / notes.connection, ignore_errors=True)
    write_file(run_marker(trace.home, notes.connection), trace.run_id.encode())
    trace.begin(notes, manifest, start)
    return _intake(trace)


def commit_run(
    trace: Trace, notes: RunNotes, judged: tuple[Judge, Intake] | None = None
) -> RunResult:
    """Without `judged`, the trace is read again from the disk."""
    home, name = trace.home, notes.connection
    staging, ending = home.staging / name, notes.ending or UNFINISHED
    plan = saved_plan(staging)
    judge, intake = judged or (
        Judge(trace.manifest, trace.start, notes.limits, ending.answered_at),
        None if plan else _intake(trace),
    )
    if judged is None:
        feed_trace(trace.chunks(), judge, intake)
    run = JudgedRun(notes, trace.manifest, trace.start, judge.verdict(ending))
    log = SpanLog(trace, run.manifest.key)
    try:
        with run_span(log, run), ExitStack() as commit:
            with log.step(PUBLISH, "publish") as span:
                if plan is None:
                    assert intake is not None
                    plan = intake.plan(run)
                notes.landed = counts_of(run, plan)
                trace.save(notes)
                commit.enter_context(committing(home, name))
                plan.apply(staging, Tables(home.lake / name))
                note_landing(log, span, run, plan)
            with log.step(STATE_SET, "state") as span:
                with open_ledger(home, name, write=True) as ledger:
                    result = enter_run(ledger, trace, run, plan)
                note_cursors(span, result)
    except LedgerError as error:
        staged = ", ".join(sorted(run.verdict.cursors)) or "none"
        raise LedgerError(
            f"The records of {trace.run_id} are safe, but storing its cursors failed. Staged:"
            f" {staged}. Stored: none, since they commit together. The next command tries again."
            f" {error}"
        ) from None
    close_run(home, name)
    return result


def close_run(home: Home, name: str) -> None:
    store_year_digests(home, name)
    run_marker(home, name).unlink(missing_ok=True)
    shutil.rmtree(home.staging / name, ignore_errors=True)


def counts_of(run: JudgedRun, plan: Plan) -> dict[str, dict[str, int]]:
    names = [*(scope.name for scope in run.start.scope.streams), *plan.streams]
    return {name: plan.streams.get(name, StreamLanding()).total.counts() for name in names}


def enter_run(ledger: Ledger, trace: Trace, run: JudgedRun, plan: Plan) -> RunResult:
    """Everything that the ledger learns from one run."""
    notes, verdict = run.notes, run.verdict
    cursors = verdict.cursors if notes.commits_cursors else {}
    store_cursors(ledger, run.id, {stream: cursor.json for stream, cursor in cursors.items()})
    facts = streams.stream_facts(ledger)
    remarks = notes_on(verdict, notes.ending.masked_secrets if notes.ending else 0)
    remarks += add_to_facts(facts, run, plan.streams)
    streams.store_stream_facts(ledger, facts)
    if closed := gaps.update_gaps(ledger, run, plan.found_keys):
        remarks.append(f"Gaps closed: {closed}.")
    update_totals(ledger, run)
    remarks += update_years(ledger, run, plan.streams, facts)
    update_status(ledger, run)
    result = RunResult(
        run_id=run.id,
        connection=notes.connection,
        status=verdict.status,
        streams=counts_of(run, plan),
        state_committed=sorted(cursors),
        state_withheld=verdict.withheld,
        error=verdict.fault,
        gaps=len(verdict.gaps),
        notes=remarks,
        kind=notes.kind,
        started_at=notes.started_at,
        ended_at=notes.ended_at,
    )
    stored = runs.StoredRun(
        run_id=run.id,
        result=result,  # Without the trace's path, so that a home can be moved.
        trigger=notes.trigger,
        dagster_run_id=notes.dagster_run_id,
        cursor_offsets={stream: cursor.at.offset for stream, cursor in cursors.items()},
        years={stream: landing.by_year for stream, landing in plan.streams.items()},
        finished=sorted(verdict.finished),
        changed_the_lake=any(change.added or change.removed for change in plan.changes),
    )
    runs.store_run(ledger, notes.sequence, stored, verdict.report.end.offset)
    return msgspec.structs.replace(result, trace=str(trace.path))


def add_to_facts(
    facts: dict[str, streams.StreamFacts], run: JudgedRun, landings: Mapping[str, StreamLanding]
) -> list[str]:
    report, remarks = run.verdict.report, list[str]()
    for name in dict.fromkeys([*(scope.name for scope in run.start.scope.streams), *landings]):
        stream = facts.setdefault(name, streams.StreamFacts(name))
        landing = landings.get(name, StreamLanding())
        stream.add(run.id, landing, report.received[name], run.is_whole(name))
        remarks += stream.remarks(run.id, landing)
        if name in run.verdict.finished:
            left_out = {why: n for (of, why), n in report.left_out.items() if of == name}
            stream.left_out = left_out if run.is_whole(name) else stream.left_out | left_out
            stream.synced_at = run.time if run.notes.commits_cursors else stream.synced_at
            stream.incremental_runs += name in run.incremental_streams
    # Records of a stream that is not declared stop being a loss once they stop coming.
    if run.notes.all_streams and all(run.is_whole(s.name) for s in run.start.scope.streams):
        for name in facts.keys() - run.manifest.streams.keys() - landings.keys():
            facts[name].lost, facts[name].first_lost = 0, []
    return remarks


def _intake(trace: Trace) -> Intake:
    home, name = trace.home, trace.connection
    with open_ledger(home, name) as ledger:
        sought = gaps.sought_keys(gaps.open_gaps(ledger))
    tables = Tables(home.lake / name)
    return Intake(trace, tables, home.staging / name, layouts_of(trace.manifest), sought)
