"""`pdpp mcp`."""

import click

from pdpp_pipeline.cli.common import current_home, home_option


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@home_option
def mcp(names: tuple[str, ...]) -> None:
    """Serve the named connections to an agent, read-only, over MCP.

    It speaks on stdin and stdout. No other connection can be seen through it.
    """
    from pdpp_pipeline.home.settings.connection import load_connection
    from pdpp_pipeline.reading.scope import Scope

    home = current_home()
    for name in names:
        load_connection(home, name)

    from pdpp_pipeline.reading.mcp_server import build_server

    build_server(Scope(home, tuple(dict.fromkeys(names)))).run("stdio")
