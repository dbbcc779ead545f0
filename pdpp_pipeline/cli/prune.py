"""`pdpp prune`."""

import math

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say, tell
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.text import counted


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--keep-days", type=float, metavar="DAYS", help="In place of the setting keep_days.")
@json_option
@home_option
def prune(names: tuple[str, ...], keep_days: float | None, as_json: bool) -> None:
    """Give back disk space. No row is lost.

    It drops the .jsonl of old archived traces, expires runs that changed nothing, joins small
    files and deletes unused ones. Under `pdpp up` it runs daily.
    """
    from pdpp_pipeline.assets.housekeeping import prune_dagster
    from pdpp_pipeline.assets.instance import open_instance
    from pdpp_pipeline.operations.housekeeping import prune as pruning
    from pdpp_pipeline.store.inventory import megabytes

    if keep_days is not None and (math.isnan(keep_days) or keep_days < 0):
        raise UsageError("--keep-days takes a number of days, 0 or more.")
    home = common.current_home()
    retention = pruning.Retention.of(home, system_clock(), keep_days)
    report = pruning.prune(home, retention, names, tell)
    with open_instance(home) as instance:
        prune_dagster(home, instance, retention, report)
    if as_json:
        common.print_json(report)
    else:
        for pruned in report.connections:
            say(f"{pruned.connection}: {pruned.summary}")
        runs = counted(report.dagster_runs_expired, "Dagster run")
        say(f"Expired {runs}. Freed {megabytes(report.bytes_freed)} in all.")
    failed = [pruned for pruned in report.connections if pruned.error]
    for pruned in failed:
        tell(f"Error: {pruned.connection}: {pruned.error}")
    common.finish(common.FAILED if failed else common.OK)
