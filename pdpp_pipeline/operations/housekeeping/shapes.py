"""What a run told the ledger, apart from its records, its cursors and its time."""

import hashlib
import json

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.runs.feeding import feed_trace
from pdpp_pipeline.runs.replay import UNFINISHED
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.ledger.runs import StoredRun
from pdpp_pipeline.store.ledger.summaries import remembered
from pdpp_pipeline.store.ledger.totals import total_id
from pdpp_pipeline.store.traces.store import Trace

_VERSION = "1"  # Raise it when the shape of the same run would come out differently.


class Shape(msgspec.Struct):
    """Of two runs with one digest, the later says again all that the earlier said."""

    digest: str
    incremental_streams: list[str]


def judged(trace: Trace) -> JudgedRun:
    notes = trace.notes()
    ending = notes.ending or UNFINISHED
    judge = Judge(trace.manifest, trace.start, notes.limits, ending.answered_at)
    feed_trace(trace.chunks(), judge, None)
    return JudgedRun(notes, trace.manifest, trace.start, judge.verdict(ending))


def shapes_of(home: Home, name: str, runs: dict[str, StoredRun]) -> dict[str, Shape]:
    """Each trace is read once in its life."""
    return remembered(
        home,
        name,
        "run shapes",
        dict.fromkeys(runs, _VERSION),
        Shape,
        lambda run_ids: {i: _shape(judged(Trace(home, i)), runs[i]) for i in run_ids},
    )


def _shape(run: JudgedRun, stored: StoredRun) -> Shape:
    notes, verdict, report = run.notes, run.verdict, run.verdict.report
    said = [
        run.manifest.document,
        msgspec.to_builtins(run.start.scope),
        [notes.kind, notes.all_streams, notes.since, notes.reads_files, notes.accepted_gaps],
        [verdict.status, sorted(verdict.finished), sorted(verdict.cursors)],
        sorted(gap.id for gap in verdict.gaps),
        sorted(map(str, report.left_out)),
        # A full collection is evidence even when it changes no row.
        {stream: msgspec.to_builtins(stored.years.get(stream)) for stream in run.full_within},
        # So are the quiet runs that freeze a year, between those that change it.
        [notes.freezes_years, notes.freezes_years and stored.changed_the_lake],
        # A total about one run is made good only by one at least as large.
        [
            [total_id(total), total.withdrawn]
            + ([total.value, report.received[total.stream]] if total.basis == "run" else [])
            for _, total in report.totals
        ],
        [[c.stream, c.state_stream, c.considered, c.covered] for _, c in report.coverage],
    ]
    digest = hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()
    return Shape(digest, sorted(run.incremental_streams))
