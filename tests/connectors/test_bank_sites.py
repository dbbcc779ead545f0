"""The banks' live modes in a real browser, against stand-ins and their faults."""

from collections import Counter
from datetime import timedelta

import pytest

from pdpp_pipeline.connectors.chase.stand_in import Chase
from pdpp_pipeline.connectors.kit.books.invented import InventedAccount, Row, invented_account
from pdpp_pipeline.connectors.kit.books.periods import Period, local_today, months_before
from pdpp_pipeline.connectors.kit.browser.stand_in import Reply
from pdpp_pipeline.connectors.usaa.stand_in import Usaa, framed
from tests.connectors.bank_files import usaa_csv
from tests.connectors.harness import write
from tests.support import shared

pytestmark = pytest.mark.system
TODAY = local_today()
TRANSACTIONS = [{"name": "accounts"}, {"name": "transactions"}]


def ago(days):
    return TODAY - timedelta(days)


def posted(site):
    return Counter((a.last_four, str(row.day), row.cents) for a in site.accounts for row in a.rows)


def landed(bank):
    rows = (row for row in bank.rows("transactions") if not row.get("provisional"))
    return Counter((row["account_id"], row["date"], row["amount"]) for row in rows)


def reasons(bank):
    return sorted((gap["stream"], gap["reason"]) for gap in bank.gaps)


def test_chase_collects_all_and_then_only_what_is_new(connect_live):
    site = Chase()
    card, checking = site.accounts
    card.pending, checking.pending = [Row(TODAY, -999, "A, B")], [Row(TODAY, -700, "KIOSK")]
    del checking.statements[:], card.statements[1:]
    bank = connect_live("chase", site)
    run = bank.sync()
    assert (landed(bank), bank.findings(), bank.rows("unrecognised")) == (posted(site), [], [])
    assert {row["source"] for row in bank.rows("transactions", provisional=False)} == {
        "qfx_and_csv"
    }
    pending = bank.row("current_activity", status="pending")
    assert (pending["account_id"], pending["amount"], pending["description"]) == (
        "1234",
        -999,
        "A, B",
    )
    assert bank.row("accounts", id="1234")["type"] == "credit_card"
    assert bank.blob_server.blobs[bank.row("statements")["blob_ref"]["blob_id"]].startswith(b"%PDF")
    assert run.left_out["statements", "tax_document"] == 2

    card.rows.append(card.pending.pop())
    checking.pending.clear()  # It was declined.
    site.asked.clear()
    site.sends_attachments = False
    bank.sync()
    assert (landed(bank), bank.findings()) == (posted(site), [])
    assert bank.rows("current_activity", status="pending") == []
    assert bank.rows("transactions", provisional=True) == []
    assert bank.row("accounts", id="1234")["balance_cents"] == card.balance(TODAY)
    assert {days for _, _, days in site.asked} == {Period(ago(7), TODAY)}
    assert sum("/statement" in request for request in site.requests) == 1


def test_chase_asks_again_for_what_a_download_silently_lacks(connect_live):
    many = [Row(ago(n // 12), -100 - n, "SHOP") for n in reversed(range(1100))]
    site = Chase(InventedAccount("Checking", "checking", "5678", [Row(ago(600), 5, "OLD"), *many]))
    site.most_days = 500
    bank = connect_live("chase", site)
    asked = {"since": f"{ago(650)}T00:00:00Z"}
    bank.sync(scope=[{"name": "transactions", "time_range": asked}])
    assert (landed(bank), bank.gaps) == (posted(site), [])
    assert min(days.first for _, _, days in site.asked) == ago(650)


def test_chase_goes_on_after_a_session_ends_and_a_web_page_is_no_download(connect_live):
    site = Chase()
    site.fail("GET /view", Reply("Slow down", 429), times=1)
    site.fail("POST /activity", site.end_session, after=2, times=1)
    bank = connect_live("chase", site)
    bank.sync(scope=TRANSACTIONS, fails="login_needed")
    assert {account for account, _, _ in landed(bank)} == {"1234"}
    assert reasons(bank) == [("transactions", "not_reached")]

    site.signed_in, site.accounts = True, site.accounts[::-1]
    site.fail("POST /activity", Reply.file("a.QFX", b"<html>Sorry</html>"), times=1)
    site.asked.clear()
    bank.sync(scope=TRANSACTIONS)
    assert ("transactions", "unexpected_download") in reasons(bank)
    assert {days for _, _, days in site.asked} == {Period(ago(7), TODAY)}
    assert "Sorry" in next((bank.work_dir / "kept-pages").glob("*.html")).read_text()


def test_chase_reads_the_real_overview_and_hands_a_notice_to_the_owner(connect_live):
    pages = shared("public/pdpp-pages/chase")
    site = Chase()
    notice, real = (
        Reply((pages / f"{name}.html").read_bytes())
        for name in (
            "dashboard-income-capture-interstitial",
            "current-activity-dashboard-overview-real",
        )
    )
    site.fail("GET /web/auth/dashboard", notice, times=1)
    site.fail("GET /web/auth/dashboard", real)
    bank = connect_live("chase", site, window=True)
    run = bank.sync(scope=[{"name": "current_activity"}], answer={"done": True})
    assert len(run.outcome.of_type("INTERACTION")) == 1
    amounts = sorted((row["status"], row["amount"]) for row in bank.rows("current_activity"))
    assert amounts == [
        *(("pending", -15804), ("pending", -10124)),
        *(("posted", -9884), ("posted", -7099), ("posted", -3908)),
    ]


def test_usaa_joins_exports_statements_and_pages(connect_live, tmp_path):
    checking = invented_account("USAA CLASSIC CHECKING", "checking", "4321", days=570)
    card = invented_account("Signature Visa", "credit-card", "8765")
    card.rows.append(Row(ago(0), -100, "SHOP"))
    checking.pending = [Row(TODAY, -1, "KIOSK")]
    site = Usaa(checking, card, InventedAccount("Savings", "savings", "1111"))
    site.earliest = months_before(TODAY, 18) + timedelta(5)
    exports = write(tmp_path, {"bk_download.csv": usaa_csv(checking.rows[-30:])})
    bank = connect_live("usaa", site, path=exports)
    bank.sync()
    assert (landed(bank), bank.findings(), bank.rows("unrecognised")) == (posted(site), [], [])
    assert bank.counts()["statements"] == 2
    assert bank.row("account_stats", account_id="1111")["balance_cents"] == 500_000
    stats = bank.row("credit_card_billing_stats")
    assert stats["current_balance_cents"] == -card.balance(TODAY)
    assert (stats["cash_rewards_cents"], stats["minimum_payment_met"]) == (1234, True)
    assert bank.row("credit_card_billing")["credit_limit_cents"] == 500_000
    assert bank.row("inbox_messages", status="unread")["date_received"] == str(ago(3))
    assert {r.partition("?")[0] for r in site.requests if not r.startswith("GET")} == {
        "POST /export"
    }
    assert not any("delete" in request or "message" in request for request in site.requests)

    before, site.accounts = landed(bank), [invented_account("Checking", "checking", "9090")]
    bank.sync(fails="other_account")
    assert landed(bank) == before


def test_usaa_outlasts_throttling_and_a_challenge_and_names_what_changed(connect_live):
    site = Usaa(invented_account("USAA CLASSIC CHECKING", "checking", "4321"))
    site.fail("GET /my/checking", Reply("Slow down", 429), times=1)
    site.fail("POST /export", Reply(status=429), times=1)
    site.fail("GET /document", Reply.redirect("/challenge"), times=1)
    site.fail("GET /challenge", Reply("Who are you?"))
    bank = connect_live("usaa", site, window=True)

    def shift_the_rows(prompt):
        site.accounts[0].statements.reverse()
        return {"done": True}

    assert bank.sync(answer=shift_the_rows).skips == []
    assert (landed(bank), bank.counts()["statements"]) == (posted(site), 2)

    site.fail("GET /my/inbox", framed("<ul><li>A message</li></ul>"))
    bank.sync(scope=[{"name": "inbox_messages"}], timeout_seconds=6)
    assert (reasons(bank), len(bank.rows("inbox_messages"))) == (
        [("inbox_messages", "selector_missing")],
        1,
    )
    assert "table (table)" in bank.gaps[0]["message"]
