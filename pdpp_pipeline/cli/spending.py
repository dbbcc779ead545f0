"""`pdpp spending`."""

from itertools import groupby
from typing import Any

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option

_BAR_WIDTH = 30
_LARGEST = 25


@click.command()
@click.argument("first", required=False, metavar="[FROM")
@click.argument("last", required=False, metavar="[TO]]")
@click.option(
    "--by",
    type=click.Choice(["month", "year", "merchant", "category", "account"]),
    default="month",
    show_default=True,
)
@click.option("--merchant", metavar="TEXT", help="Only merchants whose name holds this.")
@click.option("--category", metavar="TEXT", help="Only categories whose name holds this.")
@click.option("--all", "show_all", is_flag=True, help=f"Show more than the largest {_LARGEST}.")
@json_option
@home_option
def spending(
    first: str | None,
    last: str | None,
    by: str,
    merchant: str | None,
    category: str | None,
    show_all: bool,
    as_json: bool,
) -> None:
    """Show spending by month, merchant or category.

    It is purchases and fees less refunds, each counted once, without transfers and card payments.
    FROM and TO are each a day, a month or a year: 2025-03-14, 2025-03 or 2025.
    """
    from pdpp_pipeline.joins.tables import Joined
    from pdpp_pipeline.reading.spending import read_spending
    from pdpp_pipeline.reading.timeline import owners_zone, span_of

    joined = Joined(common.current_home())
    span = span_of(first, last or first, owners_zone(joined))
    found = read_spending(joined, span, by, merchant, category)
    if as_json:
        common.print_json(found)
        return
    for number, (_, group) in enumerate(groupby(found.data, lambda row: row["currency"])):
        if number:
            common.say()
        _print_chart(by, list(group), show_all or by in ("month", "year"))
    if not found.data:
        common.say("No spending was found.")
    for note in found.notes:
        common.tell(note)


def _print_chart(by: str, rows: list[dict[str, Any]], show_all: bool) -> None:
    from pdpp_pipeline.joins.currencies import money

    currency = rows[0]["currency"]
    shown = rows if show_all else rows[:_LARGEST]
    most = max(1, *(row["spent"] for row in shown))
    lines = [
        (row["name"] or f"(no {by})", row["spent"], row["payments"], _bar(row["spent"] / most))
        for row in shown
    ]
    if rest := rows[len(shown) :]:
        lines.append((f"({len(rest):,} more)", sum(row["spent"] for row in rest), None, ""))
    lines.append(("total", sum(row["spent"] for row in rows), None, ""))
    width = max(len(money(spent, currency)) for _, spent, *_ in lines)
    common.print_table(
        [by, "spent".rjust(width), "payments", ""],
        ([name, money(spent, currency).rjust(width), *more] for name, spent, *more in lines),
        colour=False,
    )


def _bar(share: float) -> str:
    whole, eighths = divmod(round(max(share, 0) * _BAR_WIDTH * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
