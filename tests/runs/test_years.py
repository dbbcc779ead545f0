"""Frozen years and backfills, by a clock that the tests pass in."""

import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pdpp_pipeline.runs.actions import rewind, thaw
from pdpp_pipeline.runs.year_list import list_years
from pdpp_pipeline.store.lake.tables import Tables
from tests.support import delete, progress, record, skip, state, stream, wire

FILES = {"runtime_requirements": {"bindings": {"filesystem": {"required": True}}}}


def orders(*years, text="x"):
    return [record(f"o{year}", text=text, at=f"{year}-06-01T00:00:00Z") for year in years]


def frozen(source):
    years = list_years(source.connection, source.bench.now).years
    return [entry.year for entry in years if entry.status == "frozen"]


def asked(source):
    return source.starts[-1]["scope"]["streams"][0].get("time_range")


@pytest.fixture
def shop(bench):
    return bench.add(stream(when="at"), stream("profile"), freeze_years=True)


@pytest.fixture
def frozen_shop(shop):
    for _ in range(2):
        shop.send(*orders(2022, 2024, 2026), state(1))
    return shop


@pytest.fixture
def order_api():
    """Two orders a page, newest first. It keeps the requests that it got."""
    days = [f"{year}-{month:02}-15" for year in range(2021, 2027) for month in (1, 3, 5, 12)][:-1]
    requests = []

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            query = {key: values[0] for key, values in parse_qs(urlsplit(self.path).query).items()}
            requests.append(query)
            wanted = [day for day in reversed(days) if day >= query.get("since", "")]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(wanted[2 * int(query["page"]) :][:2]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server.server_address[1], requests
        server.shutdown()


def test_two_syncs_freeze_the_closed_years_and_the_third_fetches_only_the_open_window(
    shop, order_api
):
    port, requests = order_api
    shop.script(f"""
        import http.client, itertools
        since = start()["scope"]["streams"][0].get("time_range", {{}}).get("since", "")[:10]
        count = 0
        for page in itertools.count():
            client = http.client.HTTPConnection("127.0.0.1", {port})
            client.request("GET", f"/orders?since={{since}}&page={{page}}")
            days = json.load(client.getresponse())
            send(*(record(day, text="x", at=day + "T00:00:00Z") for day in days))
            count += len(days)
            if len(days) < 2:
                break
        send(state(1), done(count))
    """)
    pages = []
    for _ in range(3):
        shop.sync()
        pages.append((len(requests), frozen(shop)))
        requests.clear()
    closed = [2021, 2022, 2023, 2024, 2025]
    assert pages == [(12, []), (12, closed), (3, closed)]
    assert shop.starts[-1]["state"] is None
    assert shop.starts[-1]["scope"]["streams"] == [
        {"name": "items", "time_range": {"since": "2025-11-02T00:00:00Z"}},
        {"name": "profile"},
    ]
    assert (len(shop.keys()), shop.failing()) == (23, [])


def test_a_year_freezes_60_days_after_it_ends_and_the_window_moves_at_new_year(bench, shop):
    bench.now = datetime(2026, 3, 1, 23, 57, tzinfo=UTC)
    for _ in range(2):
        shop.send(*orders(2024, 2025))
    assert frozen(shop) == [2024]  # At 23:59 on the 60th day.
    shop.send(*orders(2025))
    assert (asked(shop), frozen(shop)) == ({"since": "2025-01-01T00:00:00Z"}, [2024, 2025])
    bench.now = datetime(2026, 12, 31, 23, 58, tzinfo=UTC)
    shop.send()
    assert asked(shop) == {"since": "2025-11-02T00:00:00Z"}
    shop.send()
    assert asked(shop) == {"since": "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("second", "request_", "freezes"),
    [
        (orders(2023, 2024), {"error": {"message": "no"}}, []),
        ([*orders(2023, 2024), skip()], {}, []),
        ([*orders(2023, 2024), record("x", id="y")], {}, []),
        (orders(2023, 2024), {"streams": ("profile",)}, []),
        (orders(2024), {"years": (2024, 2024)}, [2024]),
        (orders(2024), {}, [2024, 2025]),
        ([*orders(2024), record("other", at="2023-01-01T00:00:00Z")], {}, [2024, 2025]),
        (
            [*orders(2023, 2024), skip(time_range={"since": "2024-02-01", "until": "2024-03-01"})],
            {},
            [2023, 2025],
        ),
        ([*orders(2023, 2024), skip(stream="profile")], {}, [2023, 2024, 2025]),
    ],
)
def test_what_a_second_run_proves(shop, second, request_, freezes):
    shop.send(*orders(2023, 2024))
    shop.send(*second, **request_)
    assert frozen(shop) == freezes


def test_a_frozen_year_that_changes_lands_reopens_and_says_what_differed(frozen_shop):
    shop = frozen_shop
    shop.send(*orders(2022, 2026), *orders(2024, text="refunded"))
    assert frozen(shop) == [2022, 2023, 2025]
    assert shop.bench.column("SELECT text FROM c.items WHERE id = 'o2024'") == ["refunded"]
    assert "2024 was frozen" in shop.finding("frozen_years_hold").message
    assert "1 updated" in shop.finding("frozen_years_hold").message
    for fails in (["frozen_years_hold"], []):
        shop.send(*orders(2026), *orders(2024, text="refunded"))
        assert (asked(shop), shop.failing()) == ({"since": "2024-01-01T00:00:00Z"}, fails)


def test_a_record_from_before_the_first_reopens_the_empty_years(frozen_shop):
    frozen_shop.send(*orders(2010, 2026))
    assert "the time before the first record" in frozen_shop.finding("frozen_years_hold").message
    frozen_shop.send()
    assert asked(frozen_shop) is None


def test_a_frozen_year_is_held_to_its_digest(frozen_shop):
    assert frozen_shop.failing() == []
    path = Tables(frozen_shop.bench.home.lake / "c").live("items").paths[0]
    rows = pq.ParquetFile(path).read()
    pq.write_table(rows.set_column(1, "text", pa.array(["tampered"])), path)
    assert "2022 no longer matches its digest" in frozen_shop.finding("frozen_years_hold").message


def test_a_thawed_year_is_collected_again(frozen_shop):
    thaw(frozen_shop.connection, 2023)
    frozen_shop.send(*orders(2024, 2026))
    assert (asked(frozen_shop), frozen_shop.failing()) == ({"since": "2023-01-01T00:00:00Z"}, [])


def test_a_connection_that_reads_files_keeps_its_state_and_gets_no_range(bench):
    source = bench.add(stream(when="at"), top=FILES, freeze_years=True)
    source.send(*orders(2019, 2020), state(1))
    assert frozen(source) == []
    source.send()
    assert frozen(source) == list(range(2019, 2026))
    source.send(record("late", text="x", at="2019-01-01T00:00:00Z"))
    assert (asked(source), source.starts[-1]["state"]) == (None, {"items": 1})
    assert (len(source.keys()), source.failing()) == (3, ["frozen_years_hold"])
    assert 2019 not in frozen(source)


def test_an_updated_connector_may_correct_a_frozen_year_but_not_empty_it(bench):
    source = bench.add(stream(when="at"), top=FILES, freeze_years=True)
    source.send(*orders(2019, 2020, 2021))
    source.send()
    source.declare(stream(when="at"), **FILES, version="9.0.0")
    source.send(*orders(2019, text="corrected"), delete("o2020"))
    finding = source.finding("frozen_years_hold")
    assert [problem.id for problem in finding.problems] == ["2020"]
    assert "2019 was frozen" in finding.notes[0]
    source.send(*orders(2021, text="changed"))
    assert "2021 was frozen" in source.finding("frozen_years_hold").message


def test_a_backfill_skips_frozen_years_and_never_touches_the_cursor(frozen_shop):
    shop = frozen_shop
    assert (shop.send(years=(2015, 2024)).skipped, len(shop.starts)) == (True, 2)
    shop.send(*orders(2026), state(9), years=(2024, 2026))
    assert asked(shop) == {"since": "2026-01-01T00:00:00Z", "until": "2027-01-01T00:00:00Z"}
    result = shop.send(*orders(2022), state(9), years=(2022, 2023), refetch_frozen=True)
    assert asked(shop) == {"since": "2022-01-01T00:00:00Z", "until": "2024-01-01T00:00:00Z"}
    assert (result.state_committed, shop.cursors(), shop.starts[-1]["state"]) == (
        [],
        {"items": 1},
        None,
    )
    assert (frozen(shop), shop.failing()) == ([2022, 2023, 2024, 2025], [])


def test_an_interrupted_backfill_goes_on_from_the_years_that_it_finished(bench):
    source = bench.add(stream(when="at"))
    finished = progress(covered=[{"time_range": {"since": "2015-01-01", "until": "2017-01-01"}}])
    source.plays(wire(*orders(2015, 2016), finished, *orders(2017)), 1).sync(years=(2015, 2019))
    source.send(*orders(2017, 2018, 2019), years=(2015, 2019))
    assert (asked(source)["since"], source.gaps()) == ("2017-01-01T00:00:00Z", [])
    source.send(years=(2015, 2019))
    assert asked(source)["since"] == "2015-01-01T00:00:00Z"


def test_rewinding_restores_the_cursors_of_an_earlier_run(bench):
    source = bench.add(stream(), stream("other"), stream("late"))
    source.send(state("a1"), state("b1", "other"))
    second = source.send(state("a2"))
    source.send(state("a3"), state("b3", "other"), state("c3", "late"))
    rewind(source.connection, second.run_id)
    assert source.cursors() == {"items": "a2", "other": "b1"}
