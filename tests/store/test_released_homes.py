"""A home made by each release. The fixtures are never written again."""

import shutil
import tarfile

import pytest

from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.runs.year_list import list_years
from pdpp_pipeline.store.blobs import BlobStore
from tests.support import ROOT, Source, record, whole_run

HELLO = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"


@pytest.fixture
def shop(bench):
    shutil.rmtree(bench.home.root)
    with tarfile.open(ROOT / "tests" / "data" / "home-v1.tar.gz") as archive:
        archive.extractall(bench.folder, filter="data")
    return Source(bench, "shop")


@pytest.mark.parametrize("rebuilt", [False, True])
def test_format_1_opens_whole(bench, shop, rebuilt):
    if rebuilt:
        rebuild(bench.home, "shop", shop.connection.manifest)
    assert shop.rows("id, text, _rescued") == [
        {"id": "a", "text": "x", "_rescued": None},
        {"id": "b", "text": None, "_rescued": {"stray": 1, "text": 7}},
        {"id": "c", "text": "new", "_rescued": None},
        {"id": "e", "text": "x", "_rescued": None},
    ]
    sides = ("items__versions", "items__tombstones", "items__missing", "log__versions")
    assert [shop.keys(side) for side in sides] == [["c", "d"], ["d"], ["e"], ["l"]]
    assert shop.rows("reason", "_rejected") == [{"reason": "contradicting_key"}]
    assert bench.column("SELECT count(DISTINCT run_id) FROM shop._trace") == [3]
    assert shop.cursors() == {"items": {"page": 3}}
    assert [stored.gap.record_key for stored in shop.gaps()] == ["m"]
    years = list_years(shop.connection, bench.now).years
    assert [entry.year for entry in years if entry.status == "frozen"] == [2023, 2024]
    assert shop.finding("source_totals").passed
    assert shop.finding("frozen_years_hold").passed
    assert BlobStore(bench.home, "shop").find(HELLO).read_bytes() == b"hello"


def test_format_1_goes_on_syncing(bench, shop):
    (bench.home.root / "shop" / "output").write_bytes(whole_run(record("m", "log", text="found")))
    assert (shop.sync().status, shop.gaps()) == ("succeeded", [])
    chats = Source(bench, "chats")
    assert chats.sync(full=True).streams["messages"]["received"] == 23
    assert (len(chats.keys("messages")), chats.failing()) == (23, [])
