"""From the export's objects to records. Every key of theirs is optional."""

from typing import Any, NamedTuple

import msgspec

from ..kit import Json, iso_from_epoch, parse_instant
from . import shapes
from .content import report_of, text_of
from .personal import stated_instructions, stated_memories


class Malformed(Exception):
    """An item that gives no record. Its text names the fault, and quotes nothing."""


class Part(NamedTuple):
    """Something in a conversation that no record holds."""

    path: str
    value: Any
    message: str | None = None  # The id of the message that it belongs to.
    is_lost_message: bool = False


class Extras(msgspec.Struct, omit_defaults=True):
    """What a conversation holds besides its own records."""

    instructions: Json | None = None
    memories: list[tuple[str, str | None]] = []
    unknown: list[Part] = []


class Conversation(NamedTuple):
    record: Json
    messages: list[Json]
    nodes_without_message: int
    faults: list[tuple[str, str]]  # A reason and its explanation, for each gap.
    extras: Extras


def conversation_id(item: object) -> str | None:
    fields = _object(item)
    return _text(fields.get("id")) or _text(fields.get("conversation_id"))


def read_conversation(item: object) -> Conversation:
    if not isinstance(item, dict):
        raise Malformed("is not an object")
    key = conversation_id(item)
    if key is None:
        raise Malformed("has no id")
    mapping = item.get("mapping")
    if not isinstance(mapping, dict | None):
        raise Malformed("has a `mapping` that is not an object")
    nodes = {node_id: _object(node) for node_id, node in (mapping or {}).items()}
    current_node = _text(item.get("current_node"))
    branch = _branch(nodes, current_node)
    children: dict[str | None, list[str]] = {}
    for node_id, node in nodes.items():
        children.setdefault(_text(node.get("parent")), []).append(node_id)

    default_model = _text(item.get("default_model_slug"))
    messages = [
        _message(key, node_id, node, children.get(node_id, []), node_id in branch, default_model)
        for node_id, node in nodes.items()
        if _role(node)
    ]
    on_branch = sum(message["on_current_branch"] for message in messages)
    record = {
        "id": key,
        "title": _text(item.get("title")),
        "create_time": _time(item.get("create_time")),
        "update_time": _time(item.get("update_time")),
        "is_archived": _flag(item.get("is_archived")),
        "is_starred": _flag(item.get("is_starred")),
        "workspace_id": _text(item.get("workspace_id")),
        "current_node": current_node,
        "message_count_on_current_branch": on_branch if current_node else None,
        "gizmo_id": _text(item.get("gizmo_id")),
    }

    empty = sum(
        isinstance(node, dict) and node.get("message") is None for node in (mapping or {}).values()
    )
    faults = []
    if unread := len(nodes) - len(messages) - empty:
        faults.append(("malformed_message", f"has {unread} message(s) without an author's role"))
    if dangling := {current_node, *children} - {None} - nodes.keys():
        faults.append(("missing_node", f"refers to {len(dangling)} node(s) that it does not hold"))
    return Conversation(record, messages, empty, faults, _extras(item, messages))


def _extras(item: Json, messages: list[Json]) -> Extras:
    extras = Extras(unknown=[Part(*part) for part in shapes.CONVERSATION.unknown(item)])
    records = {record["id"]: record for record in messages}
    for node_id, node in (item.get("mapping") or {}).items():
        record = records.get(node_id)
        if record is None and not (isinstance(node, dict) and node.get("message") is None):
            extras.unknown.append(Part("malformed_message", node, is_lost_message=True))
            continue
        for path, value in shapes.NODE.unknown(node, "mapping.*"):
            extras.unknown.append(Part(path, value, node_id if record else None))
        if record and (record["tool_calls"] or record["content_type"] == "model_editable_context"):
            extras.memories += stated_memories(node["message"], record)
        elif record and record["role"] != "assistant":
            extras.instructions = stated_instructions(node["message"]) or extras.instructions
    return extras


def read_share(item: object) -> Json:
    share = _object(item)
    key = _text(share.get("id"))
    if key is None:
        raise Malformed("has no id")
    return {
        "id": key,
        "conversation_id": _text(share.get("conversation_id")),
        "share_url": f"https://chatgpt.com/share/{key}",
        "title": _text(share.get("title")),
        "created_at": _time(share.get("create_time")),
        "anonymous": _flag(share.get("is_anonymous")),
        "is_public": _flag(share.get("is_public")),
        "highlighted_text": _text(share.get("highlighted_text")),
    }


def _branch(nodes: dict[str, Json], tip: str | None) -> set[str]:
    branch: set[str] = set()
    while tip is not None and tip in nodes and tip not in branch:
        branch.add(tip)
        tip = _text(nodes[tip].get("parent"))
    return branch


def _role(node: Json) -> str | None:
    return _text(_object(_object(node.get("message")).get("author")).get("role"))


def _message(
    conversation: str,
    node_id: str,
    node: Json,
    derived_children: list[str],
    on_current_branch: bool,
    default_model: str | None,
) -> Json:
    message, role = node["message"], _role(node)
    metadata = _object(message.get("metadata"))
    stated_children = [child for child in _list(node.get("children")) if _text(child)]
    recipient = _text(message.get("recipient"))
    calls_tool = role == "assistant" and recipient not in (None, "all")
    attachments = (_text(_object(a).get("id")) for a in _list(metadata.get("attachments")))
    finish_reason = _text(_object(metadata.get("finish_details")).get("type"))
    content = text_of(message.get("content"))
    if "chatgpt_sdk" in metadata and (report := report_of(metadata)) and report != content:
        content = f"{content}\n{report}" if content else report
    elif content is None and (stated := stated_instructions(message)):
        content = "\n".join(filter(None, stated.values()))  # Early exports have them nowhere else.
    return {
        "id": node_id,
        "conversation_id": conversation,
        "parent_id": _text(node.get("parent")),
        "children_ids": stated_children or derived_children,
        "role": role,
        "content": content,
        "content_type": _text(_object(message.get("content")).get("content_type")),
        "model_slug": _text(metadata.get("model_slug"))
        or (default_model if role == "assistant" else None),
        "create_time": _time(message.get("create_time")),
        "finish_reason": "tool_calls" if message.get("end_turn") is False else finish_reason,
        "citations": _list(metadata.get("citations")),
        "tool_calls": [{"recipient": recipient}] if calls_tool else [],
        "attachment_ids": [attachment for attachment in attachments if attachment],
        "on_current_branch": on_current_branch,
    }


def _time(value: object) -> str | None:
    """Epoch seconds, as exported; or what other tools make of them: text, ISO or milliseconds."""
    if isinstance(value, str):
        moment = parse_instant(value) if "-" in value else None
        try:
            value = moment.timestamp() if moment else float(value)
        except ValueError:
            return None
    if isinstance(value, int | float) and 1e11 < value < 1e14:  # As seconds: after the year 5000.
        value /= 1000
    return iso_from_epoch(value)


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return value or None
    return str(value) if type(value) in (int, float) else None


def _flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None
