"""Random histories against a dictionary, and rebuilds against the live tables."""

import shutil

import pyarrow.parquet as pq
import pytest

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.runs.actions import reset_cursor
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.store.traces.store import traces_of
from tests.durability.histories import play_history
from tests.support import record, skip, state, stream


@pytest.mark.parametrize("seed", range(2))
def test_a_random_history(bench, seed):
    play_history(bench, seed, runs=6)


@pytest.mark.parametrize("victim", ["*/*.parquet", "_delta_log/*0.json"])
def test_damage_is_reported_and_a_rebuild_mends_it(bench, victim):
    source = bench.add()
    source.send(record("a", text="x"))
    before = source.rows()
    assert source.failing() == []
    next((bench.home.lake / "c" / "items").glob(victim)).write_bytes(b"rubbish")
    assert "pdpp rebuild c" in source.finding("records_accounted").next_step
    rebuild(bench.home, "c", source.connection.manifest)
    assert (source.rows(), source.failing()) == (before, [])


@pytest.mark.parametrize(("column", "word"), [("_key", b""), ("text", b""), ("text", b"words")])
def test_a_run_does_not_build_on_a_damaged_page(bench, column, word):
    """The last case is one changed letter, which only the page's checksum shows."""
    source = bench.add()
    source.send(record("a", text="some words that zstd will leave as they are"), record("b"))
    (path,) = bench.home.lake.rglob("*.parquet")
    footer, content = pq.read_metadata(path), bytearray(path.read_bytes())
    page = footer.row_group(0).column(footer.schema.names.index(column))
    start, end = page.data_page_offset, page.data_page_offset + page.total_compressed_size
    content[content.rindex(word, start, end) if word else start] ^= 0x0F
    path.write_bytes(content)
    with pytest.raises(PdppError, match=r"items cannot be read.*pdpp rebuild"):
        source.send(record("b", text="new"))
    bench.pdpp("rebuild", "c")
    assert {row["text"][:10] for row in source.rows("text")} == {"some words", "new"}


def test_the_lake_and_the_ledger_come_back_from_archived_traces_alone(bench):
    source = bench.add(stream(), stream("other"))
    source.send(record("a", text="x"), skip(), state(1), state(5, "other"))
    reset_cursor(source.connection, "other")
    source.send(record("b"), state(2))
    before = source.rows(), source.cursors(), source.gaps(), source.audit()
    archive_runs(bench.home, "c")
    shutil.rmtree(bench.home.lake / "c")
    for path in [*bench.home.traces.glob("*.jsonl"), *bench.home.root.glob("ledger*")]:
        path.unlink()
    rebuild(bench.home, "c", source.connection.manifest)
    assert (source.rows(), source.cursors(), source.gaps(), source.audit()) == before


def test_a_rebuild_that_would_lose_rows_is_refused(bench):
    source = bench.add()
    source.send(record("a"))
    traces_of(bench.home, "c")[0].path.unlink()
    with pytest.raises(PdppError, match="is gone"):
        rebuild(bench.home, "c", source.connection.manifest)
    assert source.keys() == ["a"]
