"""usaa.com on loopback, with invented accounts, for the tests and `pdpp verify`."""

from datetime import timedelta
from html import escape
from pathlib import Path

from ...kit.books.invented import InventedAccount, dollars, invented_account
from ...kit.books.listing import shown_day
from ...kit.books.periods import DAY, Period, local_today, months_before
from ...kit.browser.stand_in import Reply, Request, StandIn
from .files import csv_of, statement_of

_FRAME = Path(__file__).with_name("frame.html")
_SIGN_IN = '<input name="memberId"><button id="next-button">Next</button>'
_OTHER_LINKS = """<a href="/my/credit-card?apply">Get started with a new card</a>
<a href="/my/external-account?accountId=7">Other Bank *9999 $12.00</a>"""
_EXPORT = """<button class="{button}">Export</button><p>No transactions are scheduled.</p>
<div role="dialog" hidden><form method="post" action="/export?accountId={id}" data-limit="{limit}">
  <select name="selectionType"><option value="all">All<option value="date-range">Range</select>
  <input name="fromDate" value="01/01/2020"><input name="endDate" value="01/31/2020">
  <p class="export__errorMessage"></p><button type="submit">Export</button>
  <button type="button" id="export-cancel-button">Cancel</button></form></div>"""


class Usaa(StandIn):
    sign_in_path = "/my/logon"

    def __init__(self, *accounts: InventedAccount) -> None:
        super().__init__()
        self.accounts = list(accounts) or [
            invented_account("USAA CLASSIC CHECKING", "checking", "4321"),
            invented_account("Signature Visa", "credit-card", "8765"),
        ]
        self.asked: list[tuple[str, Period]] = []  # The digits and the days of each export.
        self.earliest = months_before(local_today(), 18)
        self.inbox = [("UNREAD", local_today() - timedelta(3), "Your statement is ready")]
        self.billing = {
            "Available Credit": "$4,000.00",
            "Credit Limit": "$5,000.00",
            "Annual Percent Rate": "18.15%",
            "Cash Rewards": "$12.34",
            "Billing Information": "Minimum Payment Met",
        }

    def sign_in_page(self, request: Request) -> Reply:
        return Reply(_SIGN_IN)

    def page(self, request: Request) -> Reply:
        account = next((a for a in self.accounts if a.id == request.query.get("accountId")), None)
        match request.path:
            case "/my/usaa":
                return framed("".join(map(_link, self.accounts)) + _OTHER_LINKS)
            case "/my/documents":
                return framed(self._documents())
            case "/my/inbox":
                return framed(self._inbox())
            case "/export" if account:
                return self._export(account, request.form)
            case "/document" if account:
                period = next(p for p in account.statements if str(p.last) == request.query["day"])
                return Reply.file("document.pdf", statement_of(account, period))
            case path if account and path == f"/my/{account.kind}":
                return framed(self._account(account))
        return Reply("Not found", 404)

    def _account(self, account: InventedAccount) -> str:
        button, labels = "ent-as-utility-bar__item export", {}
        if account.kind == "credit-card":
            button = "as_credit__utility-bar-item as_credit__export"
            labels = {"Current Balance": _balance(account)} | self.billing
        terms = "".join(f"<dt>{label}</dt><dd>{value}</dd>" for label, value in labels.items())
        export = _EXPORT.format(button=button, id=account.id, limit=self.earliest)
        return f"<h1>{account.name} *{account.last_four}</h1><dl>{terms}</dl>{export}"

    def _export(self, account: InventedAccount, form: dict[str, str]) -> Reply:
        assert form["selectionType"] == "date-range"
        days = Period(shown_day(form["fromDate"]), shown_day(form["endDate"]))
        self.asked.append((account.last_four, days))
        if not account.between(days):
            return Reply.json("There are no transactions in this range.")
        return Reply.file("bk_download.csv", csv_of(account, days).encode(), "text/csv")

    def _documents(self) -> str:
        rows = [
            f"""<td>{period.last:%B %Y} STATEMENT</td><td>{period.last + DAY:%m/%d/%Y}</td>
            <td>Checking *{account.last_four}</td><td><button
              data-file="/document?accountId={account.id}&day={period.last}">Options</button></td>"""
            for account in self.accounts
            if account.kind != "credit-card"
            for period in reversed(account.statements)
        ]
        return _table(["<td>DEPOSITORY AGREEMENT</td><td>01/02/2020</td><td></td><td></td>", *rows])

    def _inbox(self) -> str:
        return _table(
            [
                f"""<td>{status}</td><td>{day:%b} {day.day}</td><td><a href="/my/message">
                {escape(text)}</a></td><td><a href="/my/delete">Delete</a></td>"""
                for status, day, text in self.inbox
            ]
        )


def framed(content: str) -> Reply:
    """A page whose script draws this content late."""
    return Reply(_FRAME.read_text().replace("CONTENT", content))


def _table(rows: list[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table><thead><tr><th>Item</th><th>Date</th></tr></thead><tbody>{body}</tbody></table>"


def _balance(account: InventedAccount) -> str:
    return dollars(account.balance(local_today()) * (-1 if account.kind == "credit-card" else 1))


def _link(account: InventedAccount) -> str:
    return f"""<a href="/my/{account.kind}?accountId={account.id}"><span>{account.name}</span>
        <span>Ending in *{account.last_four}</span><span>{_balance(account)}</span></a>"""
