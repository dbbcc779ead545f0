from pdpp_pipeline.operations.housekeeping.doctor import examine
from pdpp_pipeline.store.lake.tables import Tables
from tests.support import record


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
