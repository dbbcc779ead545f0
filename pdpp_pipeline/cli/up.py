"""`pdpp up`."""

import click

from pdpp_pipeline.cli.common import current_home, home_option, say

DEFAULT_PORT = 3000
port_option = click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="Of the Dagster UI.",
)


@click.command()
@port_option
@home_option
def up(port: int) -> None:
    """Run the Dagster UI and daemon on loopback, until Ctrl-C."""
    from pdpp_pipeline.serving.supervisor import serve

    serve(current_home(), port, say)
