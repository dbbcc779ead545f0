"""`pdpp sandbox`."""

import os
import stat
import sys

import click

from pdpp_pipeline.cli.common import current_home, home_option, say
from pdpp_pipeline.home.web_address import DEFAULT_PORT, entry_url


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="0 finds a free one.",
)
@click.option("--address", is_flag=True, help="Only print the address, with its token.")
@home_option
def sandbox(port: int, address: bool) -> None:
    """Serve the sandbox page on loopback, until Ctrl-C.

    It shows data health, traces, why a field is null, and runs in progress. `pdpp up` starts it
    too.
    """
    home = current_home()
    if address:
        say(entry_url(home, port))
        return

    def announce(port: int) -> None:
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):  # No token goes into a log.
            say(f"The sandbox page is up. `pdpp sandbox --port {port} --address` says where.")
        else:
            say(f"The sandbox page is at {entry_url(home, port)}")

    from pdpp_pipeline.web.server import serve

    serve(home, port, announce)
