"""From a message's bytes to its records, with no I/O. Both routes come through here."""

import re
from typing import NamedTuple

from ..kit import Json
from .bodies import Parts, body_record
from .headers import addresses, decode_words, instant, main_value, message_ids
from .mime import Headers, Part, parse

_SNIPPET_CHARACTERS = 200
_UNQUOTED_LINE = re.compile(r"^[ \t]*+[^>\n].*", re.MULTILINE)


class UnknownPart(NamedTuple):
    path: str
    media_type: str
    text: str | None


class Content(NamedTuple):
    """What the bytes say. Labels, flags and the thread come from beside them."""

    message: Json
    body: Json
    attachments: list[tuple[Json, bytes | None]]  # With its content, if that was asked for.
    left_out: list[str]  # A reason for each such part.
    unrecognised: list[UnknownPart]


def read_content(key: str, received_at: str, raw: bytes, *, with_files: bool = False) -> Content:
    headers, leaves = parse(raw)
    parts = Parts(leaves)
    link = {"message_id": key, "message_received_at": received_at}
    attached = [
        (_attachment(key, part) | link, part.content() if with_files else None)
        for part in parts.attached
    ]
    body = body_record(key, headers, parts) | link
    message = _message(key, headers) | {
        "size_bytes": len(raw),
        "has_attachments": bool(attached),
        "snippet": _snippet(body["body_text"] or ""),
    }
    unknown = [UnknownPart(p.path, p.media_type, p.as_text()) for p in parts.unrecognised]
    return Content(message, body, attached, parts.left_out, unknown)


def _message(key: str, headers: Headers) -> Json:
    def people(name: str) -> list[Json]:
        return [address for value in headers.all(name) for address in addresses(value)]

    def emails(*names: str) -> list[str]:
        return [one["email"] for name in names for one in people(name) if one["email"]]

    sender = next(iter(people("from")), {})
    list_id = headers.first("list-id").rpartition("<")[2].partition(">")[0].strip()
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
        "sender_email": next(iter(emails("sender")), None),
        "original_from_email": next(iter(emails("x-original-from", "x-original-sender")), None),
        "delivered_to": list(dict.fromkeys(emails("delivered-to"))),
        "list_id": list_id or None,
        "is_automated": _is_automated(headers),
    }


def _is_automated(headers: Headers) -> bool:
    """A notification or a newsletter, by its own word. What people post to a list is neither."""
    if main_value(headers.first("auto-submitted")) not in ("", "no"):
        return True
    if headers.first("x-github-reason"):  # These come as a list to which one can post.
        return True
    bulk = main_value(headers.first("precedence")) in ("bulk", "junk", "auto_reply")
    return (bulk or bool(headers.first("list-unsubscribe"))) and "<" not in headers.first(
        "list-post"
    )


def _snippet(text: str) -> str | None:
    snippet = ""
    for line in _UNQUOTED_LINE.finditer(text):
        snippet = " ".join([*snippet.split(), *line[0].split(maxsplit=_SNIPPET_CHARACTERS)])
        if len(snippet) >= _SNIPPET_CHARACTERS:
            break
    return snippet[:_SNIPPET_CHARACTERS] or None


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
