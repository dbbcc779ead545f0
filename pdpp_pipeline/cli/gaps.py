"""`pdpp gaps`: list them, retry them, or accept one for good."""

from typing import TYPE_CHECKING, Any

import click
import msgspec

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.settings.connection import Connection

if TYPE_CHECKING:
    from pdpp_pipeline.store.ledger.gaps import StoredGap


class _ListByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = [a for a, before in zip(args, ["", *args], strict=False) if before != "--home"]
        first = next((word for word in words if not word.startswith("-")), None)
        is_help = first is None and {"-h", "--help"} & set(args)
        return super().parse_args(
            ctx, args if first in self.commands or is_help else ["list", *args]
        )


@click.group(cls=_ListByDefault)
@home_option
def gaps() -> None:
    """What is known to be missing. `pdpp gaps [NAME]` lists it."""


@gaps.command("list")
@click.argument("name", required=False)
@click.option("--all", "show_all", is_flag=True, help="Also those that are closed or accepted.")
@json_option
@home_option
def list_gaps(name: str | None, show_all: bool, as_json: bool) -> None:
    """List the open gaps, each with its reason and what to do."""
    from pdpp_pipeline.store.ledger.database import open_ledger
    from pdpp_pipeline.store.ledger.gaps import all_gaps, open_gaps

    connections, status = common.usable_connections([name] if name else [])
    documents = []
    for connection in connections:
        with open_ledger(connection.home, connection.name) as ledger:
            stored = all_gaps(ledger) if show_all else open_gaps(ledger)
        documents += [_document(connection, entry) for entry in stored]
    shown = [document for document in documents if show_all or document["status"] == "open"]
    if as_json:
        common.print_json(shown)
    elif connections or not status:
        for document in shown:
            _show(document)
        accepted = f" {len(documents) - len(shown)} accepted; --all shows them." * (
            shown != documents
        )
        say(f"Open gaps: {sum(document['status'] == 'open' for document in shown)}.{accepted}")
    common.finish(status)


@gaps.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--now", is_flag=True, help="Do not wait for the back-off.")
@json_option
@home_option
def retry(names: tuple[str, ...], now: bool, as_json: bool) -> None:
    """Go after the gaps that can be retried. The pause between tries doubles."""
    from pdpp_pipeline.cli.sync import run_all
    from pdpp_pipeline.runs.retrying import plan_retry

    connections, status = common.usable_connections(names)
    requests = {}
    for connection in connections:
        plan = plan_retry(connection, system_clock(), ignore_back_off=now)
        if isinstance(plan, str):
            common.tell(f"{connection.name}: {plan}")
        else:
            requests[connection.name] = plan
    due = {connection.name: connection for connection in connections if connection.name in requests}
    common.finish(status, *run_all(common.current_home(), due, requests, as_json))


@gaps.command()
@click.argument("name")
@click.argument("gap_ids", nargs=-1, required=True, metavar="ID...")
@click.option("--reason", required=True, help="Why it is all right that this is missing.")
@home_option
def accept(name: str, gap_ids: tuple[str, ...], reason: str) -> None:
    """Accept a gap for good. It stays visible as accepted."""
    from pdpp_pipeline.api.syncing import show_in_dagster
    from pdpp_pipeline.cli.accept import add_acceptance
    from pdpp_pipeline.store.ledger.database import open_ledger
    from pdpp_pipeline.store.ledger.gaps import open_gaps

    connection = common.named_connection(name)
    with open_ledger(connection.home, name) as ledger:
        known = {stored.id for stored in open_gaps(ledger)}
    for gap_id in set(gap_ids) - known:
        raise UsageError(f"{name} has no open gap {gap_id!r}. `pdpp gaps {name}` lists them.")
    for gap_id in gap_ids:
        add_acceptance(connection, check="no_open_gaps", id=gap_id, reason=reason)
    show_in_dagster(common.named_connection(name))  # Loaded again, with the acceptances.


def _document(connection: Connection, stored: "StoredGap") -> dict[str, Any]:
    from pdpp_pipeline.store.ledger.gaps import GAP_STEPS

    gap = stored.gap
    accepted = connection.settings.acceptance("no_open_gaps", gap.stream, id=stored.id)
    status = "closed" if stored.closed_because else "accepted" if accepted else "open"
    return {
        "id": stored.id,
        "connection": connection.name,
        "status": status,
        **{key: value for key, value in msgspec.structs.asdict(gap).items() if key != "at"},
        "line": gap.at.line,
        "byte_offset": gap.at.offset,
        **{
            key: getattr(stored, key)
            for key in ("first_run_id", "first_seen", "last_run_id", "last_seen")
        },
        "tries": stored.tries,
        "next_retry": stored.next_retry,
        "next_step": GAP_STEPS[gap.recovery_hint].format(name=connection.name),
        "accepted_because": accepted.reason if accepted else None,
        "closed_because": stored.closed_because,
        "closed_by_run_id": stored.closed_by_run_id,
    }


def _show(gap: dict[str, Any]) -> None:
    stream = f".{gap['stream']}" if gap["stream"] else ""
    times = f", {gap['count']} times" if gap["count"] > 1 else ""
    say(f"{gap['id']}  {gap['status']}  {gap['connection']}{stream}: {gap['reason']}{times}")
    period = (
        gap["time_range"]
        and f"{gap['time_range'].since or '...'} to {gap['time_range'].until or '...'}"
    )
    place = ", ".join(
        str(part) for part in (gap["ground"], gap["locator"], gap["record_key"], period) if part
    )
    seen = f"First seen {common.when(gap['first_seen'])}, last {common.when(gap['last_seen'])}"
    seen += f" ({gap['last_run_id']}, line {gap['line']}). Tries: {gap['tries']}."
    last = (
        gap["closed_because"]
        or gap["accepted_because"]
        or f"{gap['recovery_hint']}: {gap['next_step']}"
    )
    for line in filter(None, (gap["message"], place, seen, last)):
        say(f"  {line}")
    say()
