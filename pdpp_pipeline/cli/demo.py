"""`pdpp demo`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, say
from pdpp_pipeline.cli.up import port_option, up


@click.command()
@click.option("--no-ui", is_flag=True, help="Stop after the sync.")
@port_option
@home_option
@click.pass_context
def demo(context: click.Context, no_ui: bool, port: int) -> None:
    """Add sample connections, sync them, and open the UI.

    The data is one invented life, and goes through the real connectors with no network.
    """
    from pdpp_pipeline.assets.joined import update_small_tables
    from pdpp_pipeline.cli.demo_data import SUGGESTIONS, add_samples, needs_second_sync
    from pdpp_pipeline.cli.sync import run_all
    from pdpp_pipeline.runs.request import RunRequest

    home = common.current_home()
    connections = add_samples(home)
    statuses = run_all(home, connections, dict.fromkeys(connections, RunRequest()), as_json=False)
    again = {name: c for name, c in connections.items() if needs_second_sync(c)}
    statuses += run_all(home, again, dict.fromkeys(again, RunRequest()), as_json=False)
    update_small_tables(home)
    say("\nTry:\n" + "".join(f"  {command}\n" for command in SUGGESTIONS))
    if not no_ui:
        context.invoke(up, port=port)
    # One of the samples has a fault on purpose, so a failing check is no failure of the demo.
    common.finish(*(status for status in statuses if status != common.CHECK_FAILS))
