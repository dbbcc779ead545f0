"""A run is cut off at each step that makes something durable, and must lose nothing."""

import itertools
import os
import shutil

import pytest

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.lake.delta import Table
from pdpp_pipeline.ledger.database import Ledger
from pdpp_pipeline.runs.pending import finish_interrupted_work
from pdpp_pipeline.runs.rebuild import rebuild
from tests.support import delete, record, state, whole_run

SECOND_RUN = whole_run(record("a", text="new"), delete("b"), record("c", text="x"), state(2))


class Crash(BaseException):
    """Nothing in the product may catch it."""


def fail_at(step, error, patch):
    calls = itertools.count()

    def failing(function):
        def call(*arguments, **options):
            if next(calls) == step:
                raise error
            return function(*arguments, **options)

        return call

    for owner, name in (
        (os, "fsync"),
        (os, "replace"),
        (os, "rename"),
        (Table, "commit"),
        (Ledger, "put"),
    ):
        patch.setattr(owner, name, failing(getattr(owner, name)))


def contents(source):
    tables = [source.keys(table) for table in ("items__versions", "items__tombstones")]
    return source.rows("id, text"), tables, source.cursors(), source.failing()


def each_crash(bench, action, error, stride):
    """Yields after each crash, and ends with the first step that the action never reaches."""
    saved = shutil.copytree(bench.home.root, bench.folder / "saved")
    for step in itertools.count(0, stride):
        shutil.rmtree(bench.home.root)
        shutil.copytree(saved, bench.home.root)
        with pytest.MonkeyPatch.context() as patch:
            fail_at(step, error, patch)
            try:
                action()
            except (Crash, OSError, PdppError):
                pass
            else:
                assert step > 10
                return
        yield


# The quick run takes a sample of the steps, and the system run takes every one.


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.system)])
def test_a_sync_that_is_cut_off_ends_as_an_undisturbed_one(bench, stride):
    source = bench.add()
    source.send(record("a", text="old"), record("b", text="old"), state(1))
    source.plays(SECOND_RUN)
    rows = [{"id": "a", "text": "new"}, {"id": "c", "text": "x"}]
    error = Crash() if stride == 1 else OSError(28, "No space left on device")
    for _ in each_crash(bench, source.sync, error, stride):
        assert source.cursors() == {"items": 1} or source.rows("id, text") == rows
        assert len(source.keys()) == len(set(source.keys()))
        finish_interrupted_work(bench.home)
        assert source.finding("records_accounted").passed
        source.sync()
        assert contents(source) == (rows, [["a", "b"], ["b"]], {"items": 2}, [])


@pytest.mark.parametrize("stride", [13, pytest.param(2, marks=pytest.mark.system)])
def test_a_rebuild_that_is_cut_off_is_finished_by_the_next_command(bench, stride):
    source = bench.add()
    source.send(record("a", text="old"), record("b", text="old"), state(1))
    source.plays(SECOND_RUN).sync()
    before = contents(source)

    def action():
        rebuild(bench.home, "c", source.connection.manifest)

    for _ in each_crash(bench, action, Crash(), stride):
        assert source.keys() == ["a", "c"]
        finish_interrupted_work(bench.home)
        assert contents(source) == before
