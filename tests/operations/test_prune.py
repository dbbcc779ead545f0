import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.operations.housekeeping.deep import examine_deeply
from pdpp_pipeline.operations.housekeeping.prune import Retention, prune
from pdpp_pipeline.runs.actions import rewind
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.store.inventory import files_under
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.traces.store import Trace, sequence_of, traces_of
from tests.support import progress, record, skip, state, stream


def pruned(bench, keep_days=7, now=None, **later):
    report = prune(bench.home, Retention((now or bench.now) + timedelta(**later), keep_days))
    assert [p.error for p in report.connections] == [None]
    return report.connections[0]


def kept(bench):
    return [sequence_of(trace.run_id) for trace in traces_of(bench.home, "c")]


def findings(source):
    return msgspec.to_builtins(source.audit())


def assert_sound(source):
    """The doctor rebuilds tables and ledger from the traces alone, and compares."""
    found = examine_deeply(source.bench.home, source.name)
    assert [d for d in found if d.status != "ok"] == []


@pytest.mark.system
def test_a_repeated_large_cursor_does_not_fill_the_disk(bench):
    source, cursor = bench.add(), {"seen": random.Random(1).randbytes(10**6).hex()}
    source.send(record("a"), state(cursor))
    for _ in range(7):
        source.send(state(cursor))
    assert pruned(bench, minutes=30).runs_expired == 0
    assert pruned(bench, hours=2).runs_expired == 5
    assert kept(bench) == [1, 2, 8]
    pruned(bench, days=8)
    assert sum(path.stat().st_size for path in files_under([bench.home.traces])) < 4 * 10**6
    assert_sound(source)
    assert sequence_of(source.send().run_id) == 9
    assert source.starts[-1]["state"] == {"items": cursor}


def test_only_old_traces_that_did_not_fail_lose_their_jsonl(bench):
    source, home = bench.add(), bench.home
    damaged = Trace(home, source.send(record("a")).run_id)
    archive_runs(home, "c")
    damaged.archive.write_bytes(damaged.archive.read_bytes()[:-40])
    unarchived = Trace(home, source.send(record("b")).run_id)
    failed = Trace(home, source.send(record("c"), error={"message": "no"}).run_id)
    bench.now += timedelta(days=8)
    recent = Trace(home, source.send(record("d")).run_id)
    traces = damaged, unarchived, failed, recent
    before = [trace.path.read_bytes() for trace in traces]
    assert pruned(bench).traces_dropped == 2
    assert [trace.path.exists() for trace in traces] == [False, False, True, True]
    assert [b"".join(trace.chunks()) for trace in traces] == before
    assert_sound(source)


@pytest.mark.system
def test_runs_that_something_depends_on_stay(bench):
    source = bench.add()
    source.send(record("a"), record("b"), state(1))
    source.send(state(1))
    source.send(state(1))  # 3 goes.
    target = source.send(state(2))
    source.send(state(2))  # 5 goes.
    source.send(state(2))
    rewind(source.connection, target.run_id)
    source.send(state(3))
    source.send(skip(ground="x"), state(3))
    source.send(progress(source_totals=[{"stream": "items", "value": 9}]), state(3))
    source.send(state(3))
    source.send(record("a"), record("b"), state(3), full=True)  # Changes no row; closes the gap.
    source.send(state(3))
    source.send(state(3))  # 13 goes.
    source.send(state(3))
    before = findings(source)
    pruned(bench, hours=2)
    assert set(range(1, 15)).difference(kept(bench)) == {3, 5, 13}
    assert findings(source) == before
    assert_sound(source)


@pytest.mark.system
def test_the_witnesses_of_a_year_that_froze_and_then_changed_stay(bench):
    source = bench.add(stream(when="at"), freeze_years=True)
    old = record("a", at="2020-03-01T00:00:00Z")
    for _ in range(7):
        source.send(old)
    source.send(record("a", at="2020-03-01T00:00:00Z", text="changed"))
    assert pruned(bench, hours=2).runs_expired
    before = findings(source)
    assert "frozen_years_hold" in source.failing()
    bench.home.ledger.unlink()
    rebuild(bench.home, "c", source.connection.manifest)
    assert findings(source) == before


def test_the_login_limit_keeps_its_evidence(bench):
    password = {"properties": {"PASSWORD": {"type": "string", "format": "password"}}}
    source = bench.add(top={"credentials_schema": password}, logins_per_hour=9, logins_per_day=9)
    for _ in range(5):
        source.send()
    assert pruned(bench, hours=2).runs_expired == 0
    assert pruned(bench, hours=25).runs_expired == 3


@pytest.mark.system
@pytest.mark.parametrize("seed", range(2))
def test_a_rebuild_after_pruning_a_random_history_gives_the_same(bench, seed):
    source, chance = bench.add(), random.Random(seed)
    source.send(record("a"), record("b"), state(0))
    kinds = [
        lambda: source.send(state(1)),
        lambda: source.send(record("a"), state(2)),
        lambda: source.send(record("a"), record("b"), state(3), full=True),
        lambda: source.send(record("a"), record(f"k{chance.random()}"), state(4), full=True),
        lambda: source.send(skip(), state(5)),
    ]
    for kind in chance.sample(kinds, 4):
        for _ in range(3):
            kind()
    rows, failing = source.rows(), source.failing()
    assert pruned(bench, keep_days=0).runs_expired
    assert (source.rows(), source.failing()) == (rows, failing)
    assert_sound(source)
    before = findings(source)
    rebuild(bench.home, "c", source.connection.manifest)
    assert (source.rows(), findings(source)) == (rows, before)


@pytest.mark.system
@pytest.mark.parametrize("rebuilt_between", [False, True])
def test_an_interrupted_expiry_is_finished(bench, monkeypatch, rebuilt_between):
    source = bench.add()
    for _ in range(5):
        source.send(record("a"))

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("pdpp_pipeline.runs.expiry.remove_runs", full_disk)
        assert "No space" in prune(bench.home, Retention(bench.now, 0)).connections[0].error
    if rebuilt_between:
        rebuild(bench.home, "c", source.connection.manifest)
    assert pruned(bench, keep_days=0).runs_expired == 2
    assert_sound(source)


def test_small_files_are_joined_and_readers_get_their_grace(bench):
    source = bench.add(stream(when="at"))
    for number in range(4):
        source.send(record(f"a{number}", at="2020-03-01T00:00:00Z"), record(f"b{number}"), state(1))
    tables, rows, before = Tables(bench.home.lake / "c"), source.rows(), findings(source)
    being_read, now = tables.live("items"), datetime.now(UTC)
    assert pruned(bench, now=now).files_compacted == 6
    assert pruned(bench, now=now, minutes=30).files_vacuumed == 0
    assert all(path.exists() for path in being_read.paths)
    assert pruned(bench, now=now, hours=2).files_vacuumed == 8
    assert sorted(tables.root.rglob("part-*")) == tables.live("items").paths
    assert tables.live("items").last_landed == being_read.last_landed
    assert (source.rows(), findings(source)) == (rows, before)
    assert source.send(record("b1", text="new")).streams["items"]["updated"] == 1
    assert_sound(source)


def test_leftovers_go_but_not_an_upload_in_progress(bench):
    source, home = bench.add(), bench.home
    trace = Trace(home, source.send(record("a")).run_id)
    stale, uploading = home.blobs / "old.draft", home.blobs / "new.draft"
    own = home.work("c") / "tmp.json"
    going = [trace.beside("draft"), home.staging / "c" / "spool", home.work("c") / "tmpab12cd34"]
    for path in (*going, stale, uploading, own):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps("x"))
    os.utime(stale, (0, 0))
    pruned(bench, now=datetime.now(UTC))
    assert [path for path in (*going, stale, uploading, own) if path.exists()] == [uploading, own]


def test_a_connection_that_is_running_is_left_alone(bench):
    bench.add().send(record("a"))
    with locked(bench.home, "c"), ThreadPoolExecutor() as other:
        report = other.submit(prune, bench.home, Retention(bench.now, 0), wait=0).result()
    assert (report.connections[0].busy, report.connections[0].traces_dropped) == (True, 0)
