"""`pdpp totals`."""

from typing import Any

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option


@click.command()
@click.argument("name")
@click.option("--all", "show_all", is_flag=True, help="Also the totals that are met.")
@json_option
@home_option
def totals(name: str, show_all: bool, as_json: bool) -> None:
    """Show the source's own totals beside what landed."""
    from pdpp_pipeline.checks.stored import StoredConnection
    from pdpp_pipeline.checks.totals import judge_totals

    streams = StoredConnection(common.named_connection(name)).streams.values()
    judged = [entry for stream in streams for entry in judge_totals(stream)]
    rows: list[dict[str, Any]] = [
        {
            "id": entry.stated.id,
            "stream": total.stream,
            "measure": f"{total.measure} of {total.field}" if total.field else total.measure,
            "where": total.where,
            "period": total.period,
            "relation": total.relation,
            "source": total.value,
            "landed": entry.found,
            "holds": entry.holds,
            "label": entry.why_unknown or total.label,
        }
        for entry in judged
        if (total := entry.stated.total) and (show_all or not entry.holds)
    ]
    if as_json:
        common.print_json(rows)
        return
    for row in rows:
        period = row["period"]
        row["period"] = period and f"{(period.since or '')[:10]}..{(period.until or '')[:10]}"
        row["where"] = ", ".join(f"{field}={value}" for field, value in row["where"].items())
    if rows:
        common.print_table(list(rows[0]), [list(row.values()) for row in rows])
    met = sum(entry.holds for entry in judged)
    common.say(f"{met:,} of {len(judged):,} totals are met." if judged else "No totals were given.")
