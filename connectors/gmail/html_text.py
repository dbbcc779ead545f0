"""The text of an HTML body, in one pass however broken the markup."""

import html
import re
from functools import lru_cache

_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)
      | <(script|style)\b.*?(?:</\1\s*>|\Z)
      | <title\b[^<]*</title\s*>
      | <(?:/?([a-z][a-z0-9]*+)|[!?])(?:=\s*+"[^"<]*"|=\s*+'[^'<]*'|[^<>])*+>""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_BLOCK = re.compile(r"p|div|br|hr|li|tr|h[1-6]|table|ul|ol|d[dlt]|pre|blockquote|section|article")
_SPACES = re.compile("  +")
# Python refuses to read a number of thousands of digits. No character has one of over eight.
_ENDLESS_REFERENCE = re.compile(r"&#\d{20,};?")


def html_text(markup: str) -> str:
    """Without tags, scripts and styles, and with a line for each block."""
    pieces = _MARKUP.split(_single_spaced(markup.replace("\n", " ")))
    pieces[2::3] = map(_separator, pieces[2::3])  # Each text is followed by the two groups.
    del pieces[1::3]
    text = _single_spaced(html.unescape(_ENDLESS_REFERENCE.sub("\ufffd", "".join(pieces))))
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))


def _single_spaced(text: str) -> str:
    """One pattern for all of it would stop at every word, and take far longer."""
    return _SPACES.sub(" ", text.replace("\t", " ").replace("\r", " ").replace("\f", " "))


@lru_cache(maxsize=1024)
def _separator(tag: str | None) -> str:
    tag = (tag or "").lower()
    return "\n" if _BLOCK.fullmatch(tag) else " " if tag in ("td", "th") else ""
