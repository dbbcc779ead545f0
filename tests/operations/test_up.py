"""`pdpp up`, with a real daemon and a real browser. One start serves for all of it."""

import hashlib
import hmac
import os
import re
import subprocess
import sys
from datetime import timedelta

import pytest

from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.runs.process.control import waiting_prompt
from tests.serving import browser_page, request, up
from tests.support import ROOT, eventually, record, skip, stream, whole_run

pytestmark = pytest.mark.system
SIGNING_SECRET = "hook-secret-5d1e77"
WEBHOOK = {
    "credentials_schema": {"properties": {"HOOK": {"type": "string", "format": "password"}}},
    "webhook": {"secret": "HOOK", "signature_header": "X-Signature", "id_header": "X-Delivery"},
}


def order(year):
    return record(f"o{year}", text="x", at=f"{year}-06-01T00:00:00Z")


def add_while_up(bench, name, script, values=None, **settings):
    """The connector is in place before anything may start it."""
    source = bench.add(name=name, watch=False, values=values).script(script)
    source.configure(watch=True, **settings)
    return source


def test_a_day_under_up(bench):
    bench.now = system_clock() - timedelta(days=1)
    this_year = bench.now.year
    shop = bench.add(stream(when="at"), name="shop", freeze_years=True)
    shop.send(order(this_year - 3), order(this_year))
    bench.add(name="leaky").plays(whole_run(record("a", text="x"), skip()))
    bench.add(name="broken").plays(b"{oops\n")
    bench.pdpp("sync", "shop", "leaky", "broken", status=1)
    hooked = bench.add(name="hooked", top=WEBHOOK, env={"HOOK": SIGNING_SECRET}).script("""
        deliveries = start()["webhook_deliveries"]
        send(*(record(d["id"], text=d["body"]) for d in deliveries))
        send(state(1), done(len(deliveries)))
    """)

    with up(bench) as served:
        asking = add_while_up(bench, "asking", ASKS_FOR_A_CODE, schedule="* * * * *")
        (bench.folder / "inbox").mkdir()
        filed = add_while_up(
            bench,
            "filed",
            "start(); send(record('f'), done(1))",
            values={"path": str(bench.folder / "inbox")},
        )
        (bench.folder / "inbox" / "export.json").write_text("[]")
        deliver_webhooks(bench, served)

        with browser_page() as page:
            page.goto(f"{served.url}/assets/leaky/items?view=checks&checkDetail=no_open_gaps")
            page.get_by_text(
                "The source limited the requests before all was fetched"
            ).first.wait_for()
            page.goto(f"{served.url}/runs")
            page.get_by_text("Failure").first.wait_for()
            launch_backfill(page, served, f"[{this_year - 3}...{this_year}]")

        eventually(lambda: waiting_prompt(bench.home, "asking"), 240)
        bench.pdpp("answer", "asking", "code=493817")
        eventually(lambda: "SUCCESS" in served.runs(connection="asking", trigger="schedule"))
        asking.configure(schedule="0 0 1 1 *")
        assert asking.keys() == ["718394"]

        eventually(lambda: served.runs(connection="filed", trigger="new_files") == ["SUCCESS"], 240)
        eventually(lambda: served.runs(connection="hooked", trigger="webhook") == ["SUCCESS"], 240)
        assert (filed.keys(), hooked.keys(), hooked.cursors()) == (["f"], ["d1"], {})

        backfills = "{partitionBackfillsOrError {... on PartitionBackfills {results {status}}}}"
        completed = {"results": [{"status": "COMPLETED_SUCCESS"}]}
        eventually(lambda: served.graphql(backfills)["partitionBackfillsOrError"] == completed, 240)
        asked = shop.starts[-1]["scope"]["streams"][0]["time_range"]
        assert (len(shop.starts), asked["until"][:4]) == (3, str(this_year + 1))
        assert int(asked["since"][:4]) >= this_year - 1  # The frozen years were not fetched.
        assert served.listening_on() == {"127.0.0.1"}
    assert bench.files_with("493817") == bench.files_with(SIGNING_SECRET) == []


ASKS_FOR_A_CODE = """
    start()
    send({"type": "INTERACTION", "request_id": "r", "kind": "otp", "message": "Your code?"})
    send(record(hear()["data"]["code"][::-1]), done(1))
"""


def deliver_webhooks(bench, served):
    def deliver(secret, path="/webhooks/hooked"):
        signature = hmac.new(secret.encode(), b"{}", hashlib.sha256).hexdigest()
        headers = {"X-Signature": signature, "X-Delivery": "d1"}
        return request(served.webhook_port, "POST", path, b"{}", headers)[0]

    assert any("/webhooks/hooked" in served.process.stdout.readline() for _ in range(3))
    assert [deliver("wrong"), deliver(SIGNING_SECRET), deliver(SIGNING_SECRET)] == [401, 202, 202]
    assert [deliver(SIGNING_SECRET, path) for path in ("/webhooks/shop", "/graphql")] == [404, 404]
    (status,) = bench.pdpp("status", "hooked", "--json")
    assert (status["webhooks"]["refused"], status["needs_owner"]) == (1, None)


def launch_backfill(page, served, years):
    page.goto(f"{served.url}/assets/shop/items")
    page.get_by_role("button", name=re.compile("Materialize")).first.click()
    dialog = page.get_by_role("dialog")
    field = dialog.get_by_role("textbox").first
    field.fill(years)
    field.press("Tab")
    with page.expect_response(lambda response: "LaunchPartitionBackfill" in response.url):
        dialog.get_by_role("button", name=re.compile("Launch")).click()


def test_workspace_yaml_works_with_dagster_s_own_tools(bench):
    bench.add()
    env = os.environ | {"PDPP_HOME": str(bench.home.root)}
    command = [sys.executable, "-m", "dagster", "job", "list", "-w", ROOT / "workspace.yaml"]
    assert "c_sync_now" in subprocess.check_output(command, env=env, text=True, cwd=bench.folder)
