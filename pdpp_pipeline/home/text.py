"""Keeping other people's text as text, wherever it is shown."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN = re.compile(r"([\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)|(?<=www)\.)")


def printable(text: str) -> str:
    """For a terminal: nothing in it can move the cursor or change colours."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def markdown_text(text: object) -> str:
    return _MARKDOWN.sub(r"\\\1", " ".join(printable(str(text)).split()))


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
