"""Spending by month, merchant and category, down to the payments."""

from decimal import Decimal
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.joins.currencies import decimal_places, money
from pdpp_pipeline.joins.payments import answers
from pdpp_pipeline.joins.payments.answers import Period, select
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.timeline import Span, owners_zone, span_of
from pdpp_pipeline.web import charts, periods
from pdpp_pipeline.web.links import changed, page_number
from pdpp_pipeline.web.owner.common import home_of, show

_ALL_TIME, _NO_CURRENCY = "all", "none"
_PAYMENTS_A_PAGE, _LARGEST = 50, 10
_KNOWN = """SELECT currency, min(first_date)::VARCHAR AS first, max(last_date)::VARCHAR AS last
    FROM payment_accounts WHERE first_date IS NOT NULL GROUP BY ALL ORDER BY count(*) DESC, 1"""
_WITHIN = "coalesce(date >= $since::DATE, true) AND coalesce(date < $until::DATE, true)"
_PAYMENTS = f"""
    SELECT * FROM payments WHERE {_WITHIN} AND coalesce(currency, '') = $currency
        AND ($every_kind OR kind IN ('purchase', 'refund', 'fee'))
        AND ($merchant IS NULL OR contains(lower(merchant), lower($merchant::TEXT)))
        AND ($category IS NULL OR id IN (SELECT payment_id FROM payment_parts
            WHERE contains(lower(category), lower($category::TEXT))))
    ORDER BY date DESC, id LIMIT {_PAYMENTS_A_PAGE + 1} OFFSET $offset"""


def page(request: Request) -> Response:
    joined, query = Joined(home_of(request)), request.query_params
    merchant, category = query.get("merchant") or None, query.get("category") or None
    number = page_number(request) or 1
    with joined.open(*answers.TABLES) as db:
        if not (known := select(db, _KNOWN)):
            notes = joined.notes(["payments"]) + answers.left_out_of_spending(db, Period())
            return show("no_money", request, joined, notes=notes)
        first, last = min(k["first"] for k in known), max(k["last"] for k in known)
        chosen, span, drawn = _periods(joined, query.get("on", ""), first, last)
        period = Period.of(span)
        currencies = [each["currency"] or "" for each in known]
        currency = (query.get("currency") or currencies[0]).removeprefix(_NO_CURRENCY)

        def spending(by: str, period: Period) -> list[dict[str, Any]]:
            rows = answers.spending_by(db, by, period, merchant, category)
            return [row for row in rows if (row["currency"] or "") == currency]

        frame = Period(*map(periods.first_day, (drawn[0], periods.shifted(drawn[-1], 1))))
        months = {row["name"]: {"": row["spent"]} for row in spending("month", frame)}
        merchants, categories = spending("merchant", period), spending("category", period)
        payments = select(
            db,
            _PAYMENTS,
            **vars(period),
            currency=currency,
            every_kind="every_kind" in query,
            merchant=merchant,
            category=category,
            offset=(number - 1) * _PAYMENTS_A_PAGE,
        )
        notes = joined.notes(["payments"], *span) + answers.left_out_of_spending(db, period)
    scale = Decimal(10) ** decimal_places(currency)
    chart = charts.column_chart(
        *charts.over_all_time({month: months.get(month, {}) for month in drawn}),
        joined.gaps(["payments"]),
        lambda period: changed(request, on=period, page=None),
        describe=lambda spent: money(spent, currency),
        on_axis=lambda spent: f"{spent / scale:,f}",
        chosen=chosen,
    )
    return show(
        "money",
        request,
        joined,
        chosen=chosen,
        drawn=drawn,
        years=periods.between(first[: periods.YEAR], last[: periods.YEAR])[::-1],
        currency=currency,
        currencies=currencies,
        merchant=merchant,
        category=category,
        chart=chart,
        merchants=merchants,
        categories=categories,
        largest=None if "every_name" in query else _LARGEST,
        payments=payments[:_PAYMENTS_A_PAGE],
        page=number,
        has_more=len(payments) > _PAYMENTS_A_PAGE,
        notes=notes,
    )


def _periods(joined: Joined, asked: str, first: str, last: str) -> tuple[str, Span, list[str]]:
    """The period in its usual spelling, its span, and the months to draw."""
    zone = owners_zone(joined, "UTC")
    first, last = first[: periods.MONTH], last[: periods.MONTH]
    if asked == _ALL_TIME:
        return asked, (None, None), periods.between(first, last)
    if asked:
        chosen = periods.spanning(span := span_of(asked, asked, zone))
        return chosen, span, periods.parts_of(chosen[: periods.YEAR])
    last = max(first, min(last, f"{system_clock():%Y-%m}"))
    first = max(first, periods.shifted(last, -11))
    return "", span_of(first, last, zone), periods.between(first, last)
