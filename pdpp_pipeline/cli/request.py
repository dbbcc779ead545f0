"""`pdpp request`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say, tell
from pdpp_pipeline.cli.login import no_open_option, show_steps
from pdpp_pipeline.errors import UsageError

_OTHER_NAMES = {"takeout": "gmail"}


@click.command()
@click.argument("name", required=False)
@click.option("--again", is_flag=True, help="Ask anew, although a request is open.")
@click.option("--cancel", is_flag=True, help="Stop showing the request. The provider is not told.")
@no_open_option
@json_option
@home_option
def request(name: str | None, again: bool, cancel: bool, no_open: bool, as_json: bool) -> None:
    """Ask a provider for an archive of your data, and keep track of it.

    NAME is a connection, or amazon, chatgpt or gmail (Google Takeout). It opens the provider's page
    and lists the steps; you submit the request yourself. `pdpp status` shows it until the archive
    lands. Without NAME it lists the open requests.
    """
    from pdpp_pipeline.home.settings.connection import load_connections
    from pdpp_pipeline.reading.archive_requests import open_requests, provider_of, remember_request
    from pdpp_pipeline.store.archive_requests import store_request, stored_requests

    if (again or cancel) and (name is None or again == cancel):
        raise UsageError("Give a NAME, and one of --again and --cancel.")
    home = common.current_home()
    if name in _OTHER_NAMES and name not in load_connections(home):
        name = _OTHER_NAMES[name]
    if name and cancel:
        if name not in stored_requests(home):
            raise UsageError(f"There is no request for {name}. `pdpp request` lists the open ones.")
        store_request(home, name, None)
    elif name and not again and any(entry.name == name for entry in open_requests(home)):
        tell(f"A request for {name} is open already. To ask anew, give --again.")
    elif name:
        provider = provider_of(home, name)
        remember_request(home, provider)
        show_steps(provider.how.url, provider.how.steps, no_open)
    shown = [entry for entry in open_requests(home) if name in (None, entry.name)]
    if as_json:
        common.print_json(shown)
    else:
        nothing = f"No request {f'for {name} ' if name else ''}is open."
        say("\n".join(f"{entry.name}: {entry.text}" for entry in shown) or nothing)
