"""From a message's bytes to its records, with no I/O. Both routes come through here."""

import re
from typing import NamedTuple

from ..kit import Json
from .headers import addresses, decode_words, instant, message_ids
from .html_text import html_text
from .mime import Headers, Part, Unreadable, parse

_SNIPPET_CHARACTERS = 200
_MAX_BODY_BYTES = 60 << 20  # Escaped as JSON, a body must still fit the runtime's line.
_UNQUOTED_LINE = re.compile(r"^[ \t]*+[^>\n].*", re.MULTILINE)


class Content(NamedTuple):
    """What the bytes say. Labels, flags and the thread come from beside them."""

    message: Json
    body: Json
    attachments: list[tuple[Json, Part]]
    unused_parts: int


def read_content(key: str, received_at: str, raw: bytes) -> Content:
    headers, parts = parse(raw)
    link = {"message_id": key, "message_received_at": received_at}
    attached, others = [], []
    for part in parts:
        if _is_attachment(part):
            attached.append((_attachment(key, part) | link, part))
        else:
            others.append(part)
    plain, markup = (
        next((part for part in others if part.media_type == wanted), None)
        for wanted in ("text/plain", "text/html")
    )
    body = _body(key, headers, plain, markup) | link
    message = _message(key, headers) | {
        "size_bytes": len(raw),
        "has_attachments": bool(attached),
        "snippet": _snippet(body["body_text"] or ""),
    }
    unused = sum(part is not plain and part is not markup for part in others)
    return Content(message, body, attached, unused)


def _message(key: str, headers: Headers) -> Json:
    def people(name: str) -> list[Json]:
        return [address for value in headers.all(name) for address in addresses(value)]

    sender = next(iter(people("from")), {})
    return {
        "id": key,
        "subject": decode_words(headers.first("subject")) or None,
        "from_name": sender.get("name"),
        "from_email": sender.get("email"),
        "to": people("to"),
        "cc": people("cc"),
        "bcc": people("bcc"),
        "reply_to": people("reply-to"),
        "date": instant(headers.first("date")),
        "message_id": headers.first("message-id") or None,
        "in_reply_to": headers.first("in-reply-to") or None,
        "references": message_ids(headers.first("references")),
    }


def _body(key: str, headers: Headers, plain: Part | None, markup: Part | None) -> Json:
    text = plain.text() if plain else None
    html = markup.text() if markup else None
    source, used = "empty", plain or markup
    if text and not text.isspace():
        source = "text_plain"
    elif html and not html.isspace():
        text, used = html_text(html) or None, markup
        source = "html_stripped" if text else "text_html"
    text_bytes, html_bytes = (None if one is None else len(one.encode()) for one in (text, html))
    if (text_bytes or 0) + (html_bytes or 0) > _MAX_BODY_BYTES:
        raise Unreadable(f"has over {_MAX_BODY_BYTES:,} bytes of text, the limit")
    languages = (used and used.headers.first("content-language")) or headers.first(
        "content-language"
    )
    return {
        "id": key,
        "body_text": text,
        "body_html": html,
        "body_text_bytes": text_bytes,
        "body_html_bytes": html_bytes,
        "body_source": source,
        "content_languages": languages.replace(",", " ").split() or None,
        "charset": used.charset if used else None,
    }


def _snippet(text: str) -> str | None:
    snippet = ""
    for line in _UNQUOTED_LINE.finditer(text):
        snippet = " ".join([*snippet.split(), *line[0].split(maxsplit=_SNIPPET_CHARACTERS)])
        if len(snippet) >= _SNIPPET_CHARACTERS:
            break
    return snippet[:_SNIPPET_CHARACTERS] or None


def _is_attachment(part: Part) -> bool:
    disposition = part.disposition
    embedded = disposition == "inline" and not part.media_type.startswith("text/")
    return bool(
        disposition == "attachment"
        or part.filename
        or (embedded and part.headers.first("content-id"))
    )


def _attachment(key: str, part: Part) -> Json:
    return {
        "id": f"{key}:{part.path}",
        "filename": part.filename,
        "content_type": part.media_type,
        "size_bytes": len(part.body),
        "content_id": part.headers.first("content-id") or None,
        "is_inline": part.disposition == "inline",
        "encoding": part.encoding,
        "part_index": part.path,
        "blob_ref": None,
        "content_sha256": None,
        "hydration_status": "deferred",
        "hydration_error": None,
    }


def thread_record(key: str, messages: list[Json]) -> Json:
    messages = sorted(messages, key=lambda message: (message["received_at"], message["id"]))
    emails = {message["from_email"] for message in messages}
    emails |= {one["email"] for message in messages for one in message["to"] + message["cc"]}

    def count(flag: str, value: bool) -> int | None:
        known = [message[flag] for message in messages if message[flag] is not None]
        return known.count(value) if known else None

    return {
        "id": key,
        "subject": messages[0]["subject"],
        "participant_emails": sorted(emails - {None}),
        "message_count": len(messages),
        "first_message_date": messages[0]["received_at"],
        "last_message_date": messages[-1]["received_at"],
        "labels": sorted({label for message in messages for label in message["labels"]}),
        "unread_count": count("is_seen", False),
        "flagged_count": count("is_flagged", True),
        "has_attachments": any(message["has_attachments"] for message in messages),
    }
