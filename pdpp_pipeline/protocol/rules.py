"""The rules for messages other than RECORD, and for records against their scope."""

from collections.abc import Iterator
from typing import Any

import msgspec

from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.manifest import Manifest, Stream
from pdpp_pipeline.protocol.moves import Violation
from pdpp_pipeline.protocol.report import Cursor, Report, Said
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.times import moment_of


class MessageRules:
    """Checks each message, and enters it into the report."""

    def __init__(self, manifest: Manifest, asked: set[str], report: Report) -> None:
        self._manifest, self._asked, self._report = manifest, asked, report
        self._covered_pairs: set[tuple[str, str]] = set()

    def stage(self, stream: str, cursor: Cursor) -> None:
        if stream not in self._asked:
            self._report.depart(f"{stream}: STATE for a stream that was not asked for", cursor.at)
            return
        if self._manifest.streams[stream].parents:
            self._report.depart(f"{stream}: STATE for a child stream", cursor.at)
        self._report.cursors[stream] = cursor

    def finish(self, done: Said[wire.Done], records: int) -> None:
        self._report.done = done
        claimed = done.message.records_emitted
        if claimed != records:
            problem = f"DONE says records_emitted {claimed}, but {records} records arrived"
            raise Violation("wrong_record_count", problem)

    def accept(self, said: Said[Any]) -> None:
        report = self._report
        match said.message:
            case wire.Progress():
                self._progress(said)
            case wire.Skip() as skip:
                if isinstance(skip.diagnostics, dict):  # It can hold a whole record.
                    skip.diagnostics = {"id": skip.diagnostics.get("id")}
                report.skips.append(said)
            case wire.DetailGap() as gap:
                self._require_asked("DETAIL_GAP", gap.stream)
                report.detail_gaps.append(said)
            case wire.DetailCoverage():
                self._coverage(said)
            case wire.GapRecovered():
                report.recovered.append(said)
            case wire.GapAttempted(gap_id=str(gap_id)):
                report.attempted.add(gap_id)

    def _progress(self, said: Said[wire.Progress]) -> None:
        at, progress = said
        report = self._report
        if isinstance(progress.covered, list):
            covered = msgspec.convert(progress.covered, list[wire.Covered])
            report.covered += [Said(at, ground) for ground in covered]
        report.totals += [Said(at, total) for total in progress.source_totals]
        for omission in progress.left_out:
            report.left_out[omission.stream, omission.reason] += omission.count

    def _coverage(self, said: Said[wire.DetailCoverage]) -> None:
        at, coverage = said
        name, parent = coverage.stream, coverage.state_stream
        self._require_asked("DETAIL_COVERAGE", name)
        self._require_asked("DETAIL_COVERAGE", parent)
        required = set(map(str, coverage.required_keys))
        for field in ("required_keys", "hydrated_keys", "gap_keys"):
            keys = [str(key) for key in getattr(coverage, field)]
            if len(set(keys)) < len(keys):
                raise Violation("bad_coverage", f"DETAIL_COVERAGE repeats a key in {field}")
            if not required.issuperset(keys):
                problem = f"DETAIL_COVERAGE has {field} that are not among required_keys"
                raise Violation("bad_coverage", problem)
        stream = self._manifest.streams[name]
        if stream.state_stream:
            self._report.depart(f"{name}: DETAIL_COVERAGE for a state_stream child", at)
        elif parent not in (name, *stream.parents):
            self._report.depart(f"{name}: DETAIL_COVERAGE for an undeclared parent", at)
        if (name, parent) in self._covered_pairs:
            self._report.depart(f"{name}: repeated DETAIL_COVERAGE", at)
        self._covered_pairs.add((name, parent))
        self._report.coverage.append(said)

    def _require_asked(self, kind: str, stream: str) -> None:
        if stream not in self._asked:
            raise Violation("out_of_scope", f"{kind} names {stream!r}, which is not in scope")


def scope_departures(
    stream: Stream, scope: wire.StreamScope, key: str, data: Json
) -> Iterator[str]:
    """Our scopes only save work, so a record outside one lands, and is noted."""
    if scope.resources and key not in scope.resources:
        yield "resources was ignored"
    if scope.fields and not data.keys() <= {*scope.fields, *stream.primary_key, *stream.required}:
        yield "fields was ignored"
    moment = moment_of(data.get(stream.consent_time_field or ""))
    if scope.time_range and moment and not scope.time_range.holds(moment):
        yield "time_range was ignored"
