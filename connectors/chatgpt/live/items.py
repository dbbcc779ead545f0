"""From the items of the API's lists to records, with no I/O."""

from typing import NamedTuple

from ...kit import Json, Shape
from ..personal import INSTRUCTIONS_ID
from ..records import Malformed, conversation_id, read_share
from ..values import as_flag, as_list, as_object, as_text, as_time
from . import shapes

_WRAPPERS = ("resource", "gizmo", "info", "config")


class Item(NamedTuple):
    record: Json
    shape: Shape
    value: object  # What is held to the shape.


def listed_chat(item: object) -> Item:
    """What a list says of a chat. It has the keys of a chat, but no nulls."""
    fields = as_object(item)
    stated = {
        "id": _required(conversation_id(item)),
        "title": as_text(fields.get("title")),
        "create_time": as_time(fields.get("create_time")),
        "update_time": as_time(fields.get("update_time")),
        "is_archived": as_flag(fields.get("is_archived")),
        "is_starred": as_flag(fields.get("is_starred")),
        "gizmo_id": as_text(fields.get("gizmo_id")),
        "workspace_id": as_text(fields.get("workspace_id")),
    }
    return Item({k: v for k, v in stated.items() if v is not None}, shapes.LISTED_CHAT, item)


def share(item: object) -> Item:
    return Item(read_share(item), shapes.SHARE, item)


def memory(item: object) -> Item:
    fields = as_object(item)
    record = {"id": _required(fields.get("id")), "content": _required(fields.get("content"))}
    return Item(record | _times(fields), shapes.MEMORY, item)


def instructions(reply: Json) -> Item:
    """The site's newer form has more boxes, and repeats two of them under the old names."""

    def joined(*keys: str) -> str | None:
        texts = ((as_text(reply.get(key)) or "").strip() for key in keys)
        return "\n".join(dict.fromkeys(filter(None, texts))) or None

    record = {
        "id": INSTRUCTIONS_ID,
        "about_user": joined(*shapes.ABOUT_USER),
        "response_style": joined(*shapes.RESPONSE_STYLE),
        "enabled": as_flag(reply.get("enabled")),
        "updated_at": as_time(reply.get("updated_at")),
    }
    return Item(record, shapes.INSTRUCTIONS, reply)


def project(item: object) -> Item:
    fields = _unwrapped(item)
    display = as_object(fields.get("display"))
    record = {
        "id": _required(fields.get("id")),
        "name": as_text(display.get("name")),
        "description": as_text(display.get("description")),
        "instructions": as_text(fields.get("instructions")),
    }
    return Item(record | _times(fields), shapes.PROJECT, fields)


def gpt(item: object) -> Item:
    fields = _unwrapped(item)
    display, author = as_object(fields.get("display")), as_object(fields.get("author"))
    tools = as_list(fields.get("tools"))
    audience = as_text(fields.get("share_recipient"))
    categories = [fields.get("category"), *as_list(display.get("categories"))]
    record = {
        "id": _required(fields.get("id")),
        "short_url": as_text(fields.get("short_url")),
        "display_name": as_text(display.get("name")),
        "display_description": as_text(display.get("description")),
        "display_welcome_message": as_text(display.get("welcome_message")),
        "prompt_starters": as_list(display.get("prompt_starters")),
        "instructions": as_text(fields.get("instructions")),
        "tools": list(filter(None, (as_text(as_object(t).get("type", t)) for t in tools))),
        "author_id": as_text(author.get("user_id") or author.get("id")),
        "author_name": as_text(author.get("display_name") or author.get("name")),
        "is_public": audience != "private" if audience else as_flag(fields.get("is_public")),
        "category": next(filter(None, map(as_text, categories)), None),
        "tags": as_list(fields.get("tags")),
    }
    return Item(record | _times(fields), shapes.GPT, fields)


def _unwrapped(item: object) -> Json:
    """The keys of a GPT and of all its wrappers, as one object."""
    fields = dict(as_object(item))
    while wrapper := next((key for key in _WRAPPERS if isinstance(fields.get(key), dict)), None):
        inner = fields.pop(wrapper)
        fields |= {key: value for key, value in inner.items() if value is not None}
    return fields


def _times(fields: Json) -> Json:
    return {key: as_time(fields.get(key)) for key in ("created_at", "updated_at")}


def _required(value: object) -> str:
    if (text := as_text(value)) is None:
        raise Malformed("lacks an id or a text")
    return text
