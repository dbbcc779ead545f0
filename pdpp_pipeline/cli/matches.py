"""`pdpp matches`."""

from collections import Counter
from typing import Any

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option
from pdpp_pipeline.errors import UsageError

_ISSUES = ("only_in_bank", "only_in_budget", "tie", "likely", "one_leg", "no_order", "no_charge")
_KINDS = ("purchase", "refund", "fee", "income", "transfer", "adjustment")


class _Matches(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Without a subcommand's name, the arguments are those of `list`."""
        is_named = any(arg in (*self.commands, "-h", "--help") for arg in args)
        return super().parse_args(ctx, args if is_named else ["list", *args])


@click.group(cls=_Matches)
@home_option
def matches() -> None:
    """List and correct the matches of payments and people.

    Alone, it lists what is unmatched or only likely. Corrections outlive syncs and rebuilds.
    """


@matches.command("list")
@click.argument("first", required=False, metavar="[FROM")
@click.argument("last", required=False, metavar="[TO]]")
@click.option("--issue", "issues", multiple=True, type=click.Choice(_ISSUES), help="Repeatable.")
@click.option("--limit", type=click.IntRange(min=1), help="The latest so many: 50, or all in JSON.")
@json_option
@home_option
def list_matches(
    first: str | None, last: str | None, issues: tuple[str, ...], limit: int | None, as_json: bool
) -> None:
    """List what is unmatched, tied or only likely.

    FROM and TO are each a day, a month or a year.
    """
    from pdpp_pipeline.joins.payments import JOIN, answers
    from pdpp_pipeline.joins.people.answers import likely_links
    from pdpp_pipeline.joins.tables import Joined
    from pdpp_pipeline.reading.timeline import owners_zone, span_of

    joined = Joined(common.current_home())
    span = span_of(first, last or first, owners_zone(joined))
    with_people = not first and (not issues or "likely" in issues)
    tables = ["payment_reviews", *(("identities", "people") if with_people else ())]
    with joined.open(*tables) as db:
        payments = answers.reviews(db, answers.Period.of(span), list(issues))
        people = likely_links(db) if with_people else []
    notes, checks = joined.notes(["payments"], *span), joined.checks(JOIN)
    if as_json:
        found = {"payments": payments[:limit], "people": people[:limit]}
        common.print_json(found | {"checks": checks, "notes": notes})
        return
    limit = limit or 50
    if payments:
        _print_rows([_with_money(row) for row in payments[:limit]])
        counts = Counter(row["issue"] for row in payments).most_common()
        common.say(f"\nIn all: {', '.join(f'{count:,} {issue}' for issue, count in counts)}.")
    if people:
        common.say(f"{chr(10) * bool(payments)}People with a link that is only likely:")
        _print_rows(people[:limit])
    if max(len(payments), len(people)) > limit:
        common.tell(f"Only {limit:,} are shown. --limit shows more.")
    if payments or people:
        common.tell("To correct one: `pdpp matches join`, `split`, `rename` or `categorise`.")
    else:
        common.say("Nothing is unmatched or only likely.")
    for check in checks:
        if not check.passed and check.description not in notes:
            common.tell(f"Check {check.name} fails: {check.description}")
    for note in notes:
        common.tell(note)


@matches.command()
@click.argument("payment")
@json_option
@home_option
def show(payment: str, as_json: bool) -> None:
    """Show a payment, and the rows that tell of it."""
    from pdpp_pipeline.joins.payments import answers
    from pdpp_pipeline.joins.tables import Joined

    with Joined(common.current_home()).open("payments", "payment_links") as db:
        legs, links = answers.payment_legs(db, payment), answers.links_of(db, payment)
    if as_json:
        common.print_json({"payments": legs, "links": links})
    else:
        _print_rows([_with_money(leg) for leg in legs])
        common.say()
        _print_rows(links)


@matches.command()
@click.argument("one")
@click.argument("other", required=False)
@home_option
def join(one: str, other: str | None) -> None:
    """Join a payment to an order or another payment, or two people.

    Two payments become one if only the budget has one of them, and a transfer if their amounts are
    opposite. A payment or a person alone has its likely links confirmed.
    """
    from pdpp_pipeline.joins.payments import corrections as payments
    from pdpp_pipeline.joins.people import corrections as people

    home = common.current_home()
    if other and payments.is_payment(other) and not payments.is_payment(one):
        one, other = other, one
    if not payments.is_payment(one):
        common.say(people.join(home, [one, other] if other else [one]))
    else:
        common.say(payments.join(home, one, other) if other else payments.confirm(home, one))


@matches.command()
@click.argument("one")
@click.argument("others", nargs=-1)
@home_option
def split(one: str, others: tuple[str, ...]) -> None:
    """Part a payment from its matches, or addresses from a person.

    After a payment, name an order, the other leg or the word `budget` to part it from that alone.
    """
    from pdpp_pipeline.joins.payments import corrections as payments
    from pdpp_pipeline.joins.people import corrections as people

    home = common.current_home()
    if not payments.is_payment(one):
        common.say(people.split(home, [one, *others]))
        return
    for other in others or [None]:
        common.say(payments.split(home, one, other))


@matches.command()
@click.argument("one")
@click.argument("name")
@click.option("--only", is_flag=True, help="This payment, and not all of its merchant's.")
@home_option
def rename(one: str, name: str, only: bool) -> None:
    """Rename a payment's merchant, or a person.

    Two merchants that are given one name become one.
    """
    from pdpp_pipeline.joins.payments import corrections as payments
    from pdpp_pipeline.joins.people import corrections as people

    home = common.current_home()
    if payments.is_payment(one):
        common.say(payments.rename(home, one, name, only))
    else:
        common.say(people.rename(home, one, name))


@matches.command()
@click.argument("payment")
@click.argument("category", required=False)
@click.option("--merchant", is_flag=True, help="All of its merchant's payments, later ones too.")
@click.option("--kind", type=click.Choice(_KINDS), help="Only the first three are spending.")
@home_option
def categorise(payment: str, category: str | None, merchant: bool, kind: str | None) -> None:
    """Set a payment's category or kind."""
    from pdpp_pipeline.joins.payments import corrections

    if category is None and kind is None:
        raise UsageError("Give a CATEGORY, or --kind.")
    home = common.current_home()
    if category is not None:
        common.say(corrections.categorise(home, payment, category, merchant))
    if kind:
        common.say(corrections.set_kind(home, payment, kind, merchant))


def _with_money(row: dict[str, Any]) -> dict[str, Any]:
    from pdpp_pipeline.joins.currencies import money

    shown = row | {"amount": money(row["amount"], row["currency"]).rjust(13)}
    return {name: value for name, value in shown.items() if name != "currency"}


def _print_rows(rows: list[dict[str, Any]]) -> None:
    common.print_table(list(rows[0]), (list(row.values()) for row in rows), colour=False)
