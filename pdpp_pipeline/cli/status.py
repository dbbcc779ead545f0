"""`pdpp status` and `pdpp resume`."""

from typing import TYPE_CHECKING, Any

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say, when

if TYPE_CHECKING:
    from pdpp_pipeline.checks.connection_health import ConnectionHealth


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@json_option
@home_option
def status(names: tuple[str, ...], as_json: bool) -> None:
    """Show on one screen the state of every connection, and which need you."""
    from pdpp_pipeline.checks.connection_health import health_of_all
    from pdpp_pipeline.reading.archive_requests import open_requests

    home = common.current_home()
    documents = list(map(_document, health_of_all(home, names)))
    # An archive may have been asked for before its connector has a connection.
    requests = {r.name: r.text for r in open_requests(home) if not names or r.name in names}
    for document in documents:
        if text := requests.pop(document["connection"], None):
            document["attention"].append(text)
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
        for name, text in requests.items():
            say(f"\n{name}: {text}")
    common.finish(*(common.WRONG_USAGE for document in documents if document["state"] == "broken"))


@click.command()
@click.argument("name")
@home_option
def resume(name: str) -> None:
    """End the pause of a connection that waited for you."""
    from pdpp_pipeline.runs.actions import resume

    resume(common.named_connection(name))
    say(f"The schedule of {name} may run again.")


def _document(health: "ConnectionHealth") -> dict[str, Any]:
    document: dict[str, Any] = {"connection": health.name, "state": health.state}
    if health.connection is not None:
        document |= {
            "last_run_id": health.last_run.run_id if health.last_run else None,
            "last_synced_at": health.status.last_synced_at,
            "next_run_at": health.next_run_at,
            "needs_owner": health.status.needs_owner,
            "prompt": health.prompt,
            "webhooks": health.webhooks,
            "rows": health.rows,
            "errors": health.errors,
            "warnings": health.warnings,
            "gaps": health.gaps,
        }
    return document | {"attention": [notice.text for notice in health.notices]}
