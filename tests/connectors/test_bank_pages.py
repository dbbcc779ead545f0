"""The readers of the banks' pages, with no browser."""

import json
from datetime import date

import pytest

from pdpp_pipeline.connectors.chase import pages as chase
from pdpp_pipeline.connectors.chase.site import SITE as CHASE
from pdpp_pipeline.connectors.kit.browser import Missing, Page
from pdpp_pipeline.connectors.usaa import pages as usaa
from pdpp_pipeline.connectors.usaa.billing import billing
from pdpp_pipeline.connectors.usaa.inbox import inbox_rows
from pdpp_pipeline.connectors.usaa.site import SITE as USAA
from tests.support import shared


def table(*rows):
    cells = ("".join(f"<td>{cell}</td>" for cell in row) for row in rows)
    return Page(USAA, "", f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>")


def activity_rows(page):
    try:
        return chase.activity(page).items
    except Missing:
        return []


READ = {
    "last_fours": lambda page: sorted(a.label.last_four for a in chase.accounts(page).items),
    "rows": lambda page: len(activity_rows(page)),
    "pending": lambda page: sum(row.status == "pending" for row in activity_rows(page)),
    "posted": lambda page: sum(row.status == "posted" for row in activity_rows(page)),
    "surface": lambda page: {"notice": "income_capture_interstitial"}[page.obstacle()],
    "statements": lambda page: len(chase.statements(page).items),
    "first_date": lambda page: f"{chase.statements(page).items[0].day:%b %d, %Y}",
}


def test_the_public_pages_give_their_asserted_values():
    folder = shared("public/pdpp-pages")
    listed = json.loads((folder / "expected.json").read_text())["pages"]
    ours = {name: page["asserted"] for name, page in listed.items() if name.startswith("chase/")}
    assert len(ours) == 7
    for name, asserted in ours.items():
        page = Page(CHASE, "", (folder / name).read_text())
        for what, value in asserted.items():
            assert READ[what](page) == (sorted(value) if what == "last_fours" else value), name
        assert "surface" in asserted or page.obstacle() is None, name


@pytest.mark.parametrize(
    ("site", "path", "body", "kind"),
    [
        (CHASE, "/web/auth/", '<input id="userId-input-field-input">', "sign_in"),
        (CHASE, "/web/auth/", '<input id="password-text-input-field">', "sign_in"),
        (CHASE, "/", "<h1>Confirm Your Identity</h1>", "challenge"),
        (CHASE, "/", "Choose a confirmation method", "challenge"),
        (CHASE, "/", '<mds-text-input-secure id="otpInput">', "code"),
        (CHASE, "/dashboard#/dashboard/interstitial/income-capture", "Sign out", "notice"),
        (USAA, "/my/logon?goto=x", "", "sign_in"),
        (USAA, "/access-management/oauth2/member/authorize", "", "sign_in"),
        (USAA, "/", "<input name=memberId>", "sign_in"),
        (USAA, "/", "Text security code to: *1234", "code"),
        (USAA, "/", "<input autocomplete=one-time-code>", "code"),
        (USAA, "/security/questions", "", "challenge"),
        (USAA, "/challenge", "", "challenge"),
        (USAA, "/", "Please review and accept the terms", "notice"),
        (USAA, "/", "We are unable to complete your request.", "refused"),
        (USAA, "/my/usaa?from=/security/", "Good Morning", None),
    ],
)
def test_pages_for_the_owner_are_recognised(site, path, body, kind):
    assert Page(site, site.base_url + path, body).obstacle() == kind


def test_activity_values_have_unescaped_commas_and_a_changed_row_is_no_empty_list():
    def read(*values, other=""):
        row = '<tr class="mds-activity-table__row" data-values="{}"><td></td></tr>'
        rows = "".join(map(row.format, values)) + other
        return chase.activity(Page(CHASE, "", f"<table class=mds-activity-table>{rows}</table>"))

    found = read("May 4, 2026,A, B $5 OFF,$1,299.00,", ",REFUND,−$3.10,$9.00", "Soon,C,$1.00,")
    assert [(row.day, row.description, row.cents) for row in found.items] == [
        (date(2026, 5, 4), "A, B $5 OFF", 129900),
        (date(2026, 5, 4), "REFUND", -310),
    ]
    assert [part.value for part in found.unknown] == ["$9.00", "Soon,C,$1.00,"]
    assert read(other="<tr><td>May 4</td><td>SHOP</td></tr>").lacks == "activity_row"
    assert read(other="<tr><td>You have no recent activity</td></tr>").says_empty


def test_each_link_of_the_dashboard_is_an_account_left_out_or_reported():
    links = {
        "/my/checking?accountId=a": "View details",
        "/my/checking/?accountId=a": "Open Road Fund *1111 -$1,200<span>.50</span>",
        "https://www.usaa.com/my/savings?acctId=b": "Savings Ending in *2222 $3.00 on hold $1.00",
        "/my/credit-card?accountId=c": "Visa",
        "/my/credit-card?accountId=d": "Get started",
        "/my/external-account?accountId=e": "Elsewhere *3333 $1.00",
        "/my/loan?accountId=f": "Car *4444 $9.00",
    }
    body = "".join(f'<a href="{link}">{text}</a>' for link, text in links.items())
    found = usaa.accounts(Page(USAA, "", body))
    assert [(a.folder, a.label.name, a.balance) for a in found.items] == [
        ("checking-1111", "Open Road Fund", -120050),
        ("savings-2222", "Savings", 300),
    ]
    paths = [part.path for part in found.unknown]
    assert paths == ["account.beside the balance", "account", "account[type=loan]"]
    assert (found.lacks, found.left_out) == ("account", {"external_account": 1})
    first = found.items[0]
    assert usaa.shows_account(Page(USAA, "", "<table><td>To *2222</td></table>"), first)
    assert not usaa.shows_account(Page(USAA, "", "<h1>Savings *2222</h1>"), first)
    assert not usaa.shows_account(Page(USAA, "/my/checking?accountId=b", ""), first)


def test_each_document_is_a_statement_left_out_or_reported():
    found = usaa.documents(
        table(
            ("STATEMENT TERMS", "04/01/2026", "Checking *1111", "Options"),
            ("April Statement", "04/02/2026", "Checking *1111", "Options"),
            ("AUTO INSURANCE STATEMENT", "04/03/2026", "", "Options"),
            ("Something new", "04/04/2026", "", "Options"),
            ("04/05/2026", "STATEMENT", "Checking *1111", "Options"),
        )
    )
    assert [(each.last_four, each.position) for each in found.items] == [("1111", 1)]
    assert (found.left_out.total(), len(found.unknown), found.lacks) == (2, 2, "table_row")


@pytest.mark.parametrize(
    ("status", "met"),
    [("Minimum Payment Met", True), ("Minimum Payment Not Met", False), ("Due sometime", None)],
)
def test_a_cards_labels_are_read_or_reported(status, met):
    body = f"""<dt>Current Balance</dt><dd>-$1,020.30</dd><dt>Credit Limit:</dt><dd>--</dd>
        <p class=label>Statement Balance as of 04/03/26</p><p>$9.00</p>
        <p class=field-label>Billing Information</p><p>{status}</p><dt>Points</dt><dd>Gold</dd>"""
    found = billing(Page(USAA, "", body))
    (facts,) = found.items
    assert facts.pop("minimum_payment_met", None) is met
    assert facts == {
        "current_balance_cents": -102030,
        "statement_balance_cents": 900,
        "statement_date": "2026-04-03",
        "billing_status": status,
    }
    assert [part.value for part in found.unknown] == [{"Points": "Gold"}]


def test_messages_step_back_a_year_stay_apart_and_keep_their_year():
    def rows(*days, stored=()):
        messages = usaa.inbox(table(*(("", day, "Notice", "Delete") for day in days))).items
        found = inbox_rows(messages, date(2026, 6, 10), list(stored))
        return [row | {"date_received": str(row["date_received"])} for row in found]

    first = rows("Jun 1", "Jun 1", "Aug 9", "May 2", "Feb 29")
    days = [row["date_received"] for row in first]
    assert days == ["2026-06-01", "2026-06-01", "2025-08-09", "2025-05-02", "2024-02-29"]
    assert len({row["id"] for row in first}) == 5
    assert rows("Jun 1", "May 2", stored=first) == [first[0], first[3]]
    assert rows("Dec 30")[0]["date_received"] == "2025-12-30"
