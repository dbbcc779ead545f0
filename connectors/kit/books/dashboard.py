"""The list of accounts, by which the owner of a session is known."""

from ..browser import Browser, other_account
from ..index import open_index
from ..rows import Rows
from ..run import Run
from .listing import ListedAccount, Listing, wait_for_listing
from .shelf import SCHEMA


def read_dashboard(browser: Browser) -> Listing[ListedAccount]:
    browser.open(browser.site.home)
    return wait_for_listing(browser, "accounts")


def own_digits(run: Run, listing: Listing[ListedAccount], held: set[str]) -> set[str]:
    """Those of the listed accounts. If the connection has any accounts, one must be among them."""
    shown = {account.label.last_four or "" for account in listing.items}
    aliases = run.options["account_aliases"]
    if shown and held and shown.isdisjoint({*held, *map(aliases.get, held)}):
        raise other_account(run)
    return shown


def identify(browser: Browser) -> set[str]:
    """For `pdpp login`. A sync has the index open already, and knows of files that are new."""
    with open_index(browser.run, SCHEMA) as index:
        ids = Rows(index).families("accounts")
    held = {key[:4] for key in ids if key[:4].isdigit()}
    return own_digits(browser.run, read_dashboard(browser), held)
