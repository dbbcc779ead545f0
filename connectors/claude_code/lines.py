"""A transcript's lines, and the records made from them. No I/O."""

from collections import Counter
from hashlib import sha256
from typing import Any

import msgspec

from ..kit import Json
from ..kit.json_lines import LineFormat, as_text, text_or_none
from ..kit.shapes import Unknown
from ..kit.text import decode_utf8
from . import shapes

PREVIEW_CHARACTERS = 500
_QUOTE = ord('"')
_encode = msgspec.json.Encoder().encode


class Block(msgspec.Struct, gc=False):
    type: Any = None
    text: Any = None
    name: Any = None
    id: Any = None
    input: Any = None
    tool_use_id: Any = None
    content: msgspec.Raw = msgspec.Raw(b"null")  # Most of a transcript's bytes.


class Body(msgspec.Struct, gc=False):
    content: str | list[Block | str] | None = None


class Line(msgspec.Struct, gc=False, rename="camel"):
    """Only the keys that are used: the others are skipped, which is most of the speed."""

    type: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None
    user_type: str | None = None
    entrypoint: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    message: Body | None = None
    attachment: Any = None


class Message(msgspec.Struct, gc=False):
    id: str
    session_id: str
    parent_uuid: str | None
    role: str | None
    type: str | None
    content: str | None
    timestamp: str | None
    is_sidechain: bool | None
    user_type: str | None
    agent_id: str | None
    tool_use_id: str | None = None
    tool_input: str | None = None
    tool_output: str | msgspec.Raw | None = None


def _repaired(line: Json) -> Json:
    """Whatever stands where the content should is kept, as text."""
    message = line.get("message")
    content = message.get("content") if isinstance(message, dict) else message
    if content is not None:
        blocks = content if isinstance(content, list) else [content]
        content = [b if isinstance(b, dict) else as_text(b) for b in blocks if b is not None]
    return line | {"message": {"content": content}}


LINES = LineFormat(Line, repair=_repaired, salvage_from='{"parentUuid"', shape=shapes.LINE)
HISTORY = LineFormat(Line, shape=shapes.HISTORY)


class Omitted:
    """What the records lack of their lines."""

    def __init__(self) -> None:
        self.blocks: Counter[str | None] = Counter()  # By type.
        self.unknown: list[Unknown] = []  # In values that `shapes.LINE` does not look into.


def message_record(
    line: Line, uuid: str, session: str, time: str | None, omitted: Omitted
) -> Message:
    record = Message(
        uuid,
        session,
        line.parent_uuid,
        line.type,
        line.type,
        None,
        time,
        line.is_sidechain,
        line.user_type,
        line.agent_id,
    )
    content = line.message.content if line.message else None
    if not isinstance(content, list):
        record.content = content
        return record
    parts: list[str] = []
    inputs: list[str] = []
    outputs: list[str] = []
    for block in content:
        if isinstance(block, str):
            parts.append(block)
            continue
        kind = block.type if isinstance(block.type, str) else None
        if kind in shapes.RESULTS:
            parts.append("[tool_result]")
            record.tool_use_id = record.tool_use_id or text_or_none(block.tool_use_id)
            if len(content) == 1 and memoryview(block.content)[0] == _QUOTE:
                record.tool_output = block.content  # Passed on without being parsed.
            else:
                output = _text(_parsed(block.content), omitted)
                outputs += () if output is None else (output,)
        elif kind in shapes.CALLS:
            parts.append(f"[tool_use: {block.name or 'unknown'}]")
            record.tool_use_id = record.tool_use_id or text_or_none(block.id)
            if block.input is not None:
                inputs.append(as_text(block.input))
        elif isinstance(block.text, str):
            parts.append(block.text)
        else:
            omitted.blocks[kind] += 1
    if parts:
        record.content = "\n".join(parts)
    if inputs:
        record.tool_input = "\n".join(inputs)
    if outputs:
        record.tool_output = "\n".join(outputs)
    return record


def encode_message(record: Message) -> bytes:
    encoded = _encode(record)
    return encoded if record.tool_output is None else _as_utf8(encoded)


def _as_utf8(json: bytes) -> bytes:
    """msgspec checks the syntax of a Raw value, but not its encoding."""
    try:
        json.decode()
    except UnicodeDecodeError:
        return decode_utf8(json).encode()
    return json


def _parsed(raw: msgspec.Raw) -> object:
    json = _as_utf8(bytes(raw))
    try:
        return msgspec.json.decode(json)
    except (ValueError, RecursionError):  # Such as a number beyond any float.
        return json.decode()


def _text(content: object, omitted: Omitted) -> str | None:
    if content is None or isinstance(content, str):
        return content
    parts = []
    for block in content if isinstance(content, list) else [content]:
        match block:
            case {"text": str(text)}:
                parts.append(text)
            case {"type": "image" | "document" as kind}:
                omitted.blocks[kind] += 1
            case _:
                parts.append(as_text(block))
                continue
        omitted.unknown += shapes.RESULT_BLOCK.unknown(block, "message.content.content")
    return "\n".join(parts) if parts else None


def attachment_record(line: Line, session: str, time: str | None, omitted: Omitted) -> Json:
    details = line.attachment if isinstance(line.attachment, dict) else {}
    stated = line.attachment
    if taken := next(filter(details.get, ("content", "prompt")), None):
        rest = dict(details)
        stated = rest.pop(taken)
        omitted.unknown += shapes.ATTACHMENT.unknown(rest, "attachment")
    content = None if stated is None else as_text(stated)
    return {
        "id": line.uuid or _attachment_id(line, session),
        "session_id": session,
        "parent_uuid": line.parent_uuid,
        "event_type": line.type,
        "attachment_type": text_or_none(details.get("type")),
        "hook_name": text_or_none(details.get("hookName")),
        "tool_use_id": text_or_none(details.get("toolUseID")),
        "content_preview": content and content[:PREVIEW_CHARACTERS],
        "content": content,
        "content_bytes": None if content is None else len(content.encode()),
        "timestamp": time,
    }


def _attachment_id(line: Line, session: str) -> str:
    """For a line without a uuid. Its time tells it apart, and a fork's copy has the same one."""
    identity = _encode([line.timestamp or session, line.attachment])
    return f"attachment:{sha256(identity).hexdigest()[:32]}"
