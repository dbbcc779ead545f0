"""Random sequences of runs and actions, after each of which Dagster must agree with the commands.

SEQUENCES=20 plays more of them.
"""

import json
import os
import random
from collections import Counter

import dagster as dg
import pytest

from pdpp_pipeline import api
from pdpp_pipeline.assets.building import build_definitions
from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.assets.projection import Projection
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.assets.upkeep import upkeep_sensor
from pdpp_pipeline.home.clock import system_clock
from tests.in_process import pdpp
from tests.support import INTEGER, done, progress, record, skip, state, stream, wire

pytestmark = pytest.mark.filterwarnings(
    "ignore::dagster.PreviewWarning", "ignore::dagster.BetaWarning"
)
ITEMS, PLAIN, SOURCE = (dg.AssetKey(["c", name]) for name in ("items", "plain", "_source"))
YEARS = range(system_clock().year - 7, system_clock().year + 1)
MATERIALIZED, FAILED = "MATERIALIZED", "FAILED"
# It sends the part of `plan.json` that START asks for, and then ends as the plan says.
CONNECTOR = """
    plan = json.load(open("plan.json"))
    scopes = {s["name"]: s.get("time_range") or {} for s in start()["scope"]["streams"]}
    def is_asked(m):
        at = m.get("data", {}).get("at") or m.get("time_range", {}).get("since")
        period = scopes.get(m["stream"])
        return period is not None and (
            not at or period.get("since", "0") <= at < period.get("until", "9"))
    messages = list(filter(is_asked, plan["messages"]))
    count = sum(m["type"] == "RECORD" for m in messages)
    send(*messages)
    if plan["signal"]:
        time.sleep(0.3)
        os.kill(os.getppid(), plan["signal"])
        time.sleep(60)
    if plan["fails"]:
        send(done(count, "failed", error={"message": "no"}))
        sys.exit(1)
    send(done(count))
"""


class Play:
    """The steps, with a model of what no command says: which years are known to be empty."""

    def __init__(self, bench, instance, seed):
        self.bench, self.instance, self.random = bench, instance, random.Random(seed)
        timed = stream(when="at", fields={"n": INTEGER})
        self.source = bench.add(
            timed, stream("plain"), freeze_years=True, since=f"{YEARS[0]}-01-01"
        )
        self.source.script(CONNECTOR)
        self.records, self.collected, self.may_be_red, self.cursor = {}, set(), set(), None
        self.is_synced = False
        for _ in range(3):
            self._grow()

    def sync(self, *more):
        self._plan(*more)
        assert not api.sync("c", home=self.bench.home.root).run.failed
        self.collected, self.may_be_red, self.is_synced = set(YEARS), set(), True

    def grow(self):
        self._grow()
        self.sync()

    def gap(self):
        year = self.random.choice(YEARS[-2:])
        period = {"since": f"{year}-03-01T00:00:00Z", "until": f"{year}-04-01T00:00:00Z"}
        self.sync(skip("period_not_covered", time_range=period))

    def fail(self, **how):
        self._grow()
        self._plan(**how or {"fails": True})
        assert api.sync("c", home=self.bench.home.root).run.failed

    def cancel(self):
        self.fail(signal=2)

    def kill(self):
        self._grow()
        self._plan(signal=9)
        self.bench.pdpp("sync", status=-9)
        context = dg.build_sensor_context(self.instance, self.cursor)
        self.cursor = upkeep_sensor(self.bench.home, 15).evaluate_tick(context).cursor

    def backfill(self, fails=False):
        first, last = sorted(self.random.choices(YEARS, k=2))
        frozen = {e["year"] for e in self._years() if e["status"] == "frozen"}
        self._grow()
        self._plan(fails=fails)
        starts = len(self.source.starts)
        synced = api.sync("c", home=self.bench.home.root, years=(first, last))
        asked = {
            year
            for start in self.source.starts[starts:]
            for period in [start["scope"]["streams"][0]["time_range"]]
            for year in range(int(period["since"][:4]), int(period["until"][:4]))
        }
        assert not asked & frozen
        self.collected |= set() if synced.run.failed else asked
        self.may_be_red = set(range(first, last + 1)) if synced.run.failed else set()

    def failed_backfill(self):
        self.backfill(fails=True)

    def thaw(self):
        if frozen := [e["year"] for e in self._years() if e["status"] == "frozen"]:
            pdpp(self.bench, "thaw", "c", self.random.choice(frozen))

    def forget(self):
        if keys := self.bench.column("SELECT _key FROM c.items"):
            key = self.random.choice(sorted(keys))
            self.records.pop(key, None)
            pdpp(self.bench, "forget", "c.items", key, "--yes")

    def accept(self):
        failing = [f.check for f in self.source.audit() if not f.passed]
        pdpp(self.bench, "accept", "c", min(failing, default="no_open_gaps"), "--reason", "known")

    def rebuild(self):
        pdpp(self.bench, "rebuild", "c", status=self._audit_status())

    def replay(self):
        path, message = self.bench.folder / "saved.jsonl", self._grow()
        path.write_bytes(wire(message, progress(), done(1)))
        try:
            pdpp(self.bench, "replay", path, "--into", "c")
        except AssertionError:
            assert self._audit_status()

    def compare(self):
        instance, bench = self.instance, self.bench
        sql = "SELECT year(timezone('UTC', \"at\")) FROM c.items"
        rows, listed = Counter(bench.column(sql)), {e["year"]: e for e in self._years()}
        in_gaps = {int(g.gap.time_range.since[:4]) for g in self.source.gaps() if g.gap.time_range}
        known = set(rows) | (self.collected - in_gaps)

        definition = build_definitions(bench.home).resolve_asset_graph().get(ITEMS).partitions_def
        shown = instance.get_status_by_partition(ITEMS, list(map(str, YEARS)), definition) or {}
        by_status = {
            wanted: {int(y) for y, status in shown.items() if status and status.value == wanted}
            for wanted in (MATERIALIZED, FAILED)
        }
        assert by_status[MATERIALIZED] == known
        assert by_status[FAILED] <= self.may_be_red
        whole = self._metadata(ITEMS)
        table = {int(r.data["year"]): r.data for r in whole["years"].records} if known else {}
        for year in known:
            status = listed.get(year, {}).get("status") or listed[min(listed)].get("earlier_years")
            own = self._metadata(ITEMS, year)
            expected = rows[year], status or "open"
            assert (own["dagster/partition_row_count"], own["year_status"]) == expected
            assert (table[year]["rows"], table[year]["status"]) == expected
        assert {y for y, entry in table.items() if entry["status"] != "missing"} == known
        assert whole.get("dagster/row_count", 0) == rows.total()
        plain = bench.column("SELECT count(*) FROM c.plain")
        assert [self._metadata(PLAIN).get("dagster/row_count", 0)] == plain
        assert bool(self._metadata(SOURCE)) == self.is_synced

        for finding in self.source.audit():
            key = dg.AssetCheckKey(dg.AssetKey(["c", finding.stream]), finding.check)
            result = instance.get_latest_asset_check_evaluation_record(key).evaluation
            assert (result.passed, result.description) == (finding.passed, finding.explanation)
            assert ("sandbox" in result.metadata) == (not finding.passed)
            for latest in instance.fetch_materializations(key.asset_key, limit=1).records:
                assert result.target_materialization_data.storage_id == latest.storage_id
        assert all(run.is_finished for run in instance.get_runs())
        again = Projection(instance, Blueprint.of(self.source.connection))
        assert list(again.changes(self.source.audit())) == []

    def _grow(self):
        key, year = f"k{self.random.random():.8f}", self.random.choice(YEARS[1::2])
        value = "text" if self.random.random() < 0.15 else 1
        self.records[key] = record(key, n=value, at=f"{year}-01-02T00:00:00Z")
        return self.records[key]

    def _plan(self, *more, fails=False, signal=None):
        plain = record(f"p{len(self.records)}", "plain", text="x")
        messages = [*self.records.values(), plain, *more, state(1)]
        plan = {"messages": messages, "fails": fails, "signal": signal}
        (self.source.folder / "plan.json").write_text(json.dumps(plan))

    def _years(self):
        return pdpp(self.bench, "years", "c", "--json")

    def _audit_status(self):
        return 3 if any(finding.is_error for finding in self.source.audit()) else 0

    def _metadata(self, key, year=None):
        chosen = dg.AssetRecordsFilter(key, asset_partitions=[str(year)] if year else None)
        records = self.instance.fetch_materializations(chosen, limit=1).records
        metadata = records[0].asset_materialization.metadata if records else {}
        return {name: entry if name == "years" else entry.value for name, entry in metadata.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEQUENCES", 1))))
def test_dagster_agrees_with_the_ledger_and_the_lake_after_every_step(bench, seed):
    with open_instance(bench.home) as instance:
        play = Play(bench, instance, seed)
        unsynced = ["fail", "failed_backfill", "backfill"]
        later = "grow gap cancel kill backfill failed_backfill thaw forget accept rebuild replay"
        steps = play.random.sample(unsynced, 3)
        steps += ["sync", "sync", *play.random.sample(later.split(), 11), "sync"]
        for number, step in enumerate(steps, 1):
            print(f"Step {number}: {step}")
            getattr(play, step)()
            play.compare()
