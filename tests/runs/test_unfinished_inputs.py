"""A watched export counts as seen only once a run has finished it."""

import json
from datetime import timedelta

import pytest

from pdpp_pipeline.runs.unattended import due_run, why_nothing_is_due
from tests.support import record


class Watched:
    def __init__(self, bench):
        (bench.folder / "inbox").mkdir()
        (bench.folder / "inbox" / "export.json").write_text("[]")
        self.bench, self.memory = bench, {}
        self.source = bench.add(values={"path": str(bench.folder / "inbox")})
        assert [self.look(), self.look()] == [None, "new_files"]

    def look(self, seconds=15):
        self.bench.now += timedelta(seconds=seconds)
        self.memory = json.loads(json.dumps(self.memory))
        return due_run(self.source.connection, self.memory, self.bench.now)

    def stop_a_run(self, name):
        script = f"start(); send(record('a')); os.kill(os.getppid(), signal.{name}); time.sleep(60)"
        return self.source.script(script).sync()


@pytest.fixture
def watched(bench):
    return Watched(bench)


def test_a_run_that_a_shutdown_stopped_is_made_again_at_once(watched):
    assert "pdpp was shut down" in watched.stop_a_run("SIGTERM").cause
    assert watched.look(0) == "new_files"
    watched.source.send(record("a"), record("b"))
    assert (watched.look(10**6), why_nothing_is_due(watched.memory)) == (None, "Nothing is due.")


def test_a_run_that_the_owner_cancelled_waits_an_hour(watched):
    assert "The owner cancelled" in watched.stop_a_run("SIGINT").cause
    assert watched.look(1800) is None
    assert "did not finish" in why_nothing_is_due(watched.memory)
    assert watched.look(1800) == "new_files"


def test_a_launch_that_never_began_is_tried_again_ever_less_often(watched):
    due = [minute for minute in range(1, 31) if watched.look(60)]
    assert due == [2, 6, 14, 30]


def test_a_crash_is_tried_again_and_a_refused_file_is_not(watched):
    watched.source.script("start(); sys.exit(1)").sync()
    assert watched.look(120) == "new_files"
    watched.source.send(error={"message": "The file is cut off."})
    assert watched.look(10**6) is None
