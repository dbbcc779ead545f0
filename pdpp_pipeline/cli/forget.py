"""`pdpp forget`."""

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from pdpp_pipeline.api.syncing import show_in_dagster, uses_dagster
from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say, tell
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.home.settings.file import check_name

if TYPE_CHECKING:
    from pdpp_pipeline.operations.housekeeping.erasure import Erasure, Holding

_SOURCES = (
    "Without kept sources and its working folder, the connector forgets the exports that you have"
    " deleted and any browser sign-in, and reads everything again."
)


@click.command()
@click.argument("target", metavar="NAME[.STREAM]")
@click.argument("key", required=False)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option(
    "--drop-sources",
    is_flag=True,
    help="Also drop the kept source files and the connector's working folder.",
)
@json_option
@home_option
def forget(
    target: str, key: str | None, yes: bool, dry_run: bool, drop_sources: bool, as_json: bool
) -> None:
    """Remove a connection, a stream or one record for good.

    KEY is the record's _key. It first shows what will go. No later sync or rebuild brings a
    forgotten record or stream back. If it is interrupted, run it again.
    """
    from pdpp_pipeline.operations.housekeeping.forget import erase, holdings, plan_erasure

    name, dot, stream = target.partition(".")
    check_name(name)
    if not stream and (dot or key is not None):
        raise UsageError(f"Name the stream too: `pdpp forget {name}.STREAM [KEY]`.")
    home, show = common.current_home(), tell if as_json else say
    with locked(home, name):
        erasure = plan_erasure(home, name, stream or None, key, tell)
        erasure.drop_sources |= drop_sources
        _leave_failing_totals_alone(home, erasure)
        found = list(holdings(home, erasure, [_dagster_holdings]))
        stays = [holding for holding in found if holding.erase is None]
        subject = target if key is None else f"this record of {target}"
        _list(show, f"Forgetting {subject} removes:", [h for h in found if h.erase])
        _list(show, "It leaves:", stays)
        if not (yes or dry_run):
            _ask(erasure, any(holding.goes_with_sources for holding in stays))
        if not dry_run:
            stays = erase(home, erasure, [_dagster_holdings])
            show("It is forgotten.")
            _list(show, "Still there:", stays)
            if stream and isinstance(left := load_connections(home, [name])[name], Connection):
                show_in_dagster(left)
    if any(holding.goes_with_sources for holding in stays):
        show(f"Run it with --drop-sources to drop the connector's own copies too. {_SOURCES}")
    if as_json:
        goes = [h.what for h in found if h.erase or (h.goes_with_sources and erasure.drop_sources)]
        common.print_json({"done": not dry_run, "goes": goes, "stays": [h.what for h in stays]})


def _dagster_holdings(home: Home, erasure: "Erasure") -> Iterator["Holding"]:
    if uses_dagster(home):
        from pdpp_pipeline.assets.housekeeping import dagster_holdings

        yield from dagster_holdings(home, erasure)


def _list(show: Callable[[str], None], heading: str, found: list["Holding"]) -> None:
    if found:
        show("\n".join([heading, *(f"  - {holding.what}" for holding in found)]))


def _ask(erasure: "Erasure", has_sources: bool) -> None:
    if not sys.stdin.isatty():
        raise UsageError("Nothing was removed, since there is no terminal to ask on. Add --yes.")
    if has_sources:
        question = f"{_SOURCES} Drop them too?"
        erasure.drop_sources = click.confirm(question, err=True)
    click.confirm("This cannot be undone. Go on?", abort=True, err=True)


def _leave_failing_totals_alone(home: Home, erasure: "Erasure") -> None:
    """A total that the lake already misses must not be accepted along with the others."""
    from pdpp_pipeline.checks.stored import StoredConnection
    from pdpp_pipeline.checks.totals import totals_summary
    from pdpp_pipeline.operations.housekeeping.forget import interrupted_erasure

    name = erasure.connection
    connection = load_connections(home, [name])[name]
    if (
        erasure.totals
        and isinstance(connection, Connection)
        and not interrupted_erasure(home, name)
    ):
        stream = StoredConnection(connection).streams.get(erasure.stream or "")
        failing = {problem.id for problem in totals_summary(stream).problems} if stream else set()
        erasure.totals = [total for total in erasure.totals if total not in failing]
