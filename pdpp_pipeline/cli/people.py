"""`pdpp people`."""

from typing import Any

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option

_ACCOUNTS_SHOWN = 3


@click.command()
@click.argument("who", required=False)
@click.option("--all", "show_all", is_flag=True, help="Also lists, bots and automated senders.")
@click.option("--limit", type=click.IntRange(1, 2**31), default=50, show_default=True)
@json_option
@home_option
def people(who: str | None, show_all: bool, limit: int, as_json: bool) -> None:
    """List people across sources, or one person's addresses and accounts.

    WHO is a name, an address, a login or an id. `pdpp matches` joins, splits and renames people.
    """
    from pdpp_pipeline.joins.people.answers import people_with_identities
    from pdpp_pipeline.joins.people.corrections import find_person
    from pdpp_pipeline.joins.tables import Joined
    from pdpp_pipeline.reading.timeline import owners_zone

    joined = Joined(common.current_home())
    with joined.open("people", "identities") as database:
        database.execute("SET TimeZone = ?", [owners_zone(joined).key])
        wanted = None if who is None else find_person(database, who).id
        rows = people_with_identities(database, wanted, show_all, limit + 1)
    found, has_more = rows[:limit], len(rows) > limit
    if as_json:
        lacks = {"gaps": joined.gaps(["people"]), "problems": joined.problems}
        common.print_json({"data": found, "has_more": has_more} | lacks)
    elif wanted:
        _show_one(found[0])
    elif found:
        headings = ["name", "sent", "received", "last seen", "addresses and accounts", "id"]
        common.print_table(headings, map(_row, found), colour=False)
    else:
        common.say("There are no people yet. They come from mail, chats and contacts.")
    if has_more:
        common.tell(f"These are the {limit:,} with the most events. --limit shows more.")
    for note in joined.notes(["people"]):
        common.tell(note)


def _row(person: dict[str, Any]) -> list[Any]:
    accounts = [
        each["value"] + " (likely)" * (each["certainty"] == "likely")
        for each in person["identities"]
    ]
    if (more := len(accounts) - _ACCOUNTS_SHOWN) > 0:
        accounts[_ACCOUNTS_SHOWN:] = [f"{more} more"]
    return [
        person["name"] + " (you)" * person["is_owner"],
        person["sent_count"],
        person["received_count"],
        person["last_seen"] and person["last_seen"].date(),
        ", ".join(accounts),
        person["id"],
    ]


def _show_one(person: dict[str, Any]) -> None:
    first, last = person["first_seen"], person["last_seen"]
    common.say(
        f"{person['name']} ({person['id']}): {person['sent_count']:,} sent and"
        f" {person['received_count']:,} received"
        + (f", from {first:%Y-%m-%d} to {last:%Y-%m-%d}.\n" if first else ".\n")
    )
    rows = [
        [
            *(each[n] for n in ("kind", "value", "certainty", "reason")),
            ", ".join(each["connections"]),
        ]
        for each in person["identities"]
    ]
    common.print_table(["kind", "value", "certainty", "reason", "in"], rows, colour=False)
    common.say(f"\nTheir events: pdpp timeline --person {person['id']}")
