"""`pdpp login` and `pdpp pages`."""

from pathlib import Path

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.answer import read_secret
from pdpp_pipeline.cli.common import home_option, json_option, say, tell
from pdpp_pipeline.cli.secret import store_secret
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.access import BrowserLogin, TokenLogin, login_of
from pdpp_pipeline.home.settings.connection import Connection

no_open_option = click.option("--no-open", is_flag=True, help="Only print the page's address.")


@click.command()
@click.argument("name")
@no_open_option
@home_option
def login(name: str, no_open: bool) -> None:
    """Sign in to a site, or make and store a token.

    For a site it opens a window, or a tab of your own browser if browser_cdp_url is set. You sign
    in yourself, and no password is stored. For a token it opens the provider's page, reads the
    token from the terminal or stdin, proves it with one call, and stores it as a secret.
    """
    from pdpp_pipeline.runs.actions import resume
    from pdpp_pipeline.runs.browser_login import sign_in

    connection = common.named_connection(name)
    match login_of(connection.manifest):
        case TokenLogin() as declared:
            _take_token(connection, declared, no_open)
        case BrowserLogin():
            sign_in(connection, tell)
            resume(connection)
            say(f"You are signed in to {connection.manifest.display_name}.")
        case None:
            raise UsageError(
                f"The connector of {name} has no login of this kind. If it needs a secret, store"
                f" that with `pdpp secret set {name} KEY`."
            )
    say(f"Next: pdpp sync {name}")


@click.command()
@click.argument("name")
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
@home_option
def pages(name: str, files: tuple[Path, ...], as_json: bool) -> None:
    """Try a connector offline on the pages that it did not understand.

    FILES are pages to try instead, such as one saved from a browser. Nothing lands; --json shows
    what was read. The exit status is 1 while a page is not understood.
    """
    from pdpp_pipeline.runs.browser_login import read_pages
    from pdpp_pipeline.store.inventory import kept_pages

    connection = common.named_connection(name)
    if not isinstance(login_of(connection.manifest), BrowserLogin):
        raise UsageError(f"The connector of {name} reads no pages.")
    chosen = files or [p for p in kept_pages(connection.home, name) if p.suffix == ".html"]
    outcomes = read_pages(connection, chosen) if chosen else []
    if as_json:
        common.print_json(outcomes)
    elif not outcomes:
        say(f"{name} has kept no page.")
    for outcome in () if as_json else outcomes:
        say(f"{outcome['file']}\n  {outcome['kind'] or 'unknown'}: {outcome['problem'] or 'read'}")
    common.finish(*(common.FAILED for outcome in outcomes if outcome["problem"]))


def show_steps(url: str, steps: list[str], no_open: bool) -> None:
    import webbrowser

    opened = not no_open and webbrowser.open(url)
    tell(f"{'Opened' if opened else 'Open'} {url}")
    for number, step in enumerate(steps, 1):
        tell(f"  {number}. {step}")


def _take_token(connection: Connection, declared: TokenLogin, no_open: bool) -> None:
    from pdpp_pipeline.runs.token_login import prove_token

    show_steps(declared.url, declared.steps, no_open)
    token = read_secret("Token").strip()
    proven = prove_token(connection, declared, token)
    say(f"The token is of the {connection.manifest.display_name} account {proven.account}.")
    for sentence in proven.permissions:
        say(sentence)
    say(f"Stored {declared.secret} in {store_secret(connection, declared.secret, token)}.")
