"""`pdpp cluster`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say, tell


@click.group()
@home_option
def cluster() -> None:
    """Share a home between machines, on Postgres, Redis and S3."""


@cluster.command()
@json_option
@home_option
def copy(as_json: bool) -> None:
    """Copy this home into the cluster that its pdpp.toml names, and verify every byte.

    The home is then one of the cluster's working copies. It is safe to repeat.
    """
    from pdpp_pipeline.assets.instance import open_instance
    from pdpp_pipeline.operations.cluster.copying import copy_home

    home = common.located_home().open()
    verified = copy_home(home, tell)
    with open_instance(home):  # Dagster makes its tables now, before machines can race for it.
        pass
    if as_json:
        common.print_json(verified)
        return
    rows = [(each.connection, each.files, each.bytes, each.ledger_rows) for each in verified]
    common.print_table(["connection", "files", "bytes", "ledger rows"], rows)
    say("The cluster has all of it, as read back and compared.")


@cluster.command()
@click.option(
    "--runs", type=click.IntRange(1, 256), default=2, show_default=True, help="How many at once."
)
@home_option
def worker(runs: int) -> None:
    """Carry out the runs that `pdpp up` launches, here or on another machine."""
    from pdpp_pipeline.operations.cluster.membership import cluster_settings
    from pdpp_pipeline.operations.cluster.worker import work

    cluster_settings(common.located_home())
    work(common.current_home(), runs, say)
