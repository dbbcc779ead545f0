"""A live run: lock, build START, record, judge the lines as they come, land, settle."""

import dataclasses
import json
import threading
from contextlib import ExitStack
from datetime import datetime

import msgspec

from pdpp_pipeline.blobs import BlobStore
from pdpp_pipeline.clock import Clock, system_clock
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.ledger.database import open_ledger
from pdpp_pipeline.ledger.gaps import StoredGap, open_gaps
from pdpp_pipeline.ledger.runs import last_sequence
from pdpp_pipeline.locks import locked
from pdpp_pipeline.notices import send_notice_in_background
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.results import RunResult
from pdpp_pipeline.runs.inputs import input_state, reads_files
from pdpp_pipeline.runs.intake import Intake, rare_garbage_collection
from pdpp_pipeline.runs.planning import plan_start, wanted_streams
from pdpp_pipeline.runs.policy import login_refusal
from pdpp_pipeline.runs.recovery import bring_up_to_date
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.settling import begin, settle
from pdpp_pipeline.runtime import control
from pdpp_pipeline.runtime.blob_endpoint import BlobEndpoint
from pdpp_pipeline.runtime.browser import browser_bindings
from pdpp_pipeline.runtime.dependencies import dependency_versions
from pdpp_pipeline.runtime.dialogue import Dialogue, gap_page
from pdpp_pipeline.runtime.interrupts import deferred_interrupts
from pdpp_pipeline.runtime.masking import Secrets
from pdpp_pipeline.runtime.observer import Observer
from pdpp_pipeline.runtime.preflight import Launch, prepare
from pdpp_pipeline.runtime.process import Process
from pdpp_pipeline.runtime.recorder import Recorder
from pdpp_pipeline.settings.connection import Connection
from pdpp_pipeline.settings.declared import properties, secret_names
from pdpp_pipeline.traces.store import RunNotes, Trace, new_run_id


def sync(
    connection: Connection,
    request: RunRequest | None = None,
    observer: Observer | None = None,
    clock: Clock = system_clock,
) -> RunResult:
    """A UsageError or a BusyError means that nothing was started."""
    home, name = connection.home, connection.name
    request, observer = request or RunRequest(), observer or Observer()
    launch = prepare(connection)
    with locked(home, name), ExitStack() as stack:
        bring_up_to_date(connection, observer.warn)
        now = clock()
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
            gaps = open_gaps(ledger)
        trace = Trace(home, start.run_id)
        launch = stack.enter_context(browser_bindings(connection, launch))
        launch = _with_http_tools(connection, launch, request, trace, stack)
        notes = _notes(connection, request, start, sequence, now, gaps)
        notes.dependencies = dependency_versions(connection, launch)
        run = _LiveRun(connection, trace, notes, launch, observer)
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
        interrupted = stack.enter_context(deferred_interrupts())
        judged = run.collect(start, details, interrupted)
        notes.ended_at = clock()
        trace.save(notes)
        return settle(trace, notes, judged)


class _LiveRun:
    def __init__(
        self,
        connection: Connection,
        trace: Trace,
        notes: RunNotes,
        launch: Launch,
        observer: Observer,
    ) -> None:
        self._connection, self._trace, self._notes = connection, trace, notes
        self._launch, self._observer = launch, observer
        self._secrets = Secrets(launch.secrets)
        self._intake: Intake | None = None

    def collect(
        self, start: Start, details: list[StoredGap], interrupted: threading.Event
    ) -> tuple[Judge, Intake] | None:
        """Fills in the notes. None means that the trace has to be read again."""
        connection, notes, launch = self._connection, self._notes, self._launch
        home, name = connection.home, connection.name
        self._intake = begin(self._trace, notes, connection.manifest, self._stored(start))
        home.work(name).mkdir(mode=0o700, parents=True, exist_ok=True)
        dialogue = Dialogue(
            connection, start.run_id, details, self._secrets, self._observer, self._tell
        )
        judge = Judge(connection.manifest, start, notes.limits, dialogue.answered_at)
        self._observer.inform(f"Run {start.run_id} is recorded in {self._trace.path}.")
        with (
            BlobEndpoint(BlobStore(home, name)) as blobs,
            control.serving(home, name, dialogue.desk.routes),
            rare_garbage_collection(),
        ):
            self._secrets.add(blobs.token)
            try:
                process = Process(launch.command, launch.cwd, launch.env | blobs.env)
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                detail = f"{launch.command[0]} could not be started: {cause}. Correct the command."
                notes.ending = Ending(stop="not_started", detail=detail)
                return None
            with ExitStack() as cleanup:
                cleanup.callback(process.close)
                notes.process = process.identity
                self._trace.save(notes)
                notes.ending = Recorder(
                    process,
                    self._trace,
                    judge,
                    dialogue,
                    blobs,
                    self._secrets,
                    connection.settings,
                    interrupted,
                    lambda batch: self._take(batch, judge),
                ).record(_line(start))
        return (judge, self._intake) if self._intake else None

    def _take(self, batch: Batch, judge: Judge) -> None:
        self._observer.progress(batch, judge.report)
        try:
            if self._intake is not None:
                self._intake.add(batch)
        except Exception as error:
            # The recording goes on, since another try may cost a login. Landing is tried again
            # from the trace, and an error that lasts is raised then.
            self._observer.warn(f"Landing is put off until the run ends ({type(error).__name__}).")
            self._intake = None

    def _tell(self, text: str) -> None:
        title = f"pdpp: {self._connection.name} needs you"
        send_notice_in_background(self._connection.home, title, text, self._observer.warn)

    def _stored(self, start: Start) -> bytes:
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
        from pdpp_pipeline.cassettes import replay_server

        if "base_url" not in properties(connection.manifest.options_schema):
            raise UsageError("This connector has no option base_url, so it cannot read a cassette.")
        options = launch.options | {
            "base_url": stack.enter_context(replay_server(request.cassette))
        }
        launch = dataclasses.replace(
            launch, options=options, env=launch.env | {"PDPP_REPLAYING": "1"}
        )
    return launch
