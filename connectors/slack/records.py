"""From Slack's objects to records, with no I/O."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from ..kit import Json
from .values import (
    flag,
    id_of,
    iso,
    items,
    number,
    part,
    seconds,
    text,
    texts,
    timestamp,
    without_tokens,
)

_WORDS_OF_BLOCKS = frozenset(("text", "alt_text", "title", "url"))
_WORD = re.compile(r"[^\W_]+")
_CONTENT = ("text", "user", "bot_id", "subtype", "files", "attachments", "blocks", "reply_count")


def _copy(source: Json, read: Callable[[object], object], names: str) -> Json:
    return {name: read(source.get(name)) for name in names.split()}


def workspace_record(team_id: str, team: Json, seen: int) -> Json:
    url = text(team.get("url"))
    return {
        "id": team_id,
        "name": text(team.get("team")),
        "domain": text((urlsplit(url or "").hostname or "").partition(".")[0]),
        "enterprise_id": text(team.get("enterprise_id")),
        "url": url,
        "authenticated_user_id": text(team.get("user_id")),
        "authenticated_username": text(team.get("user")),
        "authenticated_bot_id": text(team.get("bot_id")),
        "fetched_at": iso(seen),
    }


def user_record(user: Json) -> Json:
    profile = part(user.get("profile"))
    return {
        **_copy(user, text, "id team_id name tz tz_label color two_factor_type"),
        "real_name": text(user.get("real_name")) or text(profile.get("real_name")),
        **_copy(profile, text, "real_name_normalized display_name display_name_normalized"),
        **_copy(profile, text, "first_name last_name email phone title status_text status_emoji"),
        "status_expiration": seconds(profile.get("status_expiration")),
        "tz_offset": number(user.get("tz_offset")),
        **_copy(user, flag, "is_bot is_admin is_owner is_primary_owner is_restricted deleted"),
        **_copy(user, flag, "is_ultra_restricted is_stranger is_invited_user is_app_user has_2fa"),
        "image_192_url": text(profile.get("image_192")),
        "enterprise_id": text(part(user.get("enterprise_user")).get("enterprise_id"))
        or text(user.get("enterprise_id")),
        "updated": seconds(user.get("updated")),
    }


def channel_record(channel: Json, kind: str | None) -> Json:
    properties = part(channel.get("properties"))
    canvas = text(part(properties.get("canvas")).get("file_id"))
    created = seconds(channel.get("created"))
    record = {
        **_copy(channel, text, "id name name_normalized creator user context_team_id"),
        "channel_type": kind,
        "is_channel": kind and kind == "public",
        "is_group": kind and kind == "private",
        "is_im": kind == "im",
        "is_mpim": kind == "mpim",
        "is_private": kind and kind != "public",
        **_copy(channel, flag, "is_shared is_ext_shared is_org_shared is_archived is_general"),
        **_copy(channel, flag, "is_member is_read_only"),
        "created": created,
        "created_at": iso(created),
        **_copy(channel, texts, "shared_team_ids previous_names"),
        "has_canvas": bool(canvas) if properties else None,
        "canvas_file_id": canvas,
    }
    for name in ("posting_restricted", "threads_restricted"):
        limits = part(properties.get(f"{name}_to"))
        record[name] = any(limits.values()) if properties else None
    for name in ("topic", "purpose"):
        stated = part(channel.get(name))
        record[name] = text(stated.get("value"))
        record[f"{name}_creator"] = text(stated.get("creator"))
        record[f"{name}_last_set"] = seconds(stated.get("last_set"))
    return record


def files_of(message: Json) -> list[object]:
    """Old subtypes have a single `file`."""
    files, single = items(message.get("files")), message.get("file")
    return [*files, single] if id_of(single) not in (None, *map(id_of, files)) else files


def forwarded_files(message: Json) -> Iterator[object]:
    """A message that is forwarded is an attachment, and brings its own files."""
    for card in map(part, items(message.get("attachments"))):
        yield from files_of(card)
        yield from forwarded_files(card)


def is_stub(message: object) -> bool:
    """What slackdump writes as the parent of a thread that Slack no longer finds."""
    get = part(message).get
    return bool(get("ts")) and get("ts") == get("thread_ts") and not any(map(get, _CONTENT))


def message_record(channel_id: str, ts: str, message: Json) -> Json:
    get = message.get
    whole, _, fraction = ts.partition(".")
    edited, files = part(get("edited")), files_of(message)
    thread_ts = timestamp(get("thread_ts"))
    reply_count = number(get("reply_count")) or None
    pointers = [part(reply) for reply in items(get("replies"))]
    attachments = len(items(get("attachments")))
    pinned_to = texts(get("pinned_to")) or None
    # The entries of an edit log wrap the message, before and after.
    before = part(get("previous") or get("original") or get("previous_message"))
    words = get("text", part(get("message")).get("text"))
    return {
        "id": f"{channel_id}:{ts}",
        "channel_id": channel_id,
        "user_id": text(get("user")) or text(part(get("comment")).get("user")),
        "bot_id": text(get("bot_id")),
        "username": text(get("username")),
        "team_id": text(get("team")),
        "client_msg_id": text(get("client_msg_id")),
        "ts": ts,
        "sent_at": iso(int(whole), f".{fraction[:6]:0<6}"),
        "thread_ts": thread_ts,
        "parent_user_id": text(get("parent_user_id")),
        "is_thread_parent": bool(reply_count),
        "is_reply": thread_ts not in (None, ts),
        "reply_count": reply_count,
        "reply_user_ids": texts(get("reply_users")) or None,
        "latest_reply": timestamp(get("latest_reply"))
        or max(filter(None, (timestamp(reply.get("ts")) for reply in pointers)), default=None),
        "subtype": text(get("subtype")),
        "is_tombstone": get("subtype") == "tombstone",
        "text": "" if words is None else without_tokens(str(words)),
        "blocks_text": _blocks_text(get("blocks"), with_rich_text=_rich_text_adds(message, words)),
        "previous_text": text(before.get("text")),
        "original_ts": timestamp(get("original_ts") or get("deleted_ts") or before.get("ts")),
        "edited_ts": timestamp(edited.get("ts")),
        "edited_by": text(edited.get("user")) or text(get("editor_id")),
        "has_files": bool(files),
        "file_count": len(files),
        "file_ids": [found for found in map(id_of, files) if found] or None,
        "has_attachments": bool(attachments),
        "attachment_count": attachments,
        "has_blocks": bool(get("blocks")),
        "reaction_count": sum(map(_reaction_count, items(get("reactions")))),
        "is_pinned": bool(pinned_to),
        "pinned_to": pinned_to,
        "metadata_event_type": text(part(get("metadata")).get("event_type")),
    }


def _reaction_count(reaction: object) -> int:
    return number(part(reaction).get("count")) or len(items(part(reaction).get("users")))


def _rich_text_adds(message: Json, words: object) -> bool:
    """A person's `rich_text` repeats the text. An app's text may be a mere notification."""
    if not words or not message.get("bot_id"):
        return not words
    rich = [b for b in items(message.get("blocks")) if part(b).get("type") == "rich_text"]
    return not set(_WORD.findall(" ".join(_words(rich)))) <= set(_WORD.findall(str(words)))


def _blocks_text(blocks: object, *, with_rich_text: bool = True) -> str | None:
    """The words of layout blocks."""
    shown = [b for b in items(blocks) if with_rich_text or part(b).get("type") != "rich_text"]
    return text("\n".join(_words(shown))) if shown else None


def _words(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name in _WORDS_OF_BLOCKS and inner and isinstance(inner, str):
                yield inner
            else:
                yield from _words(inner)


def reaction_records(record: Json, message: Json) -> list[Json]:
    return [
        {
            "id": f"{record['id']}:{emoji}:{user}",
            "message_id": record["id"],
            "channel_id": record["channel_id"],
            "user_id": user,
            "emoji": emoji,
        }
        for reaction in map(part, items(message.get("reactions")))
        if (emoji := text(reaction.get("name")))
        for user in texts(reaction.get("users")) or ()
    ]


def attachment_records(record: Json, message: Json) -> list[Json]:
    return [
        {
            "id": f"{record['id']}:att:{index}",
            "message_id": record["id"],
            "channel_id": record["channel_id"],
            "index": index,
            **_copy(card, text, "fallback service_name service_icon title title_link text color"),
            **_copy(card, text, "from_url image_url thumb_url author_name author_link"),
            **_copy(card, text, "pretext footer"),
            "fields_text": text(
                "\n".join(
                    f"{field.get('title') or ''}: {field.get('value') or ''}"
                    for field in map(part, items(card.get("fields")))
                )
            ),
            "blocks_text": _blocks_text(card.get("blocks")),
            "file_ids": [found for found in map(id_of, files_of(card)) if found] or None,
        }
        for index, card in enumerate(map(part, items(message.get("attachments"))))
    ]


def _shared_file_fields(file: Json) -> Json:
    created = seconds(file.get("created"))
    return {
        **_copy(file, text, "id name title mimetype filetype pretty_type permalink url_private"),
        "created": created,
        "created_at": iso(created),
    }


def file_record(file: Json) -> Json:
    return {
        **_shared_file_fields(file),
        **_copy(file, text, "external_type mode"),
        **_copy(file, flag, "is_public is_external is_starred"),
        "uploader_id": text(file.get("user")),
        **{name: number(file.get(name)) or None for name in ("size", "original_w", "original_h")},
    }


def canvas_record(file: Json) -> Json:
    updated = seconds(file.get("updated"))
    return {
        **_shared_file_fields(file),
        "file_id": file["id"],
        "author_id": text(file.get("user")),
        "quip_thread_id": text(file.get("quip_thread_id")),
        "content_bytes": number(file.get("size")),
        "updated": updated,
        "updated_at": iso(updated),
    }
