import errno
import os
import signal

import dagster as dg
import pytest

from pdpp_pipeline.assets.collection import Caller
from pdpp_pipeline.assets.in_process import run_in_process
from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.store.traces.store import traces_of
from tests.support import eventually, record, state, whole_run


def test_ctrl_c_during_a_landing_finishes_that_connection_and_starts_no_other(bench):
    first, second = bench.add(name="a"), bench.add(name="b")
    for source in (first, second):
        source.plays(whole_run(record("k"), state(1)))
    with committing(bench.home, "a"):  # The landing waits for it.
        command = bench.start("sync", start_new_session=True)
        eventually(lambda: any(t.notes().ending for t in traces_of(bench.home, "a")))
        os.killpg(command.pid, signal.SIGINT)
    stdout, stderr = command.communicate(timeout=600)
    assert (command.returncode, "a: succeeded" in stdout) == (1, True), stderr
    assert "Not started: b." in stderr
    assert (first.keys(), first.cursors(), second.starts) == (["k"], {"items": 1}, [])


@pytest.mark.parametrize("event_type", ["STEP_START", "STEP_OUTPUT", "STEP_SUCCESS"])
@pytest.mark.parametrize("times", [1, 2], ids=["once", "and_its_report"])
@pytest.mark.parametrize(
    ("fault", "raised", "words"),
    [
        (OSError(errno.EIO, "Input/output error"), PdppError, "Input/output error.*try again"),
        (OSError(errno.EINTR, "Interrupted system call"), PdppError, "Interrupted system call"),
        (KeyboardInterrupt(), KeyboardInterrupt, "^$"),
    ],
    ids=["disk", "disk_that_says_interrupted", "ctrl_c"],
)
def test_only_an_interrupt_counts_as_the_owners_cancelling(
    bench, monkeypatch, event_type, times, fault, raised, words
):
    bench.add(name="c").plays(whole_run(record("k"), state(1)))
    store, refused = dg.DagsterInstance.handle_new_event, []

    def failing(instance, event, **options):
        kind = event.dagster_event and event.dagster_event.event_type_value
        if kind == ("STEP_FAILURE" if refused else event_type) and len(refused) < times:
            refused.append(kind)
            raise fault
        store(instance, event, **options)

    monkeypatch.setattr(dg.DagsterInstance, "handle_new_event", failing)
    with pytest.raises((PdppError, KeyboardInterrupt)) as ending:
        run_in_process(load_connection(bench.home, "c"), Caller(RunRequest()))
    assert ending.type is raised
    ending.match(words)
