"""A rendered page or a reply, as text that can be read without a browser."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from .errors import OBSTACLES, Missing
from .site import Site

if TYPE_CHECKING:
    from bs4 import Tag

HIDDEN = "data-pdpp-hidden"  # Marks an element that the browser did not show.
_NOT_TEXT = {"script", "style", "noscript", "template"}
_INLINE = {"a", "b", "bdi", "em", "i", "mark", "small", "strong", "sub", "sup", "u"}


def text_of(element: "Tag | None", *, hidden: bool = True) -> str:
    """Its words, with single spaces. Without `hidden`, only those that were shown."""
    return " ".join("".join(_strings(element, hidden)).split()) if element else ""


def _strings(element: "Tag", hidden: bool) -> Iterator[str]:
    from bs4.element import NavigableString, Tag

    waiting: list[object] = [element]
    while waiting:
        node = waiting.pop()
        if type(node) in (str, NavigableString):
            yield str(node)
        elif (
            isinstance(node, Tag)
            and node.name not in _NOT_TEXT
            and (hidden or not node.has_attr(HIDDEN))
        ):
            space = "" if node.name in _INLINE else " "
            waiting += [space, *reversed(node.contents), space]


class Download(NamedTuple):
    name: str  # As the site suggests it. It may be empty.
    content: bytes


@dataclass
class Page:
    site: Site
    url: str
    body: str
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)  # Of a reply, in lower case.

    @cached_property
    def root(self) -> "Tag":
        from bs4 import BeautifulSoup

        return BeautifulSoup(self.body, "html.parser")

    @cached_property
    def text(self) -> str:
        """The words that were shown."""
        return text_of(self.root, hidden=False)

    @cached_property
    def json(self) -> Any:
        return json.loads(self.body)

    def select(self, name: str, within: "Tag | None" = None) -> list["Tag"]:
        """What the first CSS alternative that finds anything finds, shown or not."""
        for selector in self.site.selectors[name]:
            if _form(selector) == "css" and (found := (within or self.root).select(selector)):
                return list(found)
        return []

    def first(self, name: str, within: "Tag | None" = None) -> "Tag | None":
        return next(iter(self.select(name, within)), None)

    def require(self, name: str, within: "Tag | None" = None) -> "Tag":
        if (found := self.first(name, within)) is None:
            raise Missing(name)
        return found

    def words(self, name: str, within: "Tag | None" = None) -> str | None:
        """The text of the first match."""
        return text_of(self.first(name, within)) or None

    def shows(self, name: str, *, by_text: bool = True) -> bool:
        """Whether any alternative matches the address, or something that was shown."""
        for selector in self.site.selectors.get(name, ()):
            form, pattern = _form(selector), selector.partition("=")[2]
            if form == "css":
                found = any(map(_is_shown, self.root.select(selector)))
            elif form == "text":
                found = by_text and bool(re.search(pattern, self.text, re.IGNORECASE))
            else:
                found = form == "url" and bool(re.search(pattern, self.url))
            if found:
                return True
        return False

    def obstacle(self, *, by_text: bool = True) -> str | None:
        """The reserved selector that matches, such as `sign_in`, `code` or `challenge`."""
        return next((name for name in OBSTACLES if self.shows(name, by_text=by_text)), None)


def _form(selector: str) -> str:
    prefix = selector.partition("=")[0]
    return prefix if prefix in ("text", "url", "role") else "css"


def _is_shown(element: "Tag") -> bool:
    return not any(tag.has_attr(HIDDEN) for tag in (element, *element.parents))
