"""One payment: the rows that tell of it, its orders' items, and its matches."""

from typing import Any

from duckdb import DuckDBPyConnection as Database
from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.joins.payments import answers
from pdpp_pipeline.joins.payments.answers import select
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.web.owner.common import home_of, show
from pdpp_pipeline.web.owner.matches import outcome_of
from pdpp_pipeline.web.owner.orders import orders_of


def page(request: Request) -> Response:
    joined, payment_id = Joined(home_of(request)), request.path_params["payment"]
    with joined.open(*answers.TABLES) as db:
        payment, *other_legs = answers.payment_legs(db, payment_id)
        links = answers.links_of(db, payment_id)
        context = {
            "orders": orders_of(joined, db, links),
            "shares": _about(db, "payment_parts WHERE payment_id", payment_id),
            "reviews": _about(db, "payment_reviews WHERE id", payment_id),
        }
    return show(
        "payment",
        request,
        joined,
        payment=payment,
        other_legs=other_legs,
        links=links,
        outcome=outcome_of(request),
        is_read_only=joined.home.is_read_only,
        notes=joined.problems,
        **context,
    )


def _about(db: Database, rows: str, payment_id: str) -> list[dict[str, Any]]:
    return select(db, f"FROM {rows} = $id ORDER BY ALL", id=payment_id)
