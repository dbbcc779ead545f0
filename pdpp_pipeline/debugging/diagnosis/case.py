"""The evidence about one run, each piece read when a rule first asks for it."""

from dataclasses import dataclass
from functools import cached_property

from pdpp_pipeline.checks.stderr import end_of_stderr, last_refusal, status_in
from pdpp_pipeline.debugging.diagnosis.changes import Changes, changes_between
from pdpp_pipeline.debugging.diagnosis.crash import Crash, crash_of
from pdpp_pipeline.debugging.diagnosis.peers import Peer, failing_alike
from pdpp_pipeline.debugging.diagnosis.symptoms import Symptom
from pdpp_pipeline.debugging.spans.outline import Placed, failures, outline
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.spans import model as spans
from pdpp_pipeline.runs.spans.store import read_spans
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import run_at
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import RunNotes, Trace, sequence_of

_RUNS_TO_LOOK_BACK = 1000


@dataclass
class Case:
    connection: Connection | None  # None when its settings no longer load.
    trace: Trace
    result: RunResult
    symptoms: list[Symptom]  # Empty for a failed run, whose fault comes first.
    all_symptoms: list[Symptom]  # Those of other checks too, which may explain the first.

    @cached_property
    def origin(self) -> Trace:
        """The run in which the trouble began."""
        return Trace(self.trace.home, self.symptoms[0].runs[0]) if self.symptoms else self.trace

    @cached_property
    def notes(self) -> RunNotes:
        return self.origin.notes()

    @property
    def ending(self) -> Ending:
        return self.notes.ending or Ending()

    @cached_property
    def last_good(self) -> Trace | None:
        """A partial run is good too: some connections always have a gap."""
        before = sequence_of(self.origin.run_id) - 1
        with open_ledger(self.trace.home, self.trace.connection) as ledger:
            for sequence in range(before, max(before - _RUNS_TO_LOOK_BACK, 0), -1):
                if (run := run_at(ledger, sequence)) and not run.result.failed:
                    trace = Trace(self.trace.home, run.run_id)
                    if trace.beside("run.json").exists():
                        return trace
        return None

    @cached_property
    def changes(self) -> Changes:
        return changes_between(self.last_good, self.origin) if self.last_good else Changes()

    @cached_property
    def crash(self) -> Crash | None:
        """A traceback counts only if the process ended by itself, and badly."""
        ended_badly = self.ending.exit_code and not self.ending.stop
        return crash_of(self.trace) if self.result.error and ended_badly else None

    @cached_property
    def spans(self) -> list[Placed]:
        return outline(read_spans(self.origin))

    @cached_property
    def failed_span(self) -> Placed | None:
        """Of the run's own failure: a request that worked on another try is none."""
        return next(iter(failures(self.spans)), None) if self.result.error else None

    @property
    def lacks_a_field(self) -> bool:
        """Whether the connector crashed on a key that its own code spells out."""
        attributes = self.failed_span.span.attributes if self.failed_span else {}
        return attributes.get("exception.type") == "KeyError" and spans.ERROR_FIELD in attributes

    @cached_property
    def http_status(self) -> int | None:
        status = self.failed_span and self.failed_span.span.attributes.get(spans.HTTP_STATUS)
        if isinstance(status, int) and status >= 400:
            return status
        said = self.result.error and status_in(self.result.error.message)
        return said or (self.crash.http_status if self.crash else None)

    @property
    def ends_in_mid_line(self) -> bool:
        """Also where only the last line's newline is missing."""
        fault = self.result.error
        if fault and fault.code == "no_done" and fault.byte_offset and self.trace.exists:
            return bool(self.trace.line_at(fault.byte_offset - 1))
        return fault is not None and fault.code == "cut_off"

    @cached_property
    def logged_status(self) -> int | None:
        """Of the failed request that the log ends with, before any traceback."""
        fault = self.result.error
        if fault is None or self.ending.stop not in (None, "fault"):
            return None
        log = end_of_stderr(self.trace).partition("Traceback (most recent call last)")[0]
        if fault.code == "unreadable_line" and self.ending.exit_code and self.trace.exists:
            log = self.trace.line_at(fault.byte_offset or 0)[:1000].decode(errors="replace")
        refusal = last_refusal(log)
        # After a retry, an exit with status 0 says that the request went through.
        is_final = refusal and (self.ending.exit_code or refusal.gave_up or not refusal.will_retry)
        return refusal.status if refusal and is_final else None

    @cached_property
    def peers(self) -> list[Peer]:
        """Empty unless they make a pattern: three connectors, or two that both used to work."""
        peers = failing_alike(self.connection, self.result) if self.connection else []
        both_worked = self.last_good is not None and any(peer.worked_before for peer in peers)
        return peers if len(peers) >= 2 or both_worked else []
