"""Backfills around frozen years, and which empty years are known to be so."""

import os
import signal
from datetime import timedelta

import pytest

from pdpp_pipeline.runs.actions import thaw
from pdpp_pipeline.runs.backfill import backfill
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.year_list import StreamYears
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.status import status_of, store_status
from tests.runs.test_years import FILES, frozen, orders
from tests.support import progress, skip, state, stream, wire

PASSWORD = {"setup": {"credential_capture": {"kind": "username_password"}}}
# Every order has changed, so any year that is asked for is rewritten.
CHANGED = """
    period = start()["scope"]["streams"][0]["time_range"]
    years = range(int(period["since"][:4]), int(period["until"][:4]))
    send(*(record(f"o{y}", text="new", at=f"{y}-06-01T00:00:00Z") for y in years), done(len(years)))
"""


def with_open_years(bench, *years, **settings):
    source = bench.add(stream(when="at"), freeze_years=True, **settings)
    for _ in range(2):
        source.send(*orders(*range(2019, 2026)), ignore_login_limit=True)
    for year in years:
        thaw(source.connection, year)
    bench.now += timedelta(days=2)
    return source.script(CHANGED)


def run(source, first, last, observer=None, **more):
    request, clock = RunRequest(years=(first, last), **more), lambda: source.bench.now
    return list(backfill(source.connection, request, observer or Observer(), clock))


def rewritten(source):
    return [int(row["id"][1:]) for row in source.rows("id, text") if row["text"] == "new"]


def missing(source, name="items", years=range(2018, 2027)):
    described = StreamYears(source.connection, source.bench.now)
    return [year for year in years if described.describe(name, year, 0).status == "missing"]


def test_frozen_years_between_open_ones_are_neither_asked_for_nor_changed(bench):
    source = with_open_years(bench, 2019, 2023, 2024)
    assert [result.status for result in run(source, 2019, 2024)] == ["succeeded"] * 2
    assert (rewritten(source), frozen(source)) == ([2019, 2023, 2024], [2020, 2021, 2022, 2025])
    assert len(run(source, 2019, 2024)) == 2  # Nothing is left over from the last.
    assert len(run(source, 2019, 2024, refetch_frozen=True)) == 1
    assert rewritten(source) == list(range(2019, 2025))


def test_the_login_limit_stops_a_backfill_and_the_next_goes_on(bench):
    source = with_open_years(bench, 2019, 2021, 2023, top=PASSWORD, logins_per_hour=2)
    *_, refused = run(source, 2019, 2023)
    assert (rewritten(source), refused.failed) == ([2019, 2021], True)
    assert "Not collected yet: 2023." in refused.cause and "lockout" in refused.cause
    bench.now += timedelta(hours=2)
    assert [result.status for result in run(source, 2019, 2023)] == ["succeeded"]
    assert (rewritten(source), len(source.starts)) == ([2019, 2021, 2023], 5)


def test_ctrl_c_during_a_commit_starts_no_further_range(bench):
    class Impatient(Observer):
        def connector_ended(self, ending):
            os.kill(os.getpid(), signal.SIGINT)

    source = with_open_years(bench, 2019, 2021)
    results = run(source, 2019, 2021, Impatient())
    assert ([r.status for r in results], rewritten(source)) == (["succeeded", "cancelled"], [2019])


def test_an_empty_year_is_known_only_once_a_run_has_been_through_it(bench):
    source = bench.add(stream(when="at"))
    source.send(*orders(2020), error={"message": "no"})
    assert missing(source) == list(range(2018, 2027))
    source.send(years=(2019, 2020))
    stated = progress(covered=[{"time_range": {"since": "2022-01-01", "until": "2023-06-01"}}])
    source.plays(wire(stated), 1).sync(years=(2022, 2024))
    assert missing(source) == [2018, 2021, 2023, 2024, 2025, 2026]
    source.send(*orders(2020), state(1))
    assert missing(source) == []
    bench.now += timedelta(days=365)
    assert missing(source, years=[2025, 2026, 2027]) == [2026, 2027]
    source.send(state(2))
    assert missing(source, years=[2025, 2026, 2027]) == []
    source.send(skip())
    assert len(missing(source)) == 9


def test_a_source_that_gives_only_some_years_leaves_the_others_missing(bench):
    source = bench.add(stream(when="at"))
    source.send(*orders(2025), progress(covered=[{"time_range": {"since": "2024-01-01"}}]))
    assert missing(source) == list(range(2018, 2024))


@pytest.mark.parametrize("is_accepted", [False, True])
def test_years_that_no_file_covers_are_missing_in_every_stream(bench, is_accepted):
    source = bench.add(stream(when="at"), stream("statements", when="at"), top=FILES)
    hole = skip("period_not_covered", time_range={"since": "2020-07-01", "until": "2023-01-01"})
    source.send(*orders(2019, 2024), hole)
    source.send(years=(2018, 2023))
    if is_accepted:
        source.configure(accept=[{"check": "no_open_gaps", "reason": "gone"}])
    assert missing(source) == missing(source, "statements") == [2018, 2020, 2021, 2022]


def test_a_ledger_that_kept_no_periods_goes_by_its_last_sync(bench):
    source = bench.add(stream(when="at"))
    source.send(*orders(2020), state(1))
    with open_ledger(bench.home, "c", write=True) as ledger:
        status = status_of(ledger)
        status.covered = None
        store_status(ledger, status)
    assert missing(source) == []
    source.send(years=(2019, 2019))
    assert missing(source) == []
