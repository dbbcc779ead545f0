"""The text of an HTML body, in one pass however broken the markup."""

import html
import re

_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)
      | <(script|style)\b.*?(?:</\1\s*>|\Z)
      | <title\b[^<]*</title\s*>
      | <(?:/?([a-z][a-z0-9]*+)|[!?])(?:=\s*+"[^"<]*"|=\s*+'[^'<]*'|[^<>])*+>""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_BLOCK = re.compile(r"p|div|br|hr|li|tr|h[1-6]|table|ul|ol|d[dlt]|pre|blockquote|section|article")
_SPACE = re.compile(r"[ \t\r\n\f]+")
# Python refuses to read a number of thousands of digits. No character has one of over eight.
_ENDLESS_REFERENCE = re.compile(r"&#\d{20,};?")


def html_text(markup: str) -> str:
    """Without tags, scripts and styles, and with a line for each block."""
    text = _MARKUP.sub(_separator, _SPACE.sub(" ", markup))
    text = html.unescape(_ENDLESS_REFERENCE.sub("\ufffd", text))
    lines = (_SPACE.sub(" ", line).strip() for line in text.split("\n"))
    return "\n".join(line for line in lines if line)


def _separator(markup: re.Match[str]) -> str:
    tag = (markup[2] or "").lower()
    return "\n" if _BLOCK.fullmatch(tag) else " " if tag in ("td", "th") else ""
