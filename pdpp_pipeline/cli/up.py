"""`pdpp up`."""

import click

from pdpp_pipeline.cli.common import current_home, home_option, say
from pdpp_pipeline.cli.sandbox import browser_option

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
@click.option("--webhook-port", type=click.IntRange(1, 65535), help="The default is --port plus 2.")
@browser_option
@home_option
def up(port: int, webhook_port: int | None, no_browser: bool) -> None:
    """Open your data in the browser, and run Dagster's UI and daemon, on loopback."""
    from pdpp_pipeline.operations.serving.supervisor import serve

    serve(current_home(), port, webhook_port, say, opens_browser=not no_browser)
