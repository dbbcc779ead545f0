"""The pages about what is stored: health, streams, null fields, runs and traces."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.checks.connection_health import ConnectionHealth, health_of, health_of_all
from pdpp_pipeline.checks.stderr import end_of_stderr
from pdpp_pipeline.debugging import nulls
from pdpp_pipeline.debugging.diagnosis.diagnosing import diagnose
from pdpp_pipeline.debugging.excerpt import excerpt
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import Connection, load_connection
from pdpp_pipeline.runs.pending import finish_interrupted_work
from pdpp_pipeline.runs.recovery import ready_for_audit
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs, run_at
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import Trace, find_trace, sequence_of
from pdpp_pipeline.store.trust import trust_of
from pdpp_pipeline.web.rendering import render

_RUNS_LISTED = 25
_STDERR_BYTES = 4000


@dataclass(frozen=True)
class Pages:
    home: Home

    def overview(self, _: Request) -> Response:
        finish_interrupted_work(self.home)
        connections = sorted(
            health_of_all(self.home), key=lambda health: (health.rank, health.name)
        )
        return render("overview", connections=connections)

    def connection(self, request: Request) -> Response:
        connection = self._connection(request)
        health, runs = health_of(connection.name, connection), []
        if health.last_run:
            with open_ledger(self.home, connection.name) as ledger:
                runs = [run.result for run in latest_runs(ledger, _RUNS_LISTED)]
        return render("connection", health=health, runs=runs, trust=trust_of(connection))

    def stream(self, request: Request) -> Response:
        health, name = self._stream_health(request)
        return render("stream", health=health, name=name, stream=health.streams[name])

    def summary(self, request: Request) -> Response:
        """For a link from Dagster in a browser with no token: only what Dagster shows too."""
        params, name, result = request.path_params, None, None
        if "stream" in params:
            health, name = self._stream_health(request)
        else:
            finish_interrupted_work(self.home)
            trace = find_trace(self.home, params["run_id"]) if "run_id" in params else None
            (health,) = health_of_all(self.home, [trace.connection if trace else params["name"]])
            result = _result_of(trace) if trace else None
        run = result or health.last_run
        return render("summary", health=health, name=name, run=run, port=request.url.port)

    def why_null(self, request: Request) -> Response:
        connection, field = self._connection(request), request.query_params.get("field", "")
        with ready_for_audit(connection, lambda _: None):
            report = nulls.why_null(connection, request.path_params["stream"], field)
        return render("why_null", report=report, causes=nulls.CAUSES)

    def run(self, request: Request) -> Response:
        finish_interrupted_work(self.home)
        trace = find_trace(self.home, request.path_params["run_id"])
        result = _result_of(trace)
        check, stream = map(request.query_params.get, ("check", "stream"))
        offset = result.error.byte_offset if result and result.error else None
        return render(
            "run",
            trace=trace,
            result=result,
            asked=check and " on ".join(filter(None, (check, stream))),
            diagnosis=diagnose(trace, check=check, stream=stream) if result else None,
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

    def _connection(self, request: Request) -> Connection:
        finish_interrupted_work(self.home)
        return load_connection(self.home, request.path_params["name"])

    def _stream_health(self, request: Request) -> tuple[ConnectionHealth, str]:
        connection = self._connection(request)
        name = nulls.stream_named(connection, request.path_params["stream"]).name
        health = health_of(connection.name, connection)
        if health.connection is None:
            raise PdppError(health.notices[0].text)
        if name not in health.streams:
            raise UsageError(f"{connection.name} does not collect {name}. See its `streams`.")
        return health, name


def _result_of(trace: Trace) -> RunResult | None:
    """None while the run is in progress."""
    with open_ledger(trace.home, trace.connection) as ledger:
        stored = run_at(ledger, sequence_of(trace.run_id))
    return stored.result if stored else None
