"""What is particular to one site."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from .page import Page
    from .session import Browser


@dataclass(frozen=True)
class Site:
    base_url: str  # The option of that name replaces it.
    home: str  # The path at which the session is checked.
    # By name, the alternatives in the order in which they are tried: CSS, `text=REGEX`,
    # `url=REGEX`, or for a control `role=button[name="Export"]`.
    selectors: Mapping[str, Sequence[str]]
    # By kind of page or reply, a function that reads one and does no I/O.
    readers: Mapping[str, Callable[["Page"], Any]] = field(default_factory=dict)
    # What tells this account from another, such as its id or its cards' last digits.
    identify: Callable[["Browser"], Iterable[str]] | None = None
    # For a connector of your own that types a stored password. False: it has none to try.
    sign_in: Callable[["Browser"], bool] | None = None
    # Scripts add a list's rows bit by bit, so a page counts as read only once it has settled.
    fills_gradually: bool = False
    pace_seconds: float = 1.0  # The option of that name replaces it.
    read_only_posts: Sequence[str] = ()  # Patterns of the paths where a POST only reads.
    public_parameters: Sequence[str] = ()  # Query parameters whose values a kept page may show.

    def describe(self, name: str) -> str:
        """A selector's name and alternatives, for a message."""
        alternatives = self.selectors.get(name)
        return f"{name} ({' | '.join(alternatives)})" if alternatives else name

    def reads_by_post(self, url: str) -> bool:
        return any(re.search(pattern, urlsplit(url).path) for pattern in self.read_only_posts)
