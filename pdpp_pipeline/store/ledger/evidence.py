"""What one judged run proves about the ground that it went over."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.messages import Start, TimeRange
from pdpp_pipeline.protocol.verdict import Verdict
from pdpp_pipeline.store.traces.store import RunNotes

EVERYTHING = TimeRange()


@dataclass(frozen=True)
class JudgedRun:
    notes: RunNotes
    manifest: Manifest
    start: Start
    verdict: Verdict

    @property
    def id(self) -> str:
        return self.notes.run_id

    @property
    def time(self) -> datetime:
        return self.notes.ended_at or self.notes.started_at

    @cached_property
    def full_within(self) -> dict[str, TimeRange]:
        """The streams that were collected from nothing to their end, and over which period."""
        if self.start.collection_mode not in ("full_refresh", "incremental"):
            return {}  # A trace that came without its START.
        if self.notes.kind == "webhook":
            return {}
        return {
            scope.name: scope.time_range or EVERYTHING
            for scope in self.start.scope.streams
            if scope.name in self.verdict.finished
            and scope.name in self.manifest.streams
            and not scope.resources
            and self._had_no_cursor(scope.name)
        }

    @property
    def incremental_streams(self) -> set[str]:
        """Those that this run finished, going on from a cursor."""
        if self.start.collection_mode != "incremental" or self.notes.kind == "webhook":
            return set()
        return set(self.verdict.finished) - self.full_within.keys()

    def is_whole(self, stream: str) -> bool:
        return self.full_within.get(stream) == EVERYTHING

    def worked_on(self, stream: str) -> bool:
        """A connector whose input is missing may succeed in silence. That covers nothing."""
        report = self.verdict.report
        return (
            report.received[stream] > 0
            or any(coverage.stream == stream for _, coverage in report.coverage)
            or any(covered.stream in (None, stream) for _, covered in report.covered)
            or (self.notes.kind == "full" and stream in report.cursors)
        )

    @cached_property
    def starting_point(self) -> str:
        """Equal for two runs that began at the same cursors, with the same scope."""
        scope = [(s.name, s.time_range and s.time_range.bounds) for s in self.start.scope.streams]
        text = json.dumps([self.start.state, scope], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _had_no_cursor(self, name: str) -> bool:
        if not self.start.state:
            return True
        # A connector may keep one stream's cursor under another's name, so only the manifest
        # can vouch for a stream while others have cursors.
        stream = self.manifest.streams[name]
        return stream.incremental is False and not self.start.state.keys() & {name, *stream.parents}
