"""Every address and selector of usaa.com."""

from ..kit.books.dashboard import identify
from ..kit.books.listing import once_filled
from ..kit.browser import Site
from . import pages
from .billing import billing

DASHBOARD, DOCUMENTS, INBOX = "/my/usaa", "/my/documents", "/my/inbox"

SELECTORS = {
    "signed_in": [r"text=\blog off\b|\bgood (morning|afternoon|evening)\b"],
    "sign_in": [
        "input[name=memberId]",
        "url=^[^?#]*(/my/logon|/access-management/oauth2/member/authorize)",
    ],
    "code": ["input[autocomplete=one-time-code]", "text=text security code to:"],
    "challenge": [r"url=^[^?#]*[^/]/(security|challenge)([/?#]|$)"],
    "notice": [r"text=\b(please|must|to continue,) (\w+ and )?accept\b"],
    "refused": [
        "text=unable to complete your request|system is currently unavailable|^access denied"
    ],
    "account": ['a[href*="/my/"]'],
    "export": [
        "button.ent-as-utility-bar__item.export",
        "button.as_credit__utility-bar-item.as_credit__export",
        "role=button[name=/^export$/i]",
    ],
    "range_select": ["[role=dialog] select[name=selectionType]"],
    "from_date": ["input[name=fromDate]", "input[name=startDate]"],
    "to_date": ["input[name=endDate]"],
    "submit": ["[role=dialog] button[type=submit]:not([disabled], [aria-disabled=true])"],
    "too_early": ["text=fix from date"],
    "no_transactions": ["text=no transactions|nothing to export"],
    "export_error": ["[class*=errorMessage]"],
    "label": ["dt, .label, .field-label"],
    "table": ["table"],
    "table_row": ["tr:has(td)"],
    "cell": ["td, th"],
    "empty_table": [r"text=\b(no|any) (\w+ )?(messages|documents|results)\b|\bempty\b"],
    "options": ["role=button[name=/options/i]", 'button:has-text("Options")'],
    "download": ['[role=menuitem]:has-text("Download")'],
}

SITE = Site(
    base_url="https://www.usaa.com",
    home=DASHBOARD,
    selectors=SELECTORS,
    readers={
        "billing": once_filled("label", billing),
        "documents": once_filled("table_row", pages.documents),
        "inbox": once_filled("table_row", pages.inbox),
        "accounts": once_filled("account", pages.accounts),
    },
    identify=identify,
    fills_gradually=True,
    pace_seconds=4,
)
