"""The pages about what is stored: health, streams, null fields, runs and traces."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.debugging import nulls
from pdpp_pipeline.debugging.diagnosis.crash import end_of_stderr
from pdpp_pipeline.debugging.diagnosis.diagnosing import diagnose
from pdpp_pipeline.debugging.excerpt import excerpt
from pdpp_pipeline.debugging.findings import Finding
from pdpp_pipeline.errors import PdppError, UsageError, explain
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.locks import is_locked
from pdpp_pipeline.home.settings.connection import Connection, load_connection, load_connections
from pdpp_pipeline.runs.pending import finish_interrupted_work
from pdpp_pipeline.runs.process.control import waiting_prompt
from pdpp_pipeline.runs.recovery import ready_for_audit
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs, run_at
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import Trace, find_trace, sequence_of
from pdpp_pipeline.store.trust import trust_of
from pdpp_pipeline.web.rendering import render

_RUNS_LISTED = 25
_STDERR_BYTES = 4000


class StreamHealth(Protocol):
    """The templates read the rest of `checks.health.StreamHealth` too."""

    @property
    def name(self) -> str: ...

    @property
    def rank(self) -> int: ...

    @property
    def findings(self) -> Mapping[str, Finding]: ...


Health = Callable[[Connection], Sequence[StreamHealth]]


@dataclass
class _Overview:
    name: str
    connection: Connection | None = None
    streams: dict[str, StreamHealth] = field(default_factory=dict)
    runs: list[RunResult] = field(default_factory=list)
    activity: str | None = None
    error: str | None = None

    @property
    def findings(self) -> list[Finding]:
        return [finding for stream in self.streams.values() for finding in stream.findings.values()]

    @property
    def rank(self) -> int:
        """Worst first."""
        if self.error or self.activity == "waiting" or (self.runs and self.runs[0].failed):
            return -1
        return min((stream.rank for stream in self.streams.values()), default=0)


@dataclass(frozen=True)
class Pages:
    home: Home
    health: Health

    def overview(self, _: Request) -> Response:
        finish_interrupted_work(self.home)
        overviews = [self._overview(*entry, 1) for entry in load_connections(self.home).items()]
        return render("overview", overviews=sorted(overviews, key=lambda s: (s.rank, s.name)))

    def connection(self, request: Request) -> Response:
        connection = self._connection(request)
        overview = self._overview(connection.name, connection, _RUNS_LISTED)
        return render("connection", overview=overview, trust=trust_of(connection))

    def stream(self, request: Request) -> Response:
        connection = self._connection(request)
        name = nulls.stream_named(connection, request.path_params["stream"]).name
        overview = self._overview(connection.name, connection, 1)
        if overview.error:
            raise PdppError(overview.error)
        if name not in overview.streams:
            raise UsageError(f"{connection.name} does not collect {name}. See its `streams`.")
        return render("stream", overview=overview, name=name, health=overview.streams[name])

    def why_null(self, request: Request) -> Response:
        connection, field = self._connection(request), request.query_params.get("field", "")
        with ready_for_audit(connection, lambda _: None):
            report = nulls.why_null(connection, request.path_params["stream"], field)
        return render("why_null", report=report, causes=nulls.CAUSES)

    def run(self, request: Request) -> Response:
        finish_interrupted_work(self.home)
        trace = find_trace(self.home, request.path_params["run_id"])
        result = _result_of(trace)
        offset = result.error.byte_offset if result and result.error else None
        return render(
            "run",
            trace=trace,
            result=result,
            diagnosis=diagnose(trace, self._findings) if result else None,
            excerpt=excerpt(trace, offset) if offset is not None and trace.exists else None,
            stderr=end_of_stderr(trace, _STDERR_BYTES),
        )

    def trace(self, request: Request) -> Response:
        trace = find_trace(self.home, request.path_params["run_id"])
        result, query = _result_of(trace), request.query_params
        fault = result.error if result else None
        at = query.get("at", str((fault and fault.byte_offset) or 0)).replace(",", "").strip()
        if not at.isdecimal() or len(at) > 18:
            raise UsageError("A place in a trace is a number of bytes, such as 1024.")
        return render(
            "trace",
            trace=trace,
            excerpt=excerpt(trace, int(at), query.get("field")),
            field=query.get("field"),
            fault=fault if fault and fault.byte_offset == int(at) else None,
        )

    def _findings(self, connection: Connection) -> list[Finding]:
        return [f for stream in self.health(connection) for f in stream.findings.values()]

    def _connection(self, request: Request) -> Connection:
        finish_interrupted_work(self.home)
        return load_connection(self.home, request.path_params["name"])

    def _overview(self, name: str, connection: Connection | UsageError, runs: int) -> _Overview:
        """One broken connection must not hide the others."""
        if isinstance(connection, UsageError):
            return _Overview(name, error=str(connection))
        overview = _Overview(name, connection)
        try:
            if is_locked(self.home, name):
                overview.activity = "waiting" if waiting_prompt(self.home, name) else "running"
            with open_ledger(self.home, name) as ledger:
                overview.runs = [run.result for run in latest_runs(ledger, runs)]
            overview.streams = {s.name.partition(".")[2]: s for s in self.health(connection)}
        except (PdppError, OSError) as error:
            overview.error = explain(error)
        return overview


def _result_of(trace: Trace) -> RunResult | None:
    """None while the run is in progress."""
    with open_ledger(trace.home, trace.connection) as ledger:
        stored = run_at(ledger, sequence_of(trace.run_id))
    return stored.result if stored else None
