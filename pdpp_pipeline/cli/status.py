"""`pdpp status` and `pdpp resume`."""

from typing import Any
from zoneinfo import ZoneInfo

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say, when
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.settings.connection import Connection, load_connections


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@json_option
@home_option
def status(names: tuple[str, ...], as_json: bool) -> None:
    """Show on one screen how every connection stands, and who needs you."""
    documents = []
    for name, connection in load_connections(common.current_home(), names).items():
        try:
            if isinstance(connection, UsageError):
                raise connection
            documents.append(_status(connection))
        except PdppError as error:
            documents.append({"connection": name, "state": "broken", "attention": [str(error)]})
    if as_json:
        common.print_json(documents)
    else:
        rows = [
            (
                *(d["connection"], d["state"], when(d.get("last_synced_at"))),
                *(d.get(key) for key in ("rows", "errors", "warnings", "gaps")),
                when(d["next_run_at"]) if d.get("next_run_at") else None,
            )
            for d in documents
        ]
        headings = [
            "connection",
            "state",
            "last good sync",
            "rows",
            "errors",
            "warnings",
            "gaps",
            "next run",
        ]
        common.print_table(headings, rows)
        for document in documents:
            for text in document["attention"]:
                say(f"\n{document['connection']}: {text}")
    common.finish(*(common.WRONG_USAGE for document in documents if document["state"] == "broken"))


@click.command()
@click.argument("name")
@home_option
def resume(name: str) -> None:
    """End the pause of a connection that waited for you."""
    from pdpp_pipeline.runs.actions import resume

    resume(common.named_connection(name))
    say(f"The schedule of {name} may run again.")


def _status(connection: Connection) -> dict[str, Any]:
    from pdpp_pipeline.checks.audit import audited
    from pdpp_pipeline.home.locks import is_locked
    from pdpp_pipeline.runs.policy import login_refusal, schedule_warning
    from pdpp_pipeline.runs.process.control import waiting_prompt
    from pdpp_pipeline.runs.schedule import ticks
    from pdpp_pipeline.store.ledger.database import open_ledger
    from pdpp_pipeline.store.ledger.runs import latest_runs
    from pdpp_pipeline.store.ledger.status import status_of

    home, name, settings, now = (
        connection.home,
        connection.name,
        connection.settings,
        system_clock(),
    )
    with open_ledger(home, name) as ledger:
        current, limit = status_of(ledger), login_refusal(connection, ledger, now)
        last = next((run.result for run in latest_runs(ledger, 1)), None)
    findings, prompt = audited(connection), waiting_prompt(home, name)
    state: str = last.status if last else "never synced"
    attention = [limit, schedule_warning(connection)]
    if current.needs_owner:
        state = "paused"
        attention.append(
            f"It needs you: {current.needs_owner} Then sync, or run `pdpp resume {name}`."
        )
    elif last and last.error:
        attention.append(f"{last.error.message} See `pdpp replay {last.run_id}`.")
    if prompt:
        state = "waiting"
        attention.append(f"It waits for you: {prompt['message']} Run `pdpp answer {name}`.")
    elif is_locked(home, name):
        state = "running"
    inbox = home.backend.inbox(name)
    if inbox.refused:
        attention.append(f"Webhook deliveries refused for a bad signature: {inbox.refused:,}.")
    next_run = None
    if settings.schedule and not current.needs_owner:
        next_run = (
            current.retry_at
            or ticks(settings.schedule, now.astimezone(ZoneInfo(settings.timezone)), 1)[0]
        )
    return {
        "connection": name,
        "state": state,
        "last_run_id": last.run_id if last else None,
        "last_synced_at": current.last_synced_at,
        "next_run_at": next_run,
        "needs_owner": current.needs_owner,
        "prompt": prompt,
        "webhooks": {"waiting": len(inbox.waiting()), "refused": inbox.refused},
        "rows": sum(f.details.get("rows", 0) for f in findings if f.check == "records_accounted"),
        "errors": sum(f.is_error for f in findings),
        "warnings": sum(not f.passed and not f.is_error for f in findings) if last else 0,
        "gaps": sum(p.count for f in findings if f.check == "no_open_gaps" for p in f.problems),
        "attention": [text for text in attention if text],
    }
