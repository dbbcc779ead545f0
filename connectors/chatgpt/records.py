"""From the export's objects to records. Every key of theirs is optional."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ..kit import Json
from . import shapes
from .content import report_of, text_of
from .personal import stated_instructions, stated_memories
from .values import as_flag, as_list, as_object, as_text, as_time


class Malformed(Exception):
    """An item that gives no record. Its text names the fault, and quotes nothing."""


class Part(NamedTuple):
    """Something in a conversation that no record holds."""

    path: str
    value: Any
    message: str | None = None  # The id of the message that it belongs to.
    is_lost_message: bool = False


class Mention(NamedTuple):
    """A file, as a message that carries it describes it."""

    file_id: str
    message_id: str
    create_time: str | None
    size_bytes: int | None
    filename: str | None = None
    content_type: str | None = None


class Extras(msgspec.Struct, omit_defaults=True):
    """What a conversation holds besides its own records."""

    instructions: Json | None = None
    memories: list[tuple[str, str | None]] = []
    files: list[Mention] = []
    unknown: list[Part] = []


class Conversation(NamedTuple):
    record: Json
    messages: list[Json]
    nodes_without_message: int
    faults: list[tuple[str, str]]  # A reason and its explanation, for each gap.
    extras: Extras


class _Tree(NamedTuple):
    conversation: str
    parents: dict[str, str | None]
    children: dict[str | None, list[str]]
    branch: set[str]  # The nodes that ChatGPT shows.


def conversation_id(item: object) -> str | None:
    fields = as_object(item)
    return as_text(fields.get("id")) or as_text(fields.get("conversation_id"))


def read_conversation(item: object, text: str = "") -> Conversation:
    """`text` is the item as JSON, if that is at hand: it is quicker to check."""
    if not isinstance(item, dict):
        raise Malformed("is not an object")
    key = conversation_id(item)
    if key is None:
        raise Malformed("has no id")
    mapping = item.get("mapping")
    if mapping is not None and not isinstance(mapping, dict):
        raise Malformed("has a `mapping` that is not an object")
    nodes: Json = mapping or {}
    parents = {node_id: as_text(as_object(node).get("parent")) for node_id, node in nodes.items()}
    children: dict[str | None, list[str]] = {}
    for node_id, parent in parents.items():
        children.setdefault(parent, []).append(node_id)
    current_node = as_text(item.get("current_node"))
    tree = _Tree(key, parents, children, _branch(parents, current_node))

    default_model, extras = as_text(item.get("default_model_slug")), Extras()
    messages, empty, lost = [], 0, 0
    for node_id, node in nodes.items():
        if type(node) is dict and node.get("message") is None:
            empty += 1
        elif message := _message(tree, node_id, node, default_model, extras):
            messages.append(message)
        else:
            lost += 1
    record = {
        "id": key,
        "title": as_text(item.get("title")),
        "create_time": as_time(item.get("create_time")),
        "update_time": as_time(item.get("update_time")),
        "is_archived": as_flag(item.get("is_archived")),
        "is_starred": as_flag(item.get("is_starred")),
        "workspace_id": as_text(item.get("workspace_id")),
        "current_node": current_node,
        "message_count_on_current_branch": (
            sum([message["on_current_branch"] for message in messages]) if current_node else None
        ),
        "gizmo_id": as_text(item.get("gizmo_id")),
    }

    faults = []
    if lost:
        faults.append(("malformed_message", f"has {lost} message(s) without an author's role"))
    if dangling := {current_node, *children} - {None} - nodes.keys():
        faults.append(("missing_node", f"refers to {len(dangling)} node(s) that it does not hold"))
    if lost or not shapes.is_known_conversation(text):
        extras.unknown = _unknown_parts(item, {message["id"] for message in messages})
    return Conversation(record, messages, empty, faults, extras)


def _unknown_parts(item: Json, messages: set[str]) -> list[Part]:
    unknown = [Part(*part) for part in shapes.CONVERSATION.unknown(item)]
    for node_id, node in (item.get("mapping") or {}).items():
        owner = node_id if node_id in messages else None
        if owner is None and not (isinstance(node, dict) and node.get("message") is None):
            unknown.append(Part("malformed_message", node, is_lost_message=True))
        else:
            unknown += [Part(*part, owner) for part in shapes.NODE.unknown(node, "mapping.*")]
    return unknown


def read_share(item: object) -> Json:
    share = as_object(item)
    key = as_text(share.get("id"))
    if key is None:
        raise Malformed("has no id")
    return {
        "id": key,
        "conversation_id": as_text(share.get("conversation_id")),
        "share_url": f"https://chatgpt.com/share/{key}",
        "title": as_text(share.get("title")),
        "created_at": as_time(share.get("create_time")),
        "anonymous": as_flag(share.get("is_anonymous")),
        "is_public": as_flag(share.get("is_public")),
        "highlighted_text": as_text(share.get("highlighted_text")),
    }


def _branch(parents: dict[str, str | None], tip: str | None) -> set[str]:
    branch: set[str] = set()
    while tip is not None and tip in parents and tip not in branch:
        branch.add(tip)
        tip = parents[tip]
    return branch


def _message(
    tree: _Tree, node_id: str, node: Any, default_model: str | None, extras: Extras
) -> Json | None:
    """None for a node without a role. It runs for every message, so common cases come first."""
    try:
        message = node["message"]
        role = as_text(message["author"]["role"])
    except (KeyError, TypeError):
        return None
    if role is None:
        return None
    metadata, content = as_object(message.get("metadata")), message.get("content")
    kind, text = as_text(as_object(content).get("content_type")), text_of(content)
    if "chatgpt_sdk" in metadata and (report := report_of(metadata)) and report != text:
        text = f"{text}\n{report}" if text else report
    elif text is None and (stated := stated_instructions(message)):
        text = "\n".join(filter(None, stated.values()))  # Early exports have them nowhere else.
    model, recipient = as_text(metadata.get("model_slug")), None
    if role == "assistant":
        model, recipient = model or default_model, as_text(message.get("recipient"))
    finish_reason = as_text(as_object(metadata.get("finish_details")).get("type"))
    stated_children = list(filter(as_text, as_list(node.get("children"))))
    record: Json = {
        "id": node_id,
        "conversation_id": tree.conversation,
        "parent_id": tree.parents[node_id],
        "children_ids": stated_children or tree.children.get(node_id, []),
        "role": role,
        "content": text,
        "content_type": kind,
        "model_slug": model,
        "create_time": as_time(message.get("create_time")),
        "finish_reason": "tool_calls" if message.get("end_turn") is False else finish_reason,
        "citations": as_list(metadata.get("citations")),
        "tool_calls": [] if recipient in (None, "all") else [{"recipient": recipient}],
        "attachment_ids": [],
        "on_current_branch": node_id in tree.branch,
    }
    if "attachments" in metadata or (text and "[asset:" in text):
        extras.files += _mentions(record, metadata, as_object(content))
    if record["tool_calls"] or kind == "model_editable_context":
        extras.memories += stated_memories(message, record)
    elif role != "assistant" and (kind != "text" or "user_context_message_data" in metadata):
        extras.instructions = stated_instructions(message) or extras.instructions
    return record


def _mentions(record: Json, metadata: Json, content: Json) -> Iterator[Mention]:
    """Fills the record's `attachment_ids` too."""
    carrier = record["id"], record["create_time"]
    for upload in map(as_object, as_list(metadata.get("attachments"))):
        if file_id := as_text(upload.get("id")):
            record["attachment_ids"].append(file_id)
            name, kind = upload.get("name"), upload.get("mime_type") or upload.get("mimeType")
            yield Mention(
                file_id, *carrier, _size(upload.get("size")), as_text(name), as_text(kind)
            )
    for part in map(as_object, as_list(content.get("parts"))):
        if file_id := (as_text(part.get("asset_pointer")) or "").rpartition("://")[2]:
            yield Mention(file_id, *carrier, _size(part.get("size_bytes")))


def _size(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 63 else None
