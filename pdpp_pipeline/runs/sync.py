"""A live run: lock, build START, record, judge the lines as they come, land, settle."""

import dataclasses
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.clock import Clock, system_clock
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.declared import properties, secret_names
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.commit import begin, settle
from pdpp_pipeline.runs.feeding import rare_garbage_collection
from pdpp_pipeline.runs.inputs import input_state, reads_files
from pdpp_pipeline.runs.intake import Intake
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.notices import send_notice_in_background
from pdpp_pipeline.runs.planning import plan_start, wanted_streams
from pdpp_pipeline.runs.policy import login_refusal
from pdpp_pipeline.runs.process import control
from pdpp_pipeline.runs.process.attach_policy import Policy, is_enabled
from pdpp_pipeline.runs.process.attach_routes import ROUTES_WHEN_OFF, AttachDesk
from pdpp_pipeline.runs.process.blob_endpoint import BlobEndpoint
from pdpp_pipeline.runs.process.browser import browser_bindings
from pdpp_pipeline.runs.process.child import Process
from pdpp_pipeline.runs.process.dependencies import dependency_versions
from pdpp_pipeline.runs.process.dialogue import Dialogue, gap_page
from pdpp_pipeline.runs.process.interrupts import deferred_interrupts
from pdpp_pipeline.runs.process.launch import Launch, prepare
from pdpp_pipeline.runs.process.live_events import LiveEvents
from pdpp_pipeline.runs.process.masking import Secrets
from pdpp_pipeline.runs.process.recorder import Recorder
from pdpp_pipeline.runs.process.tee import tee
from pdpp_pipeline.runs.recovery import bring_up_to_date
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sharing import commit_so_far, share_ended_run, shared_while_running
from pdpp_pipeline.runs.spans.collecting import (
    BatchSpans,
    adopt_connector_spans,
    connector_variables,
    note_cursors_read,
)
from pdpp_pipeline.runs.spans.export import export_if_asked
from pdpp_pipeline.runs.spans.log import SpanLog
from pdpp_pipeline.runs.spans.outcome import harmless
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import StoredGap, open_gaps
from pdpp_pipeline.store.ledger.runs import last_sequence
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.store import RunNotes, Trace, new_run_id


def sync(
    connection: Connection,
    request: RunRequest | None = None,
    observer: Observer | None = None,
    clock: Clock = system_clock,
) -> RunResult:
    """A UsageError or a BusyError means that nothing was started."""
    home, name = connection.home, connection.name
    request, observer = request or RunRequest(), observer or Observer()
    launch, home_settings = prepare(connection), read_config(home).settings
    with ExitStack() as once_unlocked, locked(home, name), ExitStack() as stack:
        bring_up_to_date(connection, observer.warn)
        commit_so_far(home, name)
        now, began_ns = clock(), time.time_ns()
        with open_ledger(home, name) as ledger:
            sequence = last_sequence(ledger) + 1
            start = plan_start(connection, ledger, request, new_run_id(name, sequence, now), now)
            if start is None:
                remark = "There was nothing to collect, so the connector was not started."
                return RunResult(
                    run_id=None, connection=name, status="succeeded", notes=[remark], skipped=True
                )
            signs_in = not (request.ignore_login_limit or request.cassette or request.deliveries)
            if signs_in and (refusal := login_refusal(connection, ledger, now)):
                raise UsageError(refusal)
            gaps, planned_ns = open_gaps(ledger), time.time_ns()
        trace = Trace(home, start.run_id)
        launch = stack.enter_context(browser_bindings(connection, launch))
        launch = _with_http_tools(connection, launch, request, trace, stack)
        notes = _notes(connection, request, start, sequence, now, gaps)
        notes.dependencies = dependency_versions(connection, launch)
        asked = {scope.name for scope in start.scope.streams}
        details = [
            stored
            for stored in gaps
            if stored.gap.kind == "detail"
            and stored.gap.stream in asked
            and stored.id not in notes.accepted_gaps
        ]
        start.bindings, start.connector_options = launch.bindings, launch.options
        start.detail_gaps = gap_page(details, start.run_id)
        start.webhook_deliveries = list(request.deliveries) or msgspec.UNSET
        run = _LiveRun(connection, trace, notes, launch, observer, start, details)
        copy = stack.enter_context(tee(trace, observer))
        interrupted = stack.enter_context(deferred_interrupts())
        stack.enter_context(run.reachable(is_enabled(home_settings)))
        run.begin()
        once_unlocked.callback(export_if_asked, trace, home_settings, observer.warn)
        note_cursors_read(run.spans, start, began_ns, planned_ns)
        with shared_while_running(trace, run.prompts, interrupted):
            ending = run.collect(interrupted, copy)
        return run.settle(ending, clock())


class _LiveRun:
    def __init__(
        self,
        connection: Connection,
        trace: Trace,
        notes: RunNotes,
        launch: Launch,
        observer: Observer,
        start: Start,
        details: list[StoredGap],
    ) -> None:
        self._connection, self._trace, self._notes = connection, trace, notes
        self._launch, self._observer, self._start = launch, observer, start
        self._secrets = Secrets(launch.secrets)
        self._dialogue = Dialogue(
            connection, start.run_id, details, self._secrets, observer, self._tell
        )
        self._judge = Judge(connection.manifest, start, notes.limits, self._dialogue.answered_at)
        self._intake: Intake | None = None
        self._events: LiveEvents | None = None
        self.prompts = self._dialogue.desk
        self.spans = SpanLog(trace, connection.manifest.key)
        self._batch_spans = BatchSpans(self.spans, start)

    @contextmanager
    def reachable(self, can_attach: bool) -> Iterator[None]:
        """For `pdpp answer`, and for those who attach."""
        connection, prompts = self._connection, self.prompts
        if not can_attach:
            with control.serving(
                connection.home, connection.name, prompts.routes | ROUTES_WHEN_OFF
            ):
                yield
            return
        policy, report = Policy(self._secrets), self._judge.report
        self._events = LiveEvents(connection, self._trace.run_id, policy, report, prompts)
        desk = AttachDesk(self._events)
        with control.serving(connection.home, connection.name, prompts.routes | desk.routes):
            try:
                yield
            except Exception:
                self._events.finish(None)
                raise
            finally:
                desk.let_consumers_finish()

    def begin(self) -> None:
        connection = self._connection
        self._intake = begin(self._trace, self._notes, connection.manifest, self._stored())
        connection.home.work(connection.name).mkdir(mode=0o700, parents=True, exist_ok=True)
        self._observer.inform(f"Run {self._trace.run_id} is recorded in {self._trace.path}.")

    def collect(self, interrupted: threading.Event, copy: Callable[[bytes], None]) -> Ending:
        connection, launch = self._connection, self._launch
        with (
            BlobEndpoint(BlobStore(connection.home, connection.name)) as blobs,
            rare_garbage_collection(),
            ExitStack() as cleanup,
        ):
            self._secrets.add(blobs.token)
            env = launch.env | blobs.env | connector_variables(self.spans)
            try:
                process = Process(launch.command, launch.cwd, env)
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                detail = f"{launch.command[0]} could not be started: {cause}. Correct the command."
                return Ending(stop="not_started", detail=detail)
            cleanup.callback(self._close_spans)
            cleanup.callback(process.close)
            self._notes.process = process.identity
            self._trace.save(self._notes)
            recorder = Recorder(
                process,
                self._trace,
                self._judge,
                self._dialogue,
                blobs,
                self._secrets,
                connection.settings,
                interrupted,
                self._take,
                tee=copy,
            )
            if self._events:
                self._events.connector_started()
                recorder.on_reply = self._events.replied
            return recorder.record(_line(self._start))

    def settle(self, ending: Ending, now: datetime) -> RunResult:
        self._notes.ending, self._notes.ended_at = ending, now
        self._trace.save(self._notes)
        if self._events:
            self._events.connector_ended(ending)
        share_ended_run(self._trace)
        judged = (self._judge, self._intake) if self._intake else None
        result = settle(self._trace, self._notes, judged)
        if self._events:
            self._events.finish(result)
        return result

    def _take(self, batch: Batch) -> None:
        self._observer.progress(batch, self._judge.report)
        with harmless():
            self._batch_spans.take(batch)
            if self._events:
                self._events.take(batch)
        try:
            if self._intake is not None:
                self._intake.add(batch)
        except Exception as error:
            # The recording goes on, since another try may cost a login. Landing is tried again
            # from the trace, and an error that lasts is raised then.
            self._observer.warn(f"Landing is put off until the run ends ({type(error).__name__}).")
            self._intake = None

    def _close_spans(self) -> None:
        with harmless():
            self._batch_spans.close()
            adopt_connector_spans(self.spans, self._secrets.mask_text)

    def _tell(self, text: str) -> None:
        title = f"pdpp: {self._connection.name} needs you"
        send_notice_in_background(self._connection.home, title, text, self._observer.warn)

    def _stored(self) -> bytes:
        start = self._start
        hidden = {*secret_names(self._connection.manifest), *self._connection.settings.secrets}
        options = {k: "***" if k in hidden else v for k, v in start.connector_options.items()}
        line = _line(msgspec.structs.replace(start, connector_options=options))
        for secret in self._secrets.distinctive:
            line = line.replace(secret, b"*" * len(secret))
        return line


def _line(start: Start) -> bytes:
    # The standard encoder, since a cursor may hold a lone surrogate.
    document = msgspec.to_builtins(msgspec.structs.replace(start, state=None))
    return json.dumps({**document, "state": start.state}).encode() + b"\n"


def _notes(
    connection: Connection,
    request: RunRequest,
    start: Start,
    sequence: int,
    now: datetime,
    gaps: list[StoredGap],
) -> RunNotes:
    settings, files = connection.settings, input_state(connection)
    return RunNotes(
        run_id=start.run_id,
        connection=connection.name,
        sequence=sequence,
        kind=request.kind,
        started_at=now,
        limits=settings.limits,
        trigger="cassette" if request.cassette else request.trigger,
        dagster_run_id=request.dagster_run_id,
        freezes_years=settings.freeze_years,
        reads_files=reads_files(connection),
        all_streams=request.streams is None
        or {
            name
            for name in wanted_streams(connection)
            if not request.years or connection.manifest.streams[name].consent_time_field
        }.issubset(request.streams),
        accepted_gaps=[
            stored.id
            for stored in gaps
            if settings.acceptance("no_open_gaps", stored.gap.stream, id=stored.id)
        ],
        retried_gaps=list(request.retried_gaps),
        input_seen=files.fingerprint if files else None,
        since=settings.since.isoformat() if settings.since else None,
    )


def _with_http_tools(
    connection: Connection, launch: Launch, request: RunRequest, trace: Trace, stack: ExitStack
) -> Launch:
    if request.record_http:
        env = launch.env | {"PDPP_RECORD_HTTP": str(trace.cassette)}
        launch = dataclasses.replace(launch, env=env)
    if request.cassette is not None:
        from pdpp_pipeline.runs.cassettes import replay_server

        if "base_url" not in properties(connection.manifest.options_schema):
            raise UsageError("This connector has no option base_url, so it cannot read a cassette.")
        options = launch.options | {
            "base_url": stack.enter_context(
                replay_server(request.cassette, connector=connection.manifest.key)
            )
        }
        launch = dataclasses.replace(
            launch, options=options, env=launch.env | {"PDPP_REPLAYING": "1"}
        )
    return launch
