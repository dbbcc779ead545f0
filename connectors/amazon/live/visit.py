"""One visit to the site: the lists first, since they are cheap and every order lands from them."""

from functools import partial

from ...kit import Index
from ...kit.browser import Browser, browse
from ..history import History
from .charges import read_all_charges
from .details import read_order_pages, report_unread, unread
from .identity import check_account
from .lists import Lists
from .seen import Seen
from .site import SITE


def visit(index: Index, history: History) -> bool:
    """Returns whether the owner was signed in. What was read is in the index."""
    run, seen = index.run, Seen(index)

    def read(browser: Browser) -> None:
        lists, waiting = Lists(browser, seen), None
        try:
            if any(map(run.wants, ("orders", "order_items", "refunds"))):
                lists.read()
            if run.wants("charges"):
                read_all_charges(browser, index, seen)
            waiting = unread(run, seen, lists.cards.values())
            read_order_pages(browser, seen, waiting)
        finally:
            report_unread(
                run, unread(run, seen, lists.cards.values()) if waiting is None else waiting
            )

    return browse(run, SITE, read, check_account=partial(check_account, history=history, seen=seen))
