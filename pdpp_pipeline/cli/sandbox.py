"""`pdpp sandbox`."""

import os
import stat
import sys

import click

from pdpp_pipeline.cli.common import current_home, home_option, say
from pdpp_pipeline.home.web_address import DEFAULT_PORT, entry_url, open_in_browser

browser_option = click.option("--no-browser", is_flag=True, help="Do not open the browser.")


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="0 finds a free one.",
)
@click.option("--address", is_flag=True, help="Only print the address, with its token.")
@browser_option
@home_option
def sandbox(port: int, address: bool, no_browser: bool) -> None:
    """Open your data in the browser, without Dagster, until Ctrl-C.

    The pages are on loopback: search, threads, the timeline, people, money and data health.
    `pdpp up` serves them too.
    """
    home = current_home()
    if address:
        say(entry_url(home, port))
        return

    def announce(port: int) -> None:
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):  # No token goes into a log.
            say(f"Your pages are up. `pdpp sandbox --port {port} --address` says where.")
        else:
            say(f"Your pages are at {entry_url(home, port)}")
        if not no_browser:
            open_in_browser(home, port)

    from pdpp_pipeline.web.server import serve

    serve(home, port, announce)
