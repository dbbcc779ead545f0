"""Every address and selector of chase.com."""

from ..kit.books.dashboard import identify
from ..kit.books.listing import once_filled
from ..kit.browser import Site
from . import pages

_APP = "/web/auth/dashboard#/dashboard"
OVERVIEW = f"{_APP}/overview"
DOCUMENTS = f"{_APP}/documents/myDocs/index;mode=documents"
_FORM = f"{_APP}/accountDetails/downloadAccountTransactions/index;params="
CARD_FORM = _FORM + "CARD,BAC,{}"
DEPOSIT_FORM = _FORM + "DDA,PRIMARY,{},SECONDARY"  # Not confirmed.

_ACCOUNT = '[id^="accounts-name-link-button-"], [data-testid^="accounts-name-link-button-"]'


def _select(name: str) -> list[str]:
    """What opens the list is inside the element, which may be wider."""
    hosts = (f"#{name}", f"#select-{name}")
    return [*(f"{host} :is([role=combobox], button:not([role=option]))" for host in hosts), *hosts]


SELECTORS = {
    "signed_in": [r"text=\bsign out\b", _ACCOUNT],
    "sign_in": [
        "#userId-input-field-input, #password-input-field-input, #signin-button",
        "#userId-text-input-field, #password-text-input-field",
    ],
    "code": ["#otpInput"],
    "challenge": ["text=confirm your identity|choose a confirmation method"],
    "notice": ["url=/interstitial/", 'h1:-soup-contains("Update Income")'],
    "refused": ["text=^access denied"],
    "account": [_ACCOUNT],
    "activity_table": ["table.mds-activity-table"],
    "activity_row": ["tr.mds-activity-table__row[data-values]"],
    "activity_select": _select("downloadActivityOptionId"),
    "date_range": ["role=option[name=/choose a date range/i]"],
    "from_date": ["#accountActivityFromDate"],
    "to_date": ["#accountActivityToDate"],
    "file_type_select": _select("downloadFileTypeOption"),
    "qfx": ["role=option[name=/quicken web connect/i]"],
    "csv": ["role=option[name=/csv|spreadsheet/i]"],  # Not confirmed.
    "download": [
        "mds-button#download :is(button, [role=button])",
        "mds-button#download",
        "role=button[name=/^download$/i]",
    ],
    "no_activity": [r"text=\b(?:no|find any|n.t any) (?:\w+ )?(?:activity|transactions)\b"],
    "section": ['[id^="button-documentsAccordion-"]'],
    "statement_table": ['[id^="accountsTable-"]:not([id*="-row"])'],
    "statement_row": ['[id^="accountsTable-"] tr'],
    "statement_link": ['[id$="-requestThisDocumentAnchor-download"]'],
    "table_row": ["tr:has(td)"],
    "cell": ["td, th"],
    "empty_table": [r"text=^\D*\bno (?:\w+ )?(?:activity|transactions|statements|documents)\b\D*$"],
}

SITE = Site(
    base_url="https://secure.chase.com",
    home=OVERVIEW,
    selectors=SELECTORS,
    readers={
        "statements": once_filled("statement_row", pages.statements),
        "activity": once_filled("activity_row", pages.activity),
        "accounts": once_filled("account", pages.accounts),
    },
    identify=identify,
    fills_gradually=True,
    pace_seconds=3,
)
