"""A text as it is embedded: without quoted replies and signature, and cut into passages.

A change here changes the vectors, and so needs a new VECTORS_VERSION.
"""

import math
import re
import textwrap

import quotequail

MOST_CHARACTERS = 200_000  # Of a text. Its words are searched to the end.
_PASSAGE_BYTES = 700  # About 160 tokens in any script.
_QUOTE_REACH = 200  # Lines. On a log, the time that quotequail takes grows with their square.
_QUOTED_LINE = re.compile(r"^>.*\n?", re.MULTILINE)
_SIGNATURE = re.compile(
    r"^(-- ?(\n.{0,200}){0,12}|(Sent from my|Get Outlook for) .{1,40})\s*\Z", re.MULTILINE
)
_SIGNATURE_REACH = 2500
_LINK_TAIL = re.compile(r"(https?://[^\s/]+/)\S{40,}")
_REPLY_SUBJECT = re.compile(r"(re|aw|sv|antw) ?:", re.IGNORECASE)
_FORWARD_SUBJECT = re.compile(r"(fwd?|wg|tr|rv) ?:", re.IGNORECASE)
_OUTLOOKS_RULE = re.compile(r"^(-+ ?Original Message ?-+|_{32})$", re.IGNORECASE | re.MULTILINE)


def passages_of(text: str) -> list[str]:
    """At least one. They are of about equal length."""
    text = text[:MOST_CHARACTERS].replace("\r\n", "\n")
    own = _without_signature(_without_quotes(text)).strip() or text
    flat = " ".join(_LINK_TAIL.sub(r"\1", own).split())
    count = math.ceil(len(flat.encode()) / _PASSAGE_BYTES)
    if count <= 1:
        return [flat]
    # A tenth more, since each passage ends early, at a space.
    return textwrap.wrap(flat, math.ceil(1.1 * len(flat) / count), break_on_hyphens=False)


def _without_quotes(text: str) -> str:
    """A forwarded message stays, since the archive may not have it otherwise."""
    lines = text.split("\n")
    head, rest = "\n".join(lines[:_QUOTE_REACH]), lines[_QUOTE_REACH:]
    parts = quotequail.unwrap(head) if len(lines) > 1 else None
    if parts and _is_reply(head, parts):
        above = _without_signature(parts.get("text_top", ""))
        # Where the quotation's lines are not marked, it runs to the end.
        text = "\n".join([above, parts.get("text_bottom", ""), *(rest if "\n>" in head else ())])
    elif parts and parts["type"] == "forward":
        return text
    return _QUOTED_LINE.sub("", text)


def _is_reply(text: str, parts: dict[str, str]) -> bool:
    """Outlook quotes a reply as it does a forward, and quotequail takes both for forwards."""
    subject = parts.get("subject", "")
    if parts["type"] != "forward" or _FORWARD_SUBJECT.match(subject):
        return parts["type"] == "reply" and "from" in parts
    return "from" in parts and bool(_OUTLOOKS_RULE.search(text) or _REPLY_SUBJECT.match(subject))


def _without_signature(text: str) -> str:
    text = text.rstrip()
    found = _SIGNATURE.search(text, max(len(text) - _SIGNATURE_REACH, 0))
    return text[: found.start()] if found else text
