"""`pdpp review`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pdpp_pipeline.cli.common import current_home, home_option, named_connection, print_table, say
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.text import counted

if TYPE_CHECKING:
    from pdpp_pipeline.authoring.conformance.review import Samples
    from pdpp_pipeline.store.fingerprint import Code

_LONGEST_CELL = 200


@click.command()
@click.argument("name")
@click.option(
    "--samples",
    "count",
    type=click.IntRange(1, 20),
    default=3,
    show_default=True,
    help="Rows to show of each stream.",
)
@click.option("--withdraw", is_flag=True, help="Take the review back.")
@click.option("--published-at", metavar="URL", help="Record where you have published it.")
@home_option
def review(name: str, count: int, withdraw: bool, published_at: str | None) -> None:
    """Look at a connector's rows, and record whether they mean what they say.

    NAME is a connection, whose own rows are shown, or else a bundle folder or a built-in key,
    which is run on its evidence. The answer is taken from a person at a terminal, and any change
    to the connector voids it.
    """
    from pdpp_pipeline.authoring.conformance.review import samples_of_bundle, samples_of_connection
    from pdpp_pipeline.home.settings.connection import bundle_folder
    from pdpp_pipeline.home.settings.file import read_config
    from pdpp_pipeline.store import trust
    from pdpp_pipeline.store.fingerprint import Code

    if withdraw and published_at is not None:
        raise UsageError("Give either --withdraw or --published-at.")
    home = current_home()
    connection = named_connection(name) if name in read_config(home).connections else None
    if connection:
        code = trust.code_of(connection)
    else:
        try:
            code = Code.of_bundle(bundle_folder(name, Path.cwd()))
        except UsageError as error:
            raise UsageError(f"There is no connection {name!r}, and {error}") from None
    if withdraw:
        say(
            "The review is withdrawn." if trust.withdraw_review(home, code) else "It has no review."
        )
    elif published_at is not None:
        _publish(home, code, published_at)
    else:
        samples = (
            samples_of_connection(connection, count)
            if connection
            else samples_of_bundle(code.roots[0], count)
        )
        _show(samples)
        _ask(home, samples)
    say(trust.trust_in(home, code).summary)


def _show(samples: "Samples") -> None:
    manifest, description = samples.manifest, samples.description
    say(f"{manifest.display_name} {manifest.version}, from {samples.origin}.")
    if description:
        say(f"Author: {description.provenance.author}. Source: {description.provenance.source}")
    for name, (total, rows) in samples.streams.items():
        stream = manifest.streams[name]
        say(f"\n{name}: {counted(total, 'row')}. {stream.description or ''}")
        rules = description.streams.get(name) if description else None
        how = f" {rules.key_rule} Deletes are {rules.deletes.replace('_', ' ')}." if rules else ""
        if rules and rules.deletes_only_with:
            how = f"{how[:-1]} only with the option {rules.deletes_only_with}."
        say(f"Key: {', '.join(stream.primary_key)}.{how}")
        if statement := stream.coverage_statement:
            say(f"Coverage: {statement.kind}. Omitted: {statement.omitted or 'nothing'}")
        else:
            say("Coverage: not declared.")
        fields = dict.fromkeys(field for row in rows for field in row)
        table = [
            [
                field,
                stream.fields.get(field, {}).get("description"),
                *(_cell(r.get(field)) for r in rows),
            ]
            for field in fields
            if field != "_rescued" or any(row[field] for row in rows)
        ]
        if table:
            print_table(
                ["field", "means", *(f"row {n + 1}" for n in range(len(rows)))], table, False
            )


def _cell(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}..."


def _ask(home: Home, samples: "Samples") -> None:
    from pdpp_pipeline.store.trust import Review, store

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            "Nothing was recorded: a review is a person's word. Run this at a terminal."
        )
    say("\nHold these rows against the source: the values, units, signs, times and omissions.")
    choices = click.Choice(["yes", "no", "later"], case_sensitive=False)
    answer = click.prompt("Do they mean what they say?", type=choices, default="later")
    if answer == "later":
        say("Nothing was recorded.")
        return
    reviewer = ""
    while not reviewer:
        reviewer = click.prompt("Your name").strip()
    note = click.prompt("A note", default="", show_default=False)
    if samples.code.digest() != samples.digest:
        raise UsageError("Nothing was recorded: the connector changed meanwhile. Review it again.")
    record = Review(
        digest=samples.digest,
        stamp=samples.stamp,
        at=system_clock(),
        reviewer=reviewer,
        approved=answer == "yes",
        samples_from=samples.origin,
        note=note,
    )
    store(home, samples.code, record)


def _publish(home: Home, code: "Code", address: str) -> None:
    from urllib.parse import urlsplit

    from msgspec.structs import replace

    from pdpp_pipeline.store.trust import Review, store, stored, trust_in

    trust, record = trust_in(home, code), stored(home, code, Review)
    if not urlsplit(address).scheme:
        raise UsageError("Give --published-at the URL at which others can get the connector.")
    if record is None or trust.semantically_reviewed != "passed":
        raise UsageError("Only a reviewed connector counts as published. Run `pdpp review` first.")
    if trust.protocol_conformant != "passed" or trust.failed_categories:
        raise UsageError("Only a connector that passes `pdpp verify` counts as published. Run it.")
    store(home, code, replace(record, published_at=address))
