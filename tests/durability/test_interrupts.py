import os
import signal

from pdpp_pipeline.locks import committing
from pdpp_pipeline.traces.store import traces_of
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
