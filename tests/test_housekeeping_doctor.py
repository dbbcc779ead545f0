from pdpp_pipeline.blobs import BlobStore
from pdpp_pipeline.housekeeping.deep import examine_deeply
from pdpp_pipeline.housekeeping.doctor import examine
from pdpp_pipeline.lake.tables import Tables
from pdpp_pipeline.ledger.cursors import store_cursors
from pdpp_pipeline.ledger.database import open_ledger
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.traces.store import Trace
from tests.support import record, state


def troubles(found):
    return {(d.connection, d.check): d.message for d in found if d.status != "ok"}


def test_each_broken_setting_is_named_and_hides_no_other(bench):
    bench.add(name="fine").send(record("a"))
    assert troubles(examine(bench.home)[0]) == {}
    bench.add(name="no_tool").configure(command=["no-such-program"])
    bench.add(name="no_secret").configure(secrets=["TOKEN"])
    bench.add(name="misspelt").configure(scedule="daily")
    Tables(bench.home.lake / "fine").live("items").paths[0].unlink()
    for folder in (bench.home.root, bench.home.lake):
        folder.chmod(0o755)
    found = troubles(examine(bench.home)[0])
    expected = {
        (None, "home"): "chmod 700",
        ("fine", "tables"): "pdpp rebuild fine",
        ("no_tool", "settings"): "no-such-program",
        ("no_secret", "settings"): "pdpp secret set",
        ("misspelt", "settings"): "scedule",
    }
    assert found.keys() == expected.keys()
    assert all(words in found[key] for key, words in expected.items())


def test_a_damaged_ledger_is_reported(bench):
    bench.add().send(record("a"))
    bench.home.ledger.write_bytes(b"not a database" * 100)
    assert list(troubles(examine(bench.home)[0])) == [(None, "ledger")]


def test_the_deep_check_finds_each_kind_of_damage(bench):
    source, home = bench.add(), bench.home
    trace = Trace(home, source.send(record("a", text="right"), state(1)).run_id)
    blobs, original = BlobStore(home, "c"), trace.path.read_bytes()
    blobs.path(blobs.put([b"content"], "items", "a")[0]).write_bytes(b"rotten")
    with open_ledger(home, "c", write=True) as ledger:
        store_cursors(ledger, trace.run_id, {"items": "2"})
    trace.path.write_bytes(original.replace(b"right", b"wrong"))
    found = troubles(examine_deeply(home, "c"))
    assert "other values" in found["c", "rows"]
    assert "cursors" in found["c", "facts"]
    assert "damaged" in found["c", "blobs"]

    archive_runs(home, "c")
    trace.path.write_bytes(original)
    assert "differs" in troubles(examine_deeply(home, "c"))["c", "traces"]
    trace.path.write_bytes(original[:-5])
    assert "bytes" in troubles(examine_deeply(home, "c"))["c", "traces"]
    trace.path.unlink()
    trace.archive.write_bytes(b"PAR1")
    assert "cannot be read" in troubles(examine_deeply(home, "c"))["c", "traces"]
    assert list(home.staging.iterdir()) == []
