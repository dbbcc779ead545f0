"""`pdpp timeline`."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option

if TYPE_CHECKING:
    from pdpp_pipeline.reading.timeline import Event

_WHAT_CHARACTERS = 90


@click.command()
@click.argument("first", required=False, metavar="[FROM")
@click.argument("last", required=False, metavar="[TO]]")
@click.option("--person", metavar="WHO", help="What one person wrote or was sent.")
@click.option("--kind", "kinds", multiple=True, help="Only this kind, such as mail. Repeatable.")
@click.option("--timezone", metavar="ZONE", help="The default is that of most connections.")
@click.option("--limit", type=click.IntRange(min=1), help="The latest so many: 500, or 30 of all.")
@json_option
@home_option
def timeline(
    first: str | None,
    last: str | None,
    person: str | None,
    kinds: tuple[str, ...],
    timezone: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Show a day or a span across all sources.

    FROM and TO are each a day, a month or a year: 2025-03-14, 2025-03, 2025, today or yesterday.
    With neither, it shows the latest events. WHO is a name, an address, a login or an id.
    """
    from pdpp_pipeline.joins.tables import Joined
    from pdpp_pipeline.reading.timeline import owners_zone, read_timeline, span_of

    joined = Joined(common.current_home())
    zone = owners_zone(joined, timezone)
    span = span_of(first, last or first, zone)
    found = read_timeline(joined, span, zone, person, kinds, limit or (500 if first else 30))
    if as_json:
        common.print_json(found)
    elif found.data:
        headings = ["day", zone.key, "kind", "in", "who", "what"]
        common.print_table(headings, _rows(found.data), colour=False)
    else:
        common.say("No event was found.")
    if found.has_more:
        common.tell(f"These are the latest {len(found.data):,} events. --limit shows more.")
    for note in joined.notes(["participants" if person else "timeline"], *span):
        common.tell(note)


def _rows(events: list["Event"]) -> Iterator[list[str]]:
    for day, of_day in groupby(events, lambda event: event.occurred_at.date()):
        in_order = sorted(of_day, key=lambda event: not event.all_day)
        for number, event in enumerate(in_order):
            what = " ".join(": ".join(filter(None, (event.title, event.snippet))).split())
            yield [
                "" if number else f"{day:%a %Y-%m-%d}",
                "" if event.all_day else f"{event.occurred_at:%H:%M}",
                event.kind,
                event.connection,
                event.person or "",
                what if len(what) <= _WHAT_CHARACTERS else f"{what[: _WHAT_CHARACTERS - 1]}…",
            ]
