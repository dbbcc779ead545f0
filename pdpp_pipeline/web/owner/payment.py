"""One payment: the rows that tell of it, its orders' items, and its matches."""

from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.joins.payments import answers
from pdpp_pipeline.joins.payments.answers import select
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.web.owner.common import home_of, show
from pdpp_pipeline.web.owner.linked_rows import with_their_rows
from pdpp_pipeline.web.owner.matches import outcome_of


def page(request: Request) -> Response:
    joined, payment_id = Joined(home_of(request)), request.path_params["payment"]
    with joined.open(*answers.TABLES) as db:
        payment, *other_legs = answers.payment_legs(db, payment_id)
        links = with_their_rows(joined, db, answers.links_of(db, payment_id))
        shares = select(db, "FROM payment_parts WHERE payment_id = $id ORDER BY 3", id=payment_id)
        reviews = select(db, "FROM payment_reviews WHERE id = $id ORDER BY ALL", id=payment_id)
    return show(
        "payment",
        request,
        joined,
        payment=payment,
        other_legs=other_legs,
        links=links,
        shares=shares,
        reviews=reviews,
        outcome=outcome_of(request),
        is_read_only=joined.home.is_read_only,
        notes=joined.problems,
    )
