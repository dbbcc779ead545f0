"""The ynab connector, as a real process against servers on loopback."""

import random
from collections import Counter

import pytest
import yaml

from pdpp_pipeline.runs.cassettes import replay_server
from tests.connectors.api_server import TOKEN, OpenApi, Response
from tests.connectors.ynab_server import LiveYnab, SampleYnab, error, make_id
from tests.support import shared


@pytest.fixture
def link(connect):
    def make(server):
        ynab = connect("ynab", base_url=server.url, max_wait_seconds=0)
        ynab.env["YNAB_PAT"] = TOKEN
        return ynab

    return make


@pytest.fixture
def server():
    with LiveYnab() as live:
        live.spend("opening", 500_000, "2016-03-01", cleared="reconciled")
        live.spend("coffee", -4_500, cleared="uncleared")
        yield live


@pytest.fixture
def ynab(link, server):
    return link(server)


def check_replies(server):
    text = shared("public/ynab/open_api_spec.yaml").read_text()
    assert OpenApi(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))).check(server)


def amounts(ynab):
    return {row["id"]: row["amount"] for row in ynab.rows("transactions")}


def by_year(ynab):
    sums = Counter()
    for row in ynab.rows("transactions"):
        sums[row["date"][:4]] += row["amount"]
    return sums


def test_the_samples_give_their_figures(link):
    with SampleYnab() as server:
        ynab = link(server)
        server.play("run1-full")
        first = ynab.sync()
        counts = {"budgets": 1, "accounts": 3, "category_groups": 2, "categories": 4, "payees": 7}
        counts |= {"payee_locations": 1, "scheduled_transactions": 1, "months": 15}
        counts |= {"month_categories": 60, "transactions": 10, "unrecognised": 0}
        assert ynab.counts() == counts | {"account_stats": 3}
        assert by_year(ynab) == {"2024": 2355880, "2025": 2141000, "2026": -23990}
        assert len(ynab.row("transactions", is_split=True)["subtransactions"]) == 2

        server.play("run2-delta")
        second = ynab.sync()
    assert ynab.counts() == counts | {"account_stats": 6}
    assert ynab.years("transactions") == {2024: 4, 2025: 5, 2026: 1}
    assert by_year(ynab) == {"2024": 2358580, "2025": 2141000, "2026": -12340}
    latest = ynab.rows("account_stats", observed_on="2026-01-12")
    assert sorted(row["balance"] for row in latest) == [-6300, 0, 4493540]
    assert len(ynab.totals) == 9 and ynab.findings() == []
    assert not any("advisory" in line for line in first.progress + second.progress)
    check_replies(server)


def test_a_transaction_missing_from_a_reply_is_caught_and_a_full_sync_mends_it(ynab, server):
    def without_the_oldest(request):
        if request.path.endswith("/transactions"):
            response = server.respond(request)
            del response.body["data"]["transactions"][0]
            return response
        return None

    server.intercept = without_the_oldest
    ynab.sync(check_totals=False)
    assert [(total["value"], found) for total, found in ynab.unmet_totals()] == [
        (495_500, -4_500),
        (500_000, 0),
    ]
    server.heal()
    del server.entities["transactions"]["coffee"]  # A full reply has no tombstones.
    server.balances[server.checking]["uncleared"] = 0
    assert ynab.sync(full=True).deleted == {"transactions": 1}
    assert amounts(ynab) == {"opening": 500_000}


def test_random_edits_crashes_and_limits_end_in_the_servers_books(ynab, server):
    chance = random.Random(6)
    card = server.open_account("Card", "creditCard")
    for turn in range(6):
        for number in range(5):
            date, account = f"{chance.randint(2015, 2026)}-01-02", chance.choice([card, None])
            server.spend(f"t{turn}-{number}", chance.randint(-9, 9) * 1010, date, account)
        for key in chance.sample(sorted(server.entities["transactions"]), 3):
            server.edit(key, **chance.choice([{"deleted": True}, {"amount": turn}]))
        server.fail(chance.choice(["/transactions", server.plan_id, "/none"]), error(429))
        ynab.sync(lose=chance.choice([None, "cursors", "everything"]), check_totals=False)
    server.heal()
    ynab.sync()
    live = [item for _, item in server.entities["transactions"].values() if not item["deleted"]]
    assert amounts(ynab) == {item["id"]: item["amount"] for item in live}
    assert ynab.gaps == [] and ynab.sync().records == []
    assert {request.query["since_date"] for request in server.asked("/transactions")} == {
        "1900-01-01"
    }


def test_a_rate_limit_keeps_what_was_read_and_the_next_sync_goes_on(ynab, server):
    server.fail("/transactions", error(429))
    run = ynab.sync()
    assert {gap["reason"] for gap in run.skips} == {"rate_limited"}
    assert "within the hour" in run.skips[0]["message"] and len(server.asked("/transactions")) == 1
    assert ynab.sync().sent == {"transactions": 2} and ynab.gaps == []
    assert "last_knowledge_of_server" in server.asked(server.plan_id)[1].query


def test_the_parts_of_a_split_are_merged_and_fetched_when_in_doubt(ynab, server):
    def parts():
        row = ynab.row("transactions", id="shop")
        return {part["id"]: part["amount"] for part in row["subtransactions"]}

    server.spend("shop", -60)
    server.split("shop", a=-10, b=-20, c=-30)
    ynab.sync()
    server.split("shop", b=None, d=-20)
    ynab.sync()
    assert parts() == {"a": -10, "c": -30, "d": -20} and not server.asked("/shop")

    del server.entities["parts shop"]["a"]  # Gone with no tombstone.
    server.edit("shop", amount=-50)
    ynab.sync()
    assert parts() == {"c": -30, "d": -20} and ynab.gaps == []
    server.edit("shop", amount=-1)
    assert [gap["reason"] for gap in ynab.sync().skips] == ["split_does_not_add_up"]
    check_replies(server)


def test_a_changed_month_is_fetched_whole_and_a_new_month_reads_the_plan_again(ynab, server):
    ynab.sync()
    first, second = server.categories
    server.put("months", id="2025-12-01", activity=-5)
    server.put("2025-12-01", id=first, activity=-5)
    server.get("2025-12-01", second)["balance"] = 77  # Computed, so in no delta.
    assert any("In 1 month(s)" in line for line in ynab.sync().progress)
    assert ynab.row("month_categories", month="2025-12-01", category_id=second)["balance"] == 77

    server.date = "Sun, 01 Feb 2026 00:10:00 GMT"
    server.get("categories", first).update(budgeted=9, goal_target_date="2026-06-30")
    del server.entities["months"]["2025-12-01"]
    assert ynab.sync().deleted == {"months": 1, "month_categories": 2}
    row = ynab.row("categories", id=first)
    assert (row["budgeted"], row["goal_target_date"]) == (9, "2026-06-30T00:00:00Z")


def test_a_plan_too_big_for_one_request_is_read_in_parts(ynab, link, server):
    server.spend("fuel", -30, account=server.open_account("Card"))
    ynab.sync()
    too_big = (f"/plans/{server.plan_id}", f"/plans/{server.plan_id}/transactions")

    def grudging(request):
        if request.path in too_big:
            return error(503)
        return Response({}, 400) if request.query.get("since_date") == "1900-01-01" else None

    server.intercept = grudging
    in_parts = link(server)
    in_parts.sync()
    assert in_parts.lake == ynab.lake and in_parts.totals == ynab.totals
    check_replies(server)


def test_an_edit_between_two_requests_is_read_again(ynab, server):
    def edit_once(request):
        if request.path.endswith("/transactions"):
            server.heal()
            server.spend("meanwhile", -1)

    server.intercept = edit_once
    ynab.sync()
    assert ynab.row("account_stats")["balance"] == sum(amounts(ynab).values()) == 495_499


def test_loan_interest_and_a_deleted_account_fail_no_total(ynab, server):
    loan = server.open_account("House", "mortgage")
    server.spend("borrowed", -900, account=loan)
    ynab.sync()
    assert len(ynab.totals) == 6
    server.balances[loan]["cleared"] -= 7
    server.put("accounts", id=loan)
    for key in ("opening", "coffee"):
        server.edit(key, deleted=True)
    server.put("accounts", id=server.checking, deleted=True)
    assert ynab.sync().left_out == {("transactions", "loan_balance_not_itemised"): 1}
    assert ynab.totals == {} and ynab.counts()["accounts"] == 1


def test_a_malformed_item_is_a_gap_until_it_comes_whole(ynab, server):
    server.get("transactions", "coffee")["amount"] = -4.5
    for _ in range(2):
        (gap,) = ynab.sync(check_totals=False).skips
        assert (gap["reason"], gap["locator"]) == ("malformed_item", "id coffee")
    assert amounts(ynab) == {"opening": 500_000}
    server.get("transactions", "coffee")["amount"] = -4_500
    assert ynab.sync().sent == {"transactions": 1} and ynab.gaps == []


def test_nothing_found_and_an_unshared_plan_delete_nothing(ynab, server):
    ynab.sync()
    server.fail("/transactions", error(404))
    assert ynab.sync(full=True).deleted == {}
    server.listed = False
    run = ynab.sync()
    assert run.records == [] and run.left_out == {("budgets", "plan_no_longer_listed"): 1}


def test_failures_name_their_cause(ynab, server):
    server.fail("/plans", error(403))
    assert "subscription" in ynab.sync(fails="forbidden").error["message"]
    server.listed = False
    ynab.sync(fails="no_plans")
    server.user_id = make_id("someone else")
    assert ynab.sync(fails="account_changed").records == []


def test_the_older_spelling_of_plans_is_read(ynab, server):
    def as_budgets(request):
        data = server.respond(request).body["data"]
        return Response({"data": {key.replace("plan", "budget"): data[key] for key in data}})

    server.intercept = as_budgets
    assert ynab.sync().sent["accounts"] == 1


def test_a_narrowed_sync_leaves_the_rest_for_a_whole_one(ynab):
    scope = [{"name": "transactions", "time_range": {"since": "2026-01-01"}, "fields": ["memo"]}]
    assert ynab.sync(scope=scope).sent == {"transactions": 1}
    ynab.sync()
    assert amounts(ynab) == {"opening": 500_000, "coffee": -4_500}


def test_a_recorded_delta_replays_on_its_connection_and_harms_no_later_sync(ynab, server, tmp_path):
    ynab.sync()
    server.edit("coffee", memo="recorded")
    ynab.env["PDPP_RECORD_HTTP"] = str(tmp_path / "delta")
    ynab.sync()
    del ynab.env["PDPP_RECORD_HTTP"]
    ynab.env["PDPP_REPLAYING"] = "1"
    with replay_server(tmp_path / "delta") as base_url:
        assert ynab.sync(base_url=base_url).records == []
    del ynab.env["PDPP_REPLAYING"]
    assert ynab.sync(base_url=server.url).records == []
    assert "last_knowledge_of_server" not in server.asked("/transactions")[-1].query
