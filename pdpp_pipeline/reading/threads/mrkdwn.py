"""The markup of workplace chats as Markdown, with names in place of ids."""

import re
from collections.abc import Mapping

from rich.emoji import Emoji

_PIECE = re.compile(r"```(?P<block>.+?)```|(?P<code>`[^`\n]+`)|(?P<link><[^<>\s][^<>\n]*>)", re.S)
_LINK = re.compile(r"<([^<>\s|][^<>\n|]*)(?:\|([^<>\n]*))?>")
_MARKED = re.compile(r"(?<![\w*~])([*~])(?=[^\s*~])([^\n]*?[^\s*~])\1(?![\w*~])")
_SKIN_TONE = re.compile(r"::skin-tone-\d(?=:)")


def mentions_in(text: str) -> set[str]:
    """Each with its sign: @U123 or #C123."""
    return {target for target, _ in _LINK.findall(text) if target[0] in "@#"}


def to_markdown(text: str, names: Mapping[str, str]) -> str:
    """`names` is by mention. One that it lacks keeps its id."""
    pieces, end = [], 0
    for piece in _PIECE.finditer(text):
        pieces.append(with_emoji(_MARKED.sub(r"\1\1\2\1\1", text[end : piece.start()])))
        inner = _links(piece["block"] or piece[0], names, bare=not piece["link"])
        end = piece.end()
        pieces.append("\n```\n" + inner.strip("\n") + "\n```\n" if piece["block"] else inner)
    pieces.append(with_emoji(_MARKED.sub(r"\1\1\2\1\1", text[end:])))
    converted = _unescaped("".join(pieces))
    # In Markdown a quote would take in the line after it.
    return re.sub(r"(?m)^(>.*\n)(?=[^>\n])", r"\1\n", converted).strip("\n")


def to_line(text: str, names: Mapping[str, str]) -> str:
    """For a snippet: names and labels, and no markup of links."""
    return _unescaped(with_emoji(_links(text, names, bare=True)))


def with_emoji(text: str) -> str:
    return Emoji.replace(_SKIN_TONE.sub("", text).replace(":+1:", ":thumbsup:"))


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _links(text: str, names: Mapping[str, str], bare: bool) -> str:
    return _LINK.sub(lambda link: _link(link[1], link[2], names, bare), text)


def _link(target: str, label: str | None, names: Mapping[str, str], bare: bool) -> str:
    if target[0] in "@#":
        return target[0] + (names.get(target) or label or target[1:])
    if target[0] == "!":  # A group, everyone, or a date.
        return label or f"@{target[1:]}"
    if bare:
        return label or target
    address = target.replace("(", "%28").replace(")", "%29")
    return f"[{label}]({address})" if label and label != target else f"<{target}>"
