"""Machines that die or stall, servers that are down, and settings that point at the wrong place."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.locks import is_locked, locked
from pdpp_pipeline.operations.cluster import pushing
from pdpp_pipeline.operations.cluster.bucket import Bucket
from pdpp_pipeline.operations.cluster.copying import copy_home
from pdpp_pipeline.operations.cluster.errors import ClusterError, LeaseLost
from pdpp_pipeline.operations.cluster.leases import Lease
from pdpp_pipeline.operations.housekeeping.erasure import Erasure
from pdpp_pipeline.operations.housekeeping.forget import erase
from tests.operations.cluster.fleet import Fleet, kill_with_children
from tests.operations.cluster.servers import ENVIRONMENT
from tests.serving import free_port
from tests.support import eventually, record, state, whole_run, wire

pytestmark = pytest.mark.system

_WAITS_HALFWAY = """
    start()
    send(record("early", text="first"), state("halfway"))
    while not os.path.exists("go"):
        time.sleep(0.05)
    send(record("late", text="first"), state("end"), done(2))
"""


def halfway(fleet, machine):
    source = machine.add().script(_WAITS_HALFWAY)
    run = fleet.start(machine, "sync", "c")
    eventually(lambda: fleet.is_recording("c") or run.poll() is not None)
    return source, run


def run_out(fleet):
    fleet.query("UPDATE pdpp_shared.leases SET expires = now()")


def test_a_stalled_machine_changes_nothing(fleet):
    a, b = fleet.first_machine(lease_seconds=5), fleet.machine("b")
    source, run = halfway(fleet, a)
    run.send_signal(signal.SIGSTOP)
    (source.folder / "go").touch()  # Its connector finishes, so it wakes with a run to commit.
    eventually(lambda: not is_locked(b.home, "c"))
    on_b = b.source(source)
    assert (on_b.keys(), on_b.cursors(), fleet.is_recording("c")) == (["early"], {}, [])
    on_b.send(record("early", text="second"), state("b's"))
    before = fleet.objects(), fleet.query("SELECT * FROM pdpp_shared.files ORDER BY path")

    run.send_signal(signal.SIGCONT)
    assert "lease on c ran out" in "".join(run.communicate())
    assert run.returncode == 1
    assert (fleet.objects(), fleet.query("SELECT * FROM pdpp_shared.files ORDER BY path")) == before
    assert fleet.delta("c/items", "id", "text") == [("early", "second")]
    assert (source.keys(), source.cursors()) == (["early"], {"items": "b's"})
    assert fleet.query("SELECT status FROM runs") == [("FAILURE",)]


def test_a_piece_that_arrives_after_the_takeover_is_withdrawn(fleet, monkeypatch):
    a, b = fleet.first_machine(), fleet.machine("b")
    source, upload = a.add().script(_WAITS_HALFWAY), Bucket.upload

    def stalled(bucket, key, file, size):
        if key.endswith("Z.jsonl") and size:
            monkeypatch.setattr(Bucket, "upload", upload)
            run_out(fleet)
            b.home.backend.refresh()
        return upload(bucket, key, file, size)

    monkeypatch.setattr(Bucket, "upload", stalled)
    with pytest.raises(LeaseLost):
        source.sync()
    assert fleet.strays() == set()


def test_a_lost_lease_stops_the_connector(fleet):
    a = fleet.first_machine(lease_seconds=20)
    source = a.add().script(_WAITS_HALFWAY)

    def cut_off():
        eventually(lambda: fleet.is_recording("c"))
        run_out(fleet)

    with ThreadPoolExecutor() as pool, pytest.raises(LeaseLost):
        pool.submit(cut_off)
        source.sync()
    assert fleet.query("SELECT * FROM pdpp_shared.runs") == []
    assert (a.source(source).keys(), source.cursors()) == (["early"], {})


def test_a_working_copy_can_found_a_new_cluster(fleet):
    source = fleet.first_machine().add()
    source.send(record("k"), state(1))
    survivor, second = (
        fleet.machine("survivor"),
        Fleet(fleet.servers, fleet.folder, f"{fleet.name}b"),
    )
    survivor.home.backend.refresh()
    second.configure(survivor).pdpp("cluster", "copy")
    seen = second.machine("fresh").source(source)
    assert (seen.connection.settings, seen.cursors()) == (source.connection.settings, {"items": 1})
    assert second.delta("c/items", "id") == [("k",)]


def test_a_lease_lost_at_any_step_lets_nothing_more_through(fleet, monkeypatch):
    """Before each use of the lease in turn, another machine takes over and commits."""
    a, b = fleet.first_machine(), fleet.machine("b")
    source = a.add()
    fenced, plan = Lease.fenced, {}
    monkeypatch.setattr("pdpp_pipeline.operations.cluster.holding._SECONDS_BETWEEN_PIECES", 3600)

    def overtaken(lease):
        plan["left"] -= 1
        if plan["left"] == 0:
            run_out(fleet)
            b.source(source).send(record("k", text=plan["text"]), state(plan["text"]))
            source.plays(plan["output"])
        return fenced(lease)

    monkeypatch.setattr(Lease, "fenced", overtaken)

    output = whole_run(record("k", text="a's"), state("a's"))
    for step in range(1, 100):
        plan |= {"left": step, "text": f"b's {step}", "output": output}
        with suppress(LeaseLost):
            source.plays(output).sync()
        if plan["left"] > 0:
            break
        assert fleet.delta("c/items", "text") == [(plan["text"],)], step
        for seen in (a.source(source), b.source(source)):
            assert seen.cursors() == {"items": plan["text"]}, step
            assert seen.rows("text") == [{"text": plan["text"]}], step
    assert step > 6
    assert (fleet.delta("c/items", "text"), fleet.strays()) == ([("a's",)], set())


@pytest.mark.parametrize("late_step", ["copy", "delete_if_unchanged"])
def test_a_late_request_spares_a_table_that_was_made_anew(fleet, monkeypatch, late_step):
    """The stall falls between the last look at the lease and the request to the bucket."""
    a, b = fleet.first_machine(), fleet.machine("b")
    source, step = a.add(), getattr(Bucket, late_step)

    def forget_all(machine):
        with locked(machine.home, "c"):
            erase(machine.home, Erasure("c"))

    def stalled(*arguments):
        monkeypatch.setattr(Bucket, late_step, step)
        run_out(fleet)
        b.home.backend.refresh()
        forget_all(b)
        b.add().send(record("new"))
        return step(*arguments)

    monkeypatch.setattr(Bucket, late_step, stalled)
    source.send(record("old"))
    if late_step != "copy":
        forget_all(a)
    assert (fleet.delta("c/items", "id"), a.source(source).keys()) == ([("new",)], ["new"])


def test_a_machine_that_returns_lands_all_that_it_recorded(fleet):
    a, b = fleet.first_machine(), fleet.machine("b")
    source, run = halfway(fleet, a)
    kill_with_children(run)
    with next(a.home.traces.glob("*Z.jsonl")).open("ab") as trace:
        trace.write(wire(record("never uploaded")))
    assert is_locked(b.home, "c")
    a.source(source)  # It need not wait for its own lease to run out.
    seen = b.source(source)
    assert (seen.keys(), seen.cursors()) == (["early", "never uploaded"], {})
    assert (is_locked(b.home, "c"), fleet.strays()) == (False, set())
    (source.folder / "go").touch()
    b.pdpp("sync", "c")
    assert fleet.query("SELECT status FROM runs ORDER BY id") == [("FAILURE",), ("SUCCESS",)]


@pytest.mark.parametrize(
    "broken", [(Bucket, "upload"), (pushing, "store_shared_rows"), (Bucket, "copy")]
)
def test_a_server_that_fails_costs_no_second_login(fleet, monkeypatch, broken):
    a, b = fleet.first_machine(), fleet.machine("b")
    source, works = a.add(), getattr(*broken)

    def fails_once_started(*arguments):
        if source.starts:
            raise ClusterError("It is down.")
        return works(*arguments)

    with monkeypatch.context() as patch, pytest.raises(ClusterError, match="It is down"):
        patch.setattr(*broken, fails_once_started)
        source.send(record("k", text="x"), state(1))
    assert not [key for key in fleet.objects("lake/") if "_delta_log" in key]
    seen = (a if broken[1] == "upload" else b).source(source)  # Only a has what never went up.
    assert (seen.keys(), seen.cursors(), len(source.starts)) == (["k"], {"items": 1}, 1)
    assert (fleet.delta("c/items", "id"), fleet.strays()) == ([("k",)], set())


def test_work_that_stops_halfway_is_undone(fleet):
    a = fleet.first_machine()
    source = a.add()
    source.send(record("k", text="x"))
    with pytest.raises(ClusterError, match="stopped halfway"), locked(a.home, "c"):
        (a.home.staging / "c.forgetting").touch()
        for path in [*a.home.lake.rglob("*.parquet"), *a.home.traces.glob("*.jsonl")]:
            path.unlink()
    assert (source.keys(), fleet.delta("c/items", "id")) == (["k"], [("k",)])
    assert list(a.home.staging.glob("c.*")) == []


def test_a_server_that_is_down_is_named(fleet):
    fleet.first_machine().add().send(record("k"))
    nowhere = f"127.0.0.1:{free_port()}"
    cases = [
        (
            {"postgres": f"postgresql://pdpp@{nowhere}/x"},
            {},
            f"Postgres at postgresql://pdpp@{nowhere}",
        ),
        ({}, {"PGPASSWORD": "wrong-8841"}, "password authentication failed"),
        ({"s3_endpoint": f"http://{nowhere}"}, {}, "Could not connect"),
        ({}, {"PDPP_S3_SECRET_ACCESS_KEY": "wrong-8841"}, "SignatureDoesNotMatch"),
        ({"redis": f"redis://{nowhere}/0"}, {}, f"Redis at redis://{nowhere}/0 failed"),
        ({}, {"PDPP_REDIS_PASSWORD": "wrong-8841"}, "$PDPP_REDIS_PASSWORD"),
    ]
    for number, (settings, env, words) in enumerate(cases):
        machine = fleet.machine(f"m{number}", **settings)
        machine.pdpp("cluster", "worker", env=env, status=1)
        assert words in machine.stderr
        assert not [s for s in ("wrong-8841", *ENVIRONMENT.values()) if s in machine.stderr]


def test_nothing_is_taken_for_another_cluster(fleet, monkeypatch):
    first = fleet.first_machine()
    source = first.add()
    source.send(record("k"))
    keys, other = fleet.objects(), Fleet(fleet.servers, fleet.folder, f"{fleet.name}b")
    with pytest.raises(UsageError, match="is not empty"):
        copy_home(other.machine("same prefix", storage=fleet.settings["storage"]).home, print)
    with pytest.raises(UsageError, match="does not belong to the cluster"):
        fleet.machine("other prefix", storage=other.settings["storage"]).home.backend.refresh()

    stranger = fleet.lone_machine("stranger")
    own = stranger.add()
    own.send(record("its own"))
    with pytest.raises(UsageError, match="has data that its cluster may lack"):
        fleet.configure(stranger).home.backend.refresh()
    with pytest.raises(UsageError, match="made from another home"):
        copy_home(stranger.home, print)

    leaver = fleet.machine("leaver")
    seen = leaver.source(source)
    text = leaver.home.config.read_text()
    leaver.home.config.write_text(text[text.index("[connections") :])
    source.plays(b"")
    leaver.pdpp("sync", "c", status=1)
    fleet.configure(leaver).pdpp("cluster", "copy", status=1)
    assert "The cluster's c is not this home's" in leaver.stderr
    assert (own.keys(), seen.keys(), fleet.objects()) == (["its own"], ["k"], keys)

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="does not open"):
        patch.setenv("PDPP_CLUSTER_KEY", "x" * 32)
        fleet.machine("wrong key").home.backend.refresh()
    fleet.query("UPDATE pdpp_shared.identity SET version = version + 1")
    with pytest.raises(UsageError, match="newer release"):
        fleet.machine("old release").home.backend.refresh()
