"""What is unmatched or only likely, and the owner's word on it, as `pdpp matches` takes it."""

import secrets
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection as Database
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.web_address import ROOT
from pdpp_pipeline.joins.payments import answers
from pdpp_pipeline.joins.payments import corrections as payments
from pdpp_pipeline.joins.payments.answers import select
from pdpp_pipeline.joins.people import corrections as people
from pdpp_pipeline.joins.people.answers import likely_links
from pdpp_pipeline.joins.tables import JOIN_OF, Joined
from pdpp_pipeline.web.links import link, page_number
from pdpp_pipeline.web.live import form_of
from pdpp_pipeline.web.owner.common import home_of, show
from pdpp_pipeline.web.owner.linked_rows import Row, links_to_orders, with_their_rows

PEOPLE = "people"
ISSUES = {
    "likely": "Likely payments",
    PEOPLE: "Likely people",
    "tie": "Ties",
    "only_in_bank": "Only in the bank",
    "only_in_budget": "Only in the budget",
    "one_leg": "Half a transfer",
    "no_order": "No order",
    "no_charge": "No charge",
}
_A_PAGE = 30
_REVIEWS = f"""FROM payment_reviews WHERE issue = $issue ORDER BY date DESC, id, reason
    LIMIT {_A_PAGE} OFFSET $offset"""
_LIKELY_LINKS = "FROM payment_links WHERE certainty = 'likely' AND payment_id IN $ids::TEXT[]"
_DECISIONS: dict[str, Callable[[Home, str, str], str]] = {
    "confirm_payment": lambda home, one, _: payments.confirm(home, one),
    "join_payment": payments.join,
    "split_payment": payments.split,
    "confirm_person": lambda home, one, _: people.join(home, [one]),
    "split_person": lambda home, _, account: people.split(home, [account]),
}
# What the last decisions led to, until the page that follows each has said it.
_outcomes: deque[tuple[str, str, str]] = deque(maxlen=20)


def page(request: Request) -> Response:
    joined, number = Joined(home_of(request)), page_number(request) or 1
    start = (number - 1) * _A_PAGE
    with joined.open(*answers.TABLES, "identities", "people") as db:
        counts = dict(db.sql("SELECT issue, count(*) FROM payment_reviews GROUP BY 1").fetchall())
        counts[PEOPLE] = len(likely_people := likely_links(db))
        issue = request.query_params.get("issue") or next(filter(counts.get, ISSUES), "likely")
        if issue not in ISSUES:
            raise UsageError(f"There is no such list. There are {', '.join(ISSUES)}.")
        reviews = _with_partners(joined, db, issue, select(db, _REVIEWS, issue=issue, offset=start))
    return show(
        "matches",
        request,
        joined,
        issues=ISSUES,
        counts=counts,
        issue=issue,
        reviews=reviews,
        people=likely_people[start : start + _A_PAGE] if issue == PEOPLE else [],
        page=number,
        has_more=counts.get(issue, 0) > start + _A_PAGE,
        outcome=outcome_of(request),
        is_read_only=joined.home.is_read_only,
        notes=joined.notes(["payments"]),
    )


def _with_partners(joined: Joined, db: Database, issue: str, reviews: list[Row]) -> list[Row]:
    """Adds the `link` to the row that each is about, or else the other `leg` of its transfer."""
    ids = [review["id"] for review in reviews]
    links = []
    if issue == "no_charge":
        links = with_their_rows(joined, db, links_to_orders(joined, db, ids))
    elif issue == "likely":
        links = with_their_rows(joined, db, select(db, _LIKELY_LINKS, ids=ids))
    for review in reviews:
        own = [each for each in links if each["payment_id"] == review["id"]]
        review["link"] = next((each for each in own if _is_about(review, each)), None)
        is_transfer = issue == "likely" and not review["link"]
        review["leg"] = answers.payment_legs(db, review["id"])[-1] if is_transfer else None
    return reviews


def _is_about(review: Row, link: Row) -> bool:
    """A payment may have several likely links, and a review gives its own link's reason."""
    if review["issue"] == "no_charge":
        return True
    order = f"order {link['text']}: " if link["source"] == "order" else ""
    return bool(review["reason"] == order + link["reason"])


def count_doubts(joined: Joined) -> int:
    places = (("payment_reviews", "issue"), ("identities", "certainty"))
    return sum(_likely_in(joined.folder(JOIN_OF[t]).file(t), column) for t, column in places)


@lru_cache(maxsize=8)
def _likely_in(path: Path, column: str) -> int:
    """A joined table's file never changes."""
    found = pq.read_table(path, columns=[column], partitioning=None)
    return int(found[column].to_pylist().count("likely"))


async def decide(request: Request) -> Response:
    form = await form_of(request)
    if (decision := _DECISIONS.get(form.get("decision", ""))) is None:
        raise UsageError("The form names no decision. Go back, and load the page again.")
    one, other = form.get("one", ""), form.get("other", "").strip()
    try:
        home: Home = request.app.state.home
        tone, text = "ok", await run_in_threadpool(decision, home, one, other)
    except PdppError as error:
        tone, text = "error", f"Nothing was changed. {error}"
    _outcomes.append((name := secrets.token_hex(4), tone, text))
    back = form.get("back", "")
    back = back if back.startswith(f"{ROOT}/") else link("matches")
    return RedirectResponse(f"{back}{'&' if '?' in back else '?'}outcome={name}", 303)


def outcome_of(request: Request) -> tuple[str, str] | None:
    """Its tone and its sentence. The address holds only its name, so no link can put words here."""
    wanted = request.query_params.get("outcome")
    return next(((tone, text) for name, tone, text in list(_outcomes) if name == wanted), None)
