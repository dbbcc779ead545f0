"""`pdpp runs`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option
from pdpp_pipeline.cli.display import run_document
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import suggestion
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.store.traces.store import Trace

_ROWS_IN_A_TABLE = 30


@click.command()
@click.argument("name", required=False)
@click.option(
    "--limit", type=click.IntRange(1), help="Show this many. A table shows 30, and JSON all."
)
@json_option
@home_option
def runs(name: str | None, limit: int | None, as_json: bool) -> None:
    """List past runs, newest first."""
    from pdpp_pipeline.store.ledger.database import open_ledger
    from pdpp_pipeline.store.ledger.runs import latest_runs

    home = common.current_home()
    names = list(read_config(home).connections)
    if name is not None and name not in names:
        raise UsageError(f"There is no connection {name!r}. {suggestion(name, names)}")
    limit = limit or (None if as_json else _ROWS_IN_A_TABLE)
    results = []
    for connection in [name] if name else names:
        with open_ledger(home, connection) as ledger:
            for run in latest_runs(ledger, limit):
                run.result.trace = str(Trace(home, run.run_id).path)
                results.append(run.result)
    results.sort(
        key=lambda result: result.started_at.timestamp() if result.started_at else 0, reverse=True
    )
    if as_json:
        common.print_json([run_document(result, home) for result in results[:limit]])
        return
    rows = [
        (
            result.run_id,
            common.when(result.started_at),
            result.kind,
            result.status,
            sum(counts["received"] for counts in result.streams.values()),
            sum(c["inserted"] + c["updated"] + c["deleted"] for c in result.streams.values()),
            result.error.message if result.error else None,
        )
        for result in results[:limit]
    ]
    common.print_table(["run", "started", "kind", "status", "received", "changed", "error"], rows)
