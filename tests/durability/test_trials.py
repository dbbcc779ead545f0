"""A sample of each kind of trial. `make test-durability` runs them all."""

import random

import pytest

from tests.durability import crowd, scenes
from tests.durability.trials import Stage, can_mount

pytestmark = pytest.mark.system


def run(trials):
    for trial in trials:
        print(trial.name)
        trial.run()


@pytest.mark.parametrize("name", ["sync", "backfill", "prune", "forget", "rebuild"])
def test_a_disturbed_command_loses_nothing(name, tmp_path, launcher):
    stage, rng = Stage(scenes.SMALL[name](tmp_path), launcher), random.Random(name)
    run(stage.faults("death", rng)[:2] + stage.faults("error", rng)[:2] + stage.kills(1, rng))
    run(stage.second_faults(1, rng))
    is_real = can_mount(tmp_path / "disk") and name in ("sync", "prune")
    run(stage.full_disks(1, rng) if is_real else stage.faults("full", rng)[:1])


def test_the_faults_reach_each_native_writer(tmp_path, launcher):
    trials = Stage(scenes.first_sync(tmp_path), launcher).faults("death", random.Random(0))
    calls = [trial.name.partition(", ")[2] for trial in trials]
    assert any(call.startswith("write") and call.endswith(".parquet") for call in calls)
    assert any(call.startswith("write") and "_delta_log" in call for call in calls)
    assert {"write ledger.sqlite-wal", "sync ledger.sqlite-wal"} <= set(calls)
    assert trials[calls.index("write ledger.sqlite")].run()


def test_a_large_sync_that_is_killed_loses_nothing_and_leaves_no_process(tmp_path, launcher):
    run(Stage(scenes.large_sync(tmp_path), launcher).kills(1, random.Random(0)))


def test_writers_meet_while_readers_read(tmp_path, launcher):
    crowd.play(tmp_path, launcher, rounds=4)
