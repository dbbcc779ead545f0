"""What a visit to chase.com collects."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import partial

from ..kit import Json, encode
from ..kit.books.documents import Label
from ..kit.books.listing import ListedAccount
from ..kit.books.visit import NO_ACCOUNT, Step, Visit
from .downloads import RANGES
from .pages import Activity
from .site import OVERVIEW
from .statements import list_sections


def steps(visit: Visit) -> Iterator[Step]:
    yield from RANGES.steps(visit, "transactions", "balances", "accounts")
    if visit.asked("statements"):
        yield Step("statements", "the list of statements", partial(list_sections, visit))
    if visit.asked("current_activity"):  # After the QFX files, which tell the cards.
        yield Step("current_activity", "the recent activity", partial(_read_activity, visit))


def _read_activity(visit: Visit) -> None:
    visit.stay_at(OVERVIEW)
    seen: Counter[bytes] = Counter()
    rows = []
    for shown in visit.listed("activity", "current_activity").items:
        row = _activity_row(visit, shown)
        seen[identity := encode(row)] += 1
        key = hashlib.sha256(identity + encode(seen[identity])).hexdigest()[:32]
        rows.append({"id": key, **row})
    visit.rows.replace("current_activity", NO_ACCOUNT, rows)


def _activity_row(visit: Visit, shown: Activity) -> Json:
    """A card's purchases are positive on the page. A row of no known account is taken for one."""
    candidates = [ListedAccount(shown.account, "")] if shown.account else visit.accounts
    kinds = {visit.store.label_of(account).kind for account in candidates}
    label = shown.account or Label()
    return {
        "account_id": visit.run.options["account_aliases"].get(label.last_four, label.last_four),
        "account_name": label.name,
        "status": shown.status,
        "activity_date": shown.day,
        "posted_date": shown.day,
        "amount": -shown.cents if kinds & {"credit_card", None} else shown.cents,
        "amount_as_shown": shown.shown_amount,
        "currency": "USD",
        "description": shown.description,
    }
