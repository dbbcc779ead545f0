"""Recording a live run: the connector's output goes to the trace, the judge and the spool."""

import dataclasses
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

import msgspec
from msgspec import UNSET

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.clock import Clock
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.declared import properties, secret_names
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.protocol.report import Ending, Report
from pdpp_pipeline.runs.commit import begin_run
from pdpp_pipeline.runs.feeding import rare_garbage_collection
from pdpp_pipeline.runs.intake import Intake
from pdpp_pipeline.runs.listeners import Listener, Observer, notify
from pdpp_pipeline.runs.notices import send_notice_in_background
from pdpp_pipeline.runs.planning import RunPlan
from pdpp_pipeline.runs.process.blob_endpoint import BlobEndpoint
from pdpp_pipeline.runs.process.browser import browser_bindings
from pdpp_pipeline.runs.process.child import Process
from pdpp_pipeline.runs.process.dependencies import dependency_versions
from pdpp_pipeline.runs.process.dialogue import Dialogue, gap_page
from pdpp_pipeline.runs.process.interrupts import deferred_interrupts
from pdpp_pipeline.runs.process.launch import Launch
from pdpp_pipeline.runs.process.masking import Secrets
from pdpp_pipeline.runs.process.recorder import Recorder
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.traces.store import Trace


@contextmanager
def open_recording(
    connection: Connection, request: RunRequest, plan: RunPlan, launch: Launch, observer: Observer
) -> Iterator["Recording"]:
    """Starts what the connector is promised, and puts off Ctrl-C until its output is safe."""
    trace = Trace(connection.home, plan.start.run_id)
    with ExitStack() as stack:
        launch = stack.enter_context(browser_bindings(connection, launch))
        launch = _with_http_tools(connection, launch, request, trace, stack)
        plan.notes.dependencies = dependency_versions(connection, launch)
        plan.start.bindings, plan.start.connector_options = launch.bindings, launch.options
        plan.start.detail_gaps = gap_page(plan.detail_gaps, trace.run_id)
        if digests := Forgotten.of(connection.home, connection.name).key_digests:
            keys = {stream: sorted(of_stream) for stream, of_stream in digests.items()}
            plan.start.forgotten = {"salt": connection.home.id, "keys": keys}
        interrupted = stack.enter_context(deferred_interrupts())
        yield Recording(connection, trace, plan, launch, observer, interrupted)


class Recording:
    def __init__(
        self,
        connection: Connection,
        trace: Trace,
        plan: RunPlan,
        launch: Launch,
        observer: Observer,
        interrupted: threading.Event,
    ) -> None:
        self.connection, self.trace, self.secrets = connection, trace, Secrets(launch.secrets)
        self._start, self._notes, self._launch = plan.start, plan.notes, launch
        self._observer, self._interrupted = observer, interrupted
        self.dialogue = Dialogue(
            connection, trace.run_id, plan.detail_gaps, self.secrets, observer, self._tell_owner
        )
        answered_at = self.dialogue.answered_at
        self.judge = Judge(connection.manifest, plan.start, plan.notes.limits, answered_at)

    def record(
        self, listeners: Sequence[Listener], variables: Mapping[str, str], clock: Clock
    ) -> tuple[Judge, Intake] | None:
        """Runs the connector to its end. None means that the trace must be read again to land."""
        connection, trace, notes = self.connection, self.trace, self._notes
        home = connection.home
        intake = begin_run(trace, notes, connection.manifest, self._start_without_secrets())
        home.work(connection.name).mkdir(mode=0o700, parents=True, exist_ok=True)
        self._observer.inform(f"Run {trace.run_id} is recorded in {trace.path}.")
        notify(listeners, lambda listener: listener.began())
        spooling = _Spooling(intake, self._observer)
        with home.backend.recording(trace.run_id, self.dialogue.prompts, self._interrupted):
            ending = self._run_connector(listeners, spooling, variables)
        notes.ending, notes.ended_at = ending, clock()
        trace.save(notes)
        notify(listeners, lambda listener: listener.connector_ended(ending))
        home.backend.commit_trace(trace.run_id)
        return (self.judge, intake) if spooling.is_whole else None

    def _run_connector(
        self, listeners: Sequence[Listener], spooling: "_Spooling", variables: Mapping[str, str]
    ) -> Ending:
        connection, launch = self.connection, self._launch
        store = BlobStore(connection.home, connection.name)
        with BlobEndpoint(store) as blobs, rare_garbage_collection():
            self.secrets.add(blobs.token)
            try:
                process = Process(
                    launch.command, launch.cwd, launch.env | blobs.env | {**variables}
                )
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                detail = f"{launch.command[0]} could not be started: {cause}. Correct the command."
                return Ending(stop="not_started", detail=detail)
            with closing(process):
                self._notes.process = process.identity
                self.trace.save(self._notes)
                notify(listeners, lambda listener: listener.connector_started())
                recorder = Recorder(
                    process,
                    self.trace,
                    self.judge,
                    self.dialogue,
                    blobs,
                    self.secrets,
                    connection.settings,
                    self._interrupted,
                    [*listeners, spooling],
                    spooling.intake,
                )
                return recorder.record(_line(self._start))

    def _tell_owner(self, text: str) -> None:
        title = f"pdpp: {self.connection.name} needs you"
        send_notice_in_background(self.connection.home, title, text, self._observer.warn)

    def _start_without_secrets(self) -> bytes:
        start = self._start
        hidden = {*secret_names(self.connection.manifest), *self.connection.settings.secrets}
        options = {k: "***" if k in hidden else v for k, v in start.connector_options.items()}
        line = _line(msgspec.structs.replace(start, connector_options=options, forgotten=UNSET))
        for secret in self.secrets.distinctive:
            line = line.replace(secret, b"*" * len(secret))
        return line


class _Spooling(Listener):
    """Hands each batch to the intake. It comes last, since the intake changes the batch."""

    def __init__(self, intake: Intake, observer: Observer) -> None:
        self.intake, self._observer, self.is_whole = intake, observer, True

    def progress(self, batch: Batch, report: Report) -> None:
        try:
            if self.is_whole:
                self.intake.add(batch)
        except Exception as error:
            # The recording goes on, since another try may cost a login. Landing is tried again
            # from the trace, and an error that lasts is raised then.
            self.is_whole = False
            self._observer.warn(f"Landing is put off until the run ends ({type(error).__name__}).")


def _line(start: Start) -> bytes:
    # The standard encoder, since a cursor may hold a lone surrogate.
    document = msgspec.to_builtins(msgspec.structs.replace(start, state=None))
    return json.dumps({**document, "state": start.state}).encode() + b"\n"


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
