"""chase.com on loopback, with invented accounts, for the tests and `pdpp verify`."""

from datetime import date
from html import escape
from pathlib import Path

from ...kit.books.invented import InventedAccount, Row, dollars, invented_account, one_page_pdf
from ...kit.books.listing import shown_day
from ...kit.books.periods import Period, local_today, months_before
from ...kit.browser.stand_in import Reply, Request, StandIn
from .files import csv_of, qfx_of

_APP = Path(__file__).with_name("app.html")
_SIGN_IN = """<input id="userId-input-field-input"><input id="password-input-field-input">
<button id="signin-button">Sign in</button>"""
_FORM = """<h1>Download account activity</h1><p>If there is no activity, we will tell you.</p>
<mds-select id="select-downloadActivityOptionId" label="Activity"
  options="Current display, including filters|All transactions|Choose a date range"></mds-select>
<div id="range" hidden><mds-datepicker id="accountActivityFromDate"></mds-datepicker>
  <mds-datepicker id="accountActivityToDate"></mds-datepicker></div>
<mds-select id="select-downloadFileTypeOption" label="File type"
  options="Spreadsheet (Excel, CSV)|QuickBooks Web Connect (QBO)|Quicken Web Connect (QFX)"
></mds-select><mds-button id="download" label="Download" account="{}"></mds-button><p id="said">"""


class Chase(StandIn):
    """One page, whose script fetches the view of its fragment from `/view`."""

    sign_in_path = "/web/auth/"

    def __init__(self, *accounts: InventedAccount) -> None:
        super().__init__()
        self.accounts = list(accounts) or [
            invented_account("Sapphire Preferred", "credit-card", "1234"),
            invented_account("Total Checking", "checking", "5678"),
        ]
        self.asked: list[tuple[str, str, Period]] = []  # Digits, form and days of each download.
        self.most_days = 10_000  # A longer range loses its first days, without a word.
        self.sends_attachments = True  # Or else a script is given the file, and saves nothing.

    def sign_in_page(self, request: Request) -> Reply:
        return Reply(_SIGN_IN)

    def page(self, request: Request) -> Reply:
        match request.path:
            case "/web/auth/dashboard":
                return Reply(_APP.read_text())
            case "/view":
                return Reply(self._view(request.query["of"]))
            case "/activity":
                return self._download(request.form)
            case "/statement":
                return Reply.file("statement.pdf", one_page_pdf([request.query["of"]]))
        return Reply("Not found", 404)

    def _view(self, fragment: str) -> str:
        if fragment == "/dashboard/overview":
            return "".join(map(_tile, self.accounts))
        if fragment == "/dashboard/documents/myDocs/index;mode=documents":
            return "".join(_section(*each) for each in enumerate(self.accounts))
        for account in self.accounts:
            own = "CARD,BAC,{}" if account.kind == "credit-card" else "DDA,PRIMARY,{},SECONDARY"
            if fragment.endswith(f"Transactions/index;params={own.format(account.id)}"):
                return _FORM.format(account.id)
        return "<h1>It looks like this part of our site is not working</h1>"

    def _download(self, form: dict[str, str]) -> Reply:
        account = next(each for each in self.accounts if each.id == form["account"])
        first, last = shown_day(form["from"]), shown_day(form["to"])
        suffix = "CSV" if "CSV" in form["type"] else "QFX"
        self.asked.append((account.last_four, suffix, Period(first, last)))
        earliest = date.fromordinal(last.toordinal() - self.most_days)
        days = Period(max(first, earliest, months_before(local_today(), 24)), last)
        if not (rows := account.between(days)[-1000:]):
            return Reply.json(
                "We couldn't find any activity that matched the date range you chose."
            )
        content = (csv_of if suffix == "CSV" else qfx_of)(account, days, rows).encode()
        if not self.sends_attachments:
            return Reply(content, headers={"Content-Type": "application/octet-stream"})
        name = f"Chase{account.last_four}_Activity_{local_today():%Y%m%d}.{suffix}"
        return Reply.file(name, content)


def _tile(account: InventedAccount) -> str:
    def shown(when: str, row: Row) -> str:
        values = f"{when},{escape(row.text)},{dollars(-row.cents)},"
        return f'<tr class="mds-activity-table__row" data-values="{values}"><td>{values}</td></tr>'

    rows = [shown(f"Pending ({len(account.pending)})", row) for row in account.pending]
    rows += [shown(f"{row.day:%b %d, %Y}", row) for row in account.rows[:-4:-1]]
    table = f'<table class="mds-activity-table">{"".join(rows)}</table>'
    return f"""<div><button id="accounts-name-link-button-{account.id}">
        {account.name} (...{account.last_four})</button>
        {table if account.kind == "credit-card" else ""}</div>"""


def _section(number: int, account: InventedAccount) -> str:
    listed = [(period.last, "Statement") for period in reversed(account.statements)]
    rows = "".join(
        f"""<tr><td>{day:%b %d, %Y}</td><td>{kind}</td><td>1 page</td><td>
        <a id="accountsTable-{number}-row{row}-cell3-requestThisDocumentAnchor-download"
          href="/statement?of={account.last_four}-{day}">Download</a></td></tr>"""
        for row, (day, kind) in enumerate([*listed, (date(2020, 1, 31), "Tax document")])
    )
    return f"""<button id="button-documentsAccordion-{number}" aria-expanded="false">
        {account.name.upper()} (...{account.last_four})</button>
        <template><table id="accountsTable-{number}">{rows}</table></template>"""
