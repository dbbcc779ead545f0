"""A live run, from top to bottom: plan, record, land, commit."""

from contextlib import ExitStack

from pdpp_pipeline.home.clock import Clock, system_clock
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.runs.archiving import live_archive
from pdpp_pipeline.runs.commit import commit_run
from pdpp_pipeline.runs.listeners import Observer, notify
from pdpp_pipeline.runs.planning import plan_run
from pdpp_pipeline.runs.process.attach_routes import attachable
from pdpp_pipeline.runs.process.launch import prepare
from pdpp_pipeline.runs.process.tee import tee
from pdpp_pipeline.runs.recording import open_recording
from pdpp_pipeline.runs.recovery import bring_up_to_date
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.spans.collecting import ConnectorSpans
from pdpp_pipeline.runs.spans.export import export_if_asked
from pdpp_pipeline.store.results import RunResult, nothing_to_collect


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
        home.backend.commit(name)

        plan = plan_run(connection, request, clock())
        if plan is None:
            return nothing_to_collect(name)

        run = stack.enter_context(open_recording(connection, request, plan, launch, observer))
        spans = ConnectorSpans(run.trace, connection.manifest.key, plan, run.secrets)
        listeners = [
            observer,
            spans,
            stack.enter_context(tee(run.trace, observer)),
            stack.enter_context(live_archive(run.trace)),
            stack.enter_context(attachable(run, home_settings)),
        ]
        once_unlocked.callback(export_if_asked, run.trace, home_settings, observer.warn)

        result = None
        try:
            # Records are checked and spooled as they come. The tables change only in the commit.
            judged = run.record(listeners, spans.variables, clock)
            result = commit_run(run.trace, plan.notes, judged)
            return result
        finally:
            notify(listeners, lambda listener: listener.finished(result))
