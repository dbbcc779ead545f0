import json
import shutil

import pyarrow.parquet as pq
import pytest

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import load_connections
from pdpp_pipeline.operations.housekeeping import forget as forgetting
from pdpp_pipeline.operations.housekeeping import holders as holding
from pdpp_pipeline.operations.housekeeping import rederiving
from pdpp_pipeline.operations.housekeeping.doctor import examine
from pdpp_pipeline.runs import rebuild as rebuilding
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.store.inventory import files_under
from pdpp_pipeline.store.traces.store import Trace, traces_of
from tests.operations.test_prune import assert_sound, pruned
from tests.support import TEXT, delete, progress, record, skip, state, stream, wire

KEY, FIRST, SECOND = "order-7731", "a café on Zürichsee", 'the "Quagga" clinic'
TELLING = KEY, "richsee", "Quagga"


def holders(home, *texts):
    """Every file with one of the texts, in its bytes or in its Parquet once decompressed."""
    found = []
    for path in files_under([home.root]):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            content += repr(pq.ParquetFile(path).read().to_pylist()).encode()
        if any(text.encode() in content for text in texts):
            found.append(str(path.relative_to(home.root)))
    return found


def forget(home, *target, drop_sources=False):
    with locked(home, target[0]):
        erasure = forgetting.plan_erasure(home, *target)
        erasure.drop_sources = drop_sources
        return [holding.what for holding in forgetting.erase(home, erasure)]


def sizes(home):
    return [sum(map(len, trace.chunks())) for trace in traces_of(home, "c")]


@pytest.fixture
def source(bench):
    """The record is everywhere that a connector can put one."""
    source = bench.add(stream(), stream("notes"))
    source.send(record("keep", text="stays here"), record(KEY, text=FIRST), state({"last": KEY}))
    pruned(bench, keep_days=0)
    coverage = {"type": "DETAIL_COVERAGE", "stream": "items", "state_stream": "items"}
    coverage |= {"required_keys": [KEY, "keep"], "hydrated_keys": ["keep"], "gap_keys": [KEY]}
    second = source.send(
        record(KEY, text=SECOND),
        record("n", "notes"),
        {**record(KEY, text=SECOND), "key": "contradicting"},
        skip("odd", diagnostics={"id": KEY, "text": SECOND}),
        skip("other", ground="file", message=f"near {SECOND}", diagnostics={"row": [FIRST]}),
        {"type": "DETAIL_GAP", "stream": "items", "record_key": KEY},
        coverage,
        progress(source_totals=[{"stream": "items", "value": 1, "where": {"id": KEY}}]),
        state({"seen": {KEY: 1}}),
        state({"page": 4}, "notes"),
    )
    trace = Trace(bench.home, second.run_id)
    trace.stderr.write_text(f"reading {FIRST}\n")
    trace.beside("spans.jsonl").write_text(json.dumps({"name": f"fetch {KEY}"}))
    trace.cassette.write_text('{"body_base64": "UXVhZ2dh"}\n')
    source.send(delete(KEY), record(KEY, text=FIRST), error={"message": f"choked on {KEY}"})
    source.plays(wire(record("late"), record(KEY, text=SECOND))[:-9], 1).sync()
    archive_runs(bench.home, "c")
    blobs = BlobStore(bench.home, "c")
    blobs.put([b"a Quagga"], "items", KEY)
    for key in (KEY, "keep"):
        blobs.put([b"shared bytes"], "items", key)
    return source


def test_a_record_leaves_every_byte_and_never_comes_back(bench, source):
    home, before = bench.home, sizes(bench.home)
    others = [row for row in source.rows() if row["_key"] != KEY]
    places = {path.partition("/")[0] for path in holders(home, *TELLING)}
    assert places >= {"runtime-traces", "lake", "ledger.sqlite", "blobs"}
    assert forget(home, "c", "items", KEY) == []
    assert holders(home, *TELLING, "UXVhZ2dh") == []
    assert (sizes(home), source.rows()) == (before, others)
    assert [stored.gap.reason for stored in source.gaps()] == ["other"]
    assert source.cursors() == {"items": None, "notes": {"page": 4}}
    assert holders(home, "shared bytes")
    assert source.finding("records_accounted").passed

    BlobStore(home, "c").put([b"a Quagga"], "items", KEY)
    again = [record(KEY, text=FIRST), {**record(KEY), "key": "x"}, delete(KEY), record("new")]
    counts = source.send(*again).streams["items"]
    assert (counts["received"], counts["rejected"], counts["inserted"]) == (4, 3, 1)
    assert holders(home, *TELLING) == []
    assert source.keys() == ["keep", "late", "new"]
    assert_sound(source)


@pytest.mark.system
@pytest.mark.parametrize("place", ["replace_lines", "enter_run", "vacuum_tables", "compact_ledger"])
def test_a_crash_is_finished_by_running_it_again(bench, source, monkeypatch, place):
    module = next(m for m in (holding, rebuilding, rederiving, forgetting) if hasattr(m, place))
    real = getattr(module, place)

    def crash(*arguments, **options):
        if place in ("replace_lines", "enter_run"):
            real(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, place, crash)
        forget(bench.home, "c", "items", KEY)
    assert any("forget" in d.message and d.status == "error" for d in examine(bench.home)[0])
    with pytest.raises(UsageError, match="interrupted"):
        forget(bench.home, "c", "items", "keep")
    forget(bench.home, "c", "items", KEY)
    assert holders(bench.home, *TELLING) == []
    assert source.keys() == ["keep", "late"]
    assert "records_accounted" not in source.failing()


def test_files_whose_table_has_lost_its_log_go_too(bench):
    source = bench.add()
    source.send(record("keep"), record(KEY, text=FIRST), record(KEY, text=SECOND), delete(KEY))
    for log in bench.home.lake.glob("c/_*/items/_delta_log"):
        shutil.rmtree(log)
    forget(bench.home, "c", "items", KEY)
    assert (holders(bench.home, *TELLING), source.keys()) == ([], ["keep"])


def test_a_stream_goes_and_is_no_longer_asked_for(bench):
    source = bench.add(stream(), stream("notes"))
    total = progress(source_totals=[{"stream": "notes", "value": 1, "where": {"id": KEY}}])
    gap = skip(stream="notes", message=SECOND)
    source.send(record("a"), record(KEY, "notes", text=FIRST), gap, total, state(KEY, "notes"))
    source.send(record(KEY, "notes", text=SECOND), state(1))
    forget(bench.home, "c", "notes")
    assert holders(bench.home, *TELLING) == []
    source.send(record("b"), record(KEY, "notes", text=FIRST))
    assert source.starts[-1]["scope"]["streams"] == [{"name": "items"}]
    assert holders(bench.home, *TELLING) == []
    assert (source.keys(), source.keys("notes"), source.gaps()) == (["a", "b"], [], [])
    assert not [finding for finding in source.audit() if finding.is_error]
    assert_sound(source)


def test_a_connection_goes_whole_and_its_neighbour_stays(bench, source):
    home, neighbour = bench.home, bench.add(name="c_two")
    neighbour.send(record("theirs"))
    BlobStore(home, "c_two").put([b"shared bytes"], "items", "theirs")
    home.backend.secrets("c").set("TOKEN", "hunter2hunter2")
    source.configure(secrets=["TOKEN"])
    (home.work("c") / "cache").write_text(KEY)
    forget(home, "c")
    assert holders(home, *TELLING, "stays here", "c-0000") == []
    assert list(load_connections(home)) == ["c_two"]
    assert home.backend.secrets("c").get("TOKEN") is None
    assert neighbour.keys() == ["theirs"]
    assert_sound(neighbour)


@pytest.mark.system
def test_frozen_years_and_source_totals_still_hold(bench):
    source = bench.add(stream(when="at"), freeze_years=True)
    rows = [record(key, at="2020-03-01T00:00:00Z", text="same") for key in (KEY, "keep")]
    figures = [
        {"stream": "items", "value": 2},
        {"stream": "items", "value": 1, "where": {"id": "keep"}},
    ]
    for _ in range(2):
        source.send(*rows, progress(source_totals=figures))
    forget(bench.home, "c", "items", KEY)
    source.send(*rows, progress(source_totals=figures), full=True)
    assert source.failing() == []
    assert 2020 in source.finding("frozen_years_hold").details["frozen"]
    assert len(source.connection.settings.accept) == 1


@pytest.mark.system
def test_a_record_is_found_under_a_former_key(bench):
    fields = {"shop": TEXT, "text": TEXT}
    source = bench.add(stream(fields=fields))
    source.send(record(KEY, shop="s", text=FIRST), record("keep", shop="s"), delete(KEY))
    source.declare(stream(key=("shop", "id"), fields=fields))
    source.send()
    forget(bench.home, "c", "items", json.dumps(["s", KEY], separators=(",", ":")))
    assert holders(bench.home, *TELLING) == []
    assert source.keys() == ['["s","keep"]']


def test_other_records_are_never_touched_and_the_owner_is_told(bench):
    source = bench.add(stream(), stream("notes"))
    others = record(f"{KEY}0", text=FIRST), record("n", "notes", text=f"about {KEY}")
    source.send(record(KEY, text=FIRST), *others, state({"after": f"{KEY}0", "text": FIRST}))
    stays = forget(bench.home, "c", "items", KEY)
    told = "1 other record in notes with its key, and maybe its words: `pdpp forget c.notes n`"
    assert told in stays
    assert source.rows("_key, text") == [{"_key": f"{KEY}0", "text": FIRST}]
    assert source.cursors() == {"items": {"after": f"{KEY}0", "text": FIRST}}


def test_mistakes_remove_nothing(bench):
    source = bench.add()
    result = source.send(record("a"))
    for target in ("d",), ("c", "item"), ("c", "items", "b"), ("../c",):
        with pytest.raises(UsageError):
            forgetting.plan_erasure(bench.home, *target)
    Trace(bench.home, result.run_id).path.unlink()
    with pytest.raises(PdppError, match="is gone"):
        forget(bench.home, "c", "items", "a")
    assert source.keys() == ["a"]


def test_dropping_sources_spares_deliveries_that_wait(bench):
    bench.add().send(record(KEY))
    cache, waiting = (bench.home.work("c") / path for path in ("cache", ".webhooks/delivery"))
    waiting.parent.mkdir()
    for path in (cache, waiting):
        path.write_text(KEY)
    assert any("keeps for itself" in what for what in forget(bench.home, "c", "items", KEY))
    (stays,) = forget(bench.home, "c", "items", KEY, drop_sources=True)
    assert ("webhook" in stays, cache.exists(), waiting.exists()) == (True, False, True)
