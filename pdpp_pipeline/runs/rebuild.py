"""Making a connection's tables again from its traces alone."""

import dataclasses
import shutil
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import remove_folder, write_file
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.keys import ChangedKeyRule
from pdpp_pipeline.protocol.manifest import Manifest, Stream
from pdpp_pipeline.runs.actions import apply_action
from pdpp_pipeline.runs.commit import add_to_facts, close_run, enter_run
from pdpp_pipeline.runs.feeding import feed_trace
from pdpp_pipeline.runs.frozen_years import store_year_digests
from pdpp_pipeline.runs.intake import Intake, layouts_of
from pdpp_pipeline.runs.pending import rebuild_marker
from pdpp_pipeline.runs.replay import UNFINISHED, widened
from pdpp_pipeline.store.journal import read_journal
from pdpp_pipeline.store.lake.delta import DamagedTable, Table
from pdpp_pipeline.store.lake.plan import Plan, move_files
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger import gaps, schema, streams
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.store.traces.store import Trace, sequence_of, traces_of


def rebuild(home: Home, name: str, manifest: Manifest | None) -> int:
    """Returns the number of runs. The caller holds the lock.

    The new tables are built aside, so readers see the old ones until each is swapped. Runs that
    the ledger lacks are entered, so a lost ledger comes back too.
    """
    traces = [t for t in traces_of(home, name) if _has_anything_to_land(t)]
    with open_ledger(home, name) as ledger:
        entered = {run.run_id: run for run in latest_runs(ledger)}
    usable = {trace.run_id for trace in traces if trace.exists}
    needed = {run_id for run_id, run in entered.items() if run.changed_the_lake}
    if lost := sorted((needed | ({t.run_id for t in traces} - entered.keys())) - usable):
        raise PdppError(
            f"{name} cannot be rebuilt, since the trace of {lost[0]} is gone from {home.traces}"
            f" ({len(lost)} in all), and its rows would be lost. Restore it from a backup."
        )
    traces = [trace for trace in traces if trace.run_id in usable]
    refuse_newer_tables(home, name)
    scratch = rebuild_folder(home, name)
    remove_folder(scratch)
    try:
        builder = _Builder(scratch, _with_former_streams(manifest, traces))
        _build_and_adopt(home, name, builder, traces, entered.keys())
    finally:
        shutil.rmtree(scratch, ignore_errors=True)  # Above all when it has filled the disk.
    close_run(home, name)
    rebuild_marker(home, name).unlink()
    return len(traces)


def rebuild_folder(home: Home, name: str) -> Path:
    return home.staging / f"{name}.rebuild"


def refuse_newer_tables(home: Home, name: str) -> None:
    """Before they are replaced or rewritten. Reading a layout checks its version."""
    for path in Tables(home.lake / name).live_folders():
        with suppress(DamagedTable):
            _ = Table(path).layout


def _build_and_adopt(
    home: Home, name: str, builder: "_Builder", traces: list[Trace], entered: Collection[str]
) -> None:
    """The marker comes with the first change. Before that, there is nothing to finish."""
    marker, journal = rebuild_marker(home, name), read_journal(home, name)
    facts: dict[str, streams.StreamFacts] = {}
    for trace in traces:
        run, plan = builder.land(trace)
        if trace.run_id not in entered:
            if not marker.exists():
                write_file(marker, b"")
            with open_ledger(home, name, write=True) as ledger:
                streams.store_stream_facts(ledger, facts)
                enter_run(ledger, trace, run, plan)
                for action in journal:
                    if action.after_sequence == sequence_of(trace.run_id):
                        apply_action(home, ledger, action)
        add_to_facts(facts, run, plan.streams)
    write_file(marker, b"")
    with committing(home, name):
        last = sequence_of(traces[-1].run_id) if traces else 0
        _adopt(builder.tables, Tables(home.lake / name), last)
        with open_ledger(home, name, write=True) as ledger:
            streams.store_stream_facts(ledger, facts)
            ledger.clear(schema.summaries)
        store_year_digests(home, name, again=True)


def _has_anything_to_land(trace: Trace) -> bool:
    notes = trace.notes()
    return notes.kind != "import" or notes.ending is not None  # Not a copy that was cut short.


def _with_former_streams(manifest: Manifest | None, traces: list[Trace]) -> Manifest | None:
    """A stream that is no longer declared keeps its table, as it was last declared."""
    if not traces:
        return None
    former: dict[str, Stream] = {}
    for trace in traces:
        former |= Trace(trace.home, trace.run_id).manifest.streams  # A copy that is not kept.
    latest = manifest or traces[-1].manifest
    return dataclasses.replace(latest, streams=former | latest.streams)


class _Builder:
    def __init__(self, scratch: Path, manifest: Manifest | None) -> None:
        self.tables = Tables(scratch / "lake")
        self._staging, self._manifest = scratch / "staging", manifest
        self._renamed: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)

    def land(self, trace: Trace) -> tuple[JudgedRun, Plan]:
        manifest, notes = self._manifest, trace.notes()
        assert manifest is not None
        key_rules = {
            name: ChangedKeyRule(new, old.primary_key, self._renamed[name, *old.primary_key])
            for name, old in trace.manifest.streams.items()
            if (new := manifest.streams[name].primary_key) != old.primary_key
        }
        start, ending = widened(trace.start, trace.manifest, manifest), notes.ending or UNFINISHED
        judge = Judge(manifest, start, notes.limits, ending.answered_at, key_rules)
        with open_ledger(trace.home, trace.connection) as ledger:
            sought = gaps.sought_keys(gaps.open_gaps(ledger))
        intake = Intake(trace, self.tables, self._staging, layouts_of(manifest), sought)
        feed_trace(trace.chunks(), judge, intake)
        run = JudgedRun(notes, manifest, trace.start, judge.verdict(ending))
        plan = intake.plan(run)
        plan.apply(self._staging, self.tables)
        return run, plan


def _adopt(built: Tables, target: Tables, sequence: int) -> None:
    for folder in sorted({*built.all_folders(), *target.all_folders_and_remains()}):
        new, path = Table(built.root / folder), target.root / folder
        try:
            old = Table(path)
        except DamagedTable:
            remove_folder(path)
            old = Table(path)
        if new.exists:
            move_files(new.files, new.path, path)
            old.commit(new.delta_schema, new.files, None, sequence)
        else:
            remove_folder(path)
