"""The least of the trials, for which no compiler is needed. And that the invariants can fail."""

import itertools
import os
from contextlib import suppress

import pytest

from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.store.ledger.cursors import store_cursors
from pdpp_pipeline.store.ledger.database import open_ledger
from tests.durability.damage import add_a_file_twice
from tests.durability.invariants import carry_on, check_erased, check_recovery, check_tables


class Crash(BaseException):
    """Nothing in the product may catch it."""


def cut_off(action, step):
    """Returns how many times it flushed a file."""
    calls, fsync = itertools.count(), os.fsync

    def failing(descriptor):
        if next(calls) == step:
            raise Crash
        fsync(descriptor)

    with pytest.MonkeyPatch.context() as patch, suppress(Crash):
        patch.setattr(os, "fsync", failing)
        action()
    return next(calls)


@pytest.mark.parametrize("command", ["sync", "rebuild"])
def test_a_command_that_is_cut_off_loses_nothing(scene, command):
    def action():
        connection = load_connection(scene.home, "c")
        if command == "rebuild":
            return rebuild(scene.home, "c", connection.manifest)
        return sync(connection)

    steps = cut_off(action, None)
    undisturbed = carry_on(scene, dagster=False)
    for share in (0.6, 0.9):
        scene.restore()
        assert cut_off(action, int(share * steps)) < steps
        check_recovery(scene, undisturbed, dagster=False)


def test_a_cursor_that_is_ahead_is_noticed(scene):
    with open_ledger(scene.home, "c", write=True) as ledger:
        store_cursors(ledger, "", {"items": str(len(scene.feeds["c"].changes))})
    with pytest.raises(AssertionError, match="ahead of its data"):
        check_tables(scene)


def test_a_key_with_two_rows_is_noticed(scene):
    add_a_file_twice(scene.home)
    with pytest.raises(AssertionError, match="two rows"):
        check_tables(scene)


def test_text_that_is_left_in_a_compressed_file_is_noticed(scene, monkeypatch):
    monkeypatch.setattr(scene, "erased", ['"text": "second"'])
    for trace in scene.home.traces.glob("*.jsonl"):
        trace.unlink()
    with pytest.raises(AssertionError, match="parquet still holds"):
        check_erased(scene)
