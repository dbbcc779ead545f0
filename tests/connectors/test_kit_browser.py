"""The browser kit: on kept pages, and in real Chromium against the example's shop."""

import json
import runpy
from types import SimpleNamespace

import pytest

from pdpp_pipeline.connectors.kit.browser import Page, PageError, Site, waiting
from pdpp_pipeline.connectors.kit.browser.kept import KeptPages, load_page
from pdpp_pipeline.connectors.kit.browser.stand_in import Reply
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "order_history"
SITE = Site("https://shop.invalid", "/", {"row": [".new", ".old"]}, public_parameters=["year"])
CHALLENGE = Reply('<form id="challenge"></form>')


class OpenShop(runpy.run_path(str(EXAMPLE / "shop.py"))["Shop"]):
    def _holds(self, request, stage):
        return stage == "session"


def test_a_kept_page_has_no_token_and_reads_as_before(tmp_path):
    body = """<head><meta name="csrf" content="PLANTED1"><script>a = "PLANTED2"</script></head>
    <body><!-- PLANTED3 --><input type="hidden" name="state" value="PLANTED4">
    <a class="old" href="/x?year=2024&amp;sid=PLANTED5" data-csrf="PLANTED6" onclick="PLANTED7()"
       data-state='{"accessToken": "PLANTED8"}'>Tea &amp; cake</a> PLANTED9-cookie</body>"""
    page = Page(SITE, "https://shop.invalid/x?year=2024&code=PLANTED0", body)
    path = KeptPages(tmp_path).keep("list", "/x", page, "why", ["PLANTED9-cookie"])
    assert "PLANTED" not in path.read_text()
    kept, heading = load_page(SITE, path)
    assert (kept.words("row"), heading["kind"]) == ("Tea & cake", "list")
    assert kept.require("row")["href"].startswith("/x?year=2024&")


def test_a_kept_reply_has_no_token(tmp_path):
    reply = {
        "accessToken": "PLANTED1",
        "url": "https://files.invalid/a?sig=PLANTED2",
        "title": "Tea",
    }
    page = Page(SITE, "https://shop.invalid/api", json.dumps(reply))
    path = KeptPages(tmp_path).keep("reply", "/api", page, "why", [])
    assert "PLANTED" not in path.read_text()
    assert load_page(SITE, path)[0].json["title"] == "Tea"


def test_a_changed_layout_is_waited_for_less_and_less(tmp_path, monkeypatch):
    pauses, page = [], Page(SITE, "", "<p>A new look</p>")
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: len(pauses)))
    run = SimpleNamespace(work_dir=tmp_path, manifest={"display_name": "Shop"})
    tab = SimpleNamespace(timeout=16, fault=None, snapshot=lambda: page, cookies=list)
    waiter = waiting.Waiter(run, tab, SimpleNamespace(seconds=0, pause=pauses.append), False)

    def wait_in_vain():
        pauses.clear()
        with pytest.raises(PageError, match="nothing was found for row"):
            waiter.until("list", lambda page: page.require("row"))
        return len(pauses) - 1

    assert [wait_in_vain() for _ in range(5)] == [16, 8, 4, 2, 2]
    waiter.until("list", lambda page: page.text)
    assert wait_in_vain() == 16


@pytest.mark.system
def test_faults_pass_or_become_gaps_and_nothing_is_changed(connect_live):
    shop = OpenShop()
    late = """<p id="owner">ada</p><script>fetch("/cart", {method: "DELETE"}).catch(() => {});
    fetch("/orders?year=2025&page=1").then(r => r.text()).then(t => document.body.innerHTML = t)
    </script>"""
    shop.fail(r"year=2025$", Reply(late))
    shop.fail(r"year=2024&page=2", Reply(status=429), times=1)
    shop.fail(r"year=2024&page=3", Reply("broken", 503), times=2)
    shop.fail(r"year=2022$", Reply('<p id="owner">ada</p><p>A new look</p>'), times=1)
    site = connect_live(EXAMPLE, shop, timeout_seconds=5)
    [gap] = site.sync().skips
    assert (gap["reason"], gap["time_range"]["since"][:4]) == ("selector_missing", "2022")
    assert "count (#count)" in gap["message"]
    assert site.years("orders") == {2024: 7, 2025: 3}
    assert all(request.startswith("GET") for request in shop.requests)
    assert len(list((site.work_dir / "kept-pages").iterdir())) == 1

    site.sync()
    assert (site.gaps, site.years("orders")[2022]) == ([], 4)
    assert list((site.work_dir / "kept-pages").iterdir()) == []


@pytest.mark.system
def test_a_challenge_goes_to_the_owner_and_the_account_is_checked_again(connect_live):
    shop, prompts = OpenShop(), []
    shop.fail("year=2024", CHALLENGE)
    site = connect_live(EXAMPLE, shop, window=True)

    def sign_in_as_another(prompt):
        prompts.append(prompt.message)
        shop.faults.clear()
        shop.username = "grace"
        return {}

    site.sync(answer=sign_in_as_another, fails="other_account")
    assert prompts == ["Example shop wants to see a person. Deal with it in the browser's window."]
    assert site.years("orders") == {2025: 3}


@pytest.mark.system
def test_a_refusal_ends_the_run_at_once(connect_live):
    shop = OpenShop()
    shop.fail("year=2024", Reply("Access denied", 403))
    run = connect_live(EXAMPLE, shop).sync(fails="blocked")
    assert run.error["recovery_hint"] == "upstream_unblock"
    assert shop.requests[-2:] == ["GET /orders?year=2025", "GET /orders?year=2024"]
