"""Reading a site in the owner's browser. `docs/kit-browser.md` is the guide.

Playwright and Beautiful Soup are imported only once a page is read, so a connector that also reads
exports can import this package in the base install.
"""

from .account import other_account, require_account
from .commands import browse, exports_optional, main_with_site
from .errors import Missing, Obstacle, PageError
from .page import Download, Page, text_of
from .session import Browser
from .site import Site
from .years import cover_unlisted, period_of, years_asked

__all__ = [
    "Browser",
    "Download",
    "Missing",
    "Obstacle",
    "Page",
    "PageError",
    "Site",
    "browse",
    "cover_unlisted",
    "exports_optional",
    "main_with_site",
    "other_account",
    "period_of",
    "require_account",
    "text_of",
    "years_asked",
]
