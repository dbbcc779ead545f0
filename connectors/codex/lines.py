"""A rollout's lines, in the current form and the legacy one. No I/O."""

from typing import Any

import msgspec

from ..kit import Json
from ..kit.json_lines import LineFormat, as_text, text_or_none
from ..kit.shapes import Unknown
from ..kit.tool_home import utc_time
from . import shapes


class Item(msgspec.Struct, gc=False):
    """Only the keys that are used: the others are skipped, which is most of the speed."""

    type: Any = None
    role: Any = None
    content: Any = None
    name: Any = None
    call_id: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    id: Any = None
    timestamp: Any = None


class Line(Item, gc=False):
    """An envelope around `payload` or, in the legacy form, an item itself."""

    ordinal: int | None = None
    record_type: Any = None
    payload: Item | None = None


LINES = LineFormat(Line, shape=shapes.LINE)


class Prompt(msgspec.Struct):
    session_id: str | None = None


HISTORY = LineFormat(Prompt, shape=shapes.HISTORY)


class Name(msgspec.Struct):
    """A line of `session_index.jsonl`."""

    id: str | None = None
    thread_name: str | None = None
    updated_at: str | None = None


NAMES = LineFormat(Name, shape=shapes.NAME)


def meta_of(line: Json) -> Json | None:
    """The session's header, if this line is one."""
    match line:
        case {"type": "session_meta", "payload": {"id": str(session)} as meta} if session:
            return {"timestamp": line.get("timestamp"), **meta}
        case {"id": str(session), "timestamp": str()} if session and "type" not in line:
            return line
    return None


def session_facts(meta: Json) -> Json:
    git = meta["git"] if isinstance(meta.get("git"), dict) else {}
    facts = {
        "cwd": meta.get("cwd"),
        "originator": meta.get("originator"),
        "cli_version": meta.get("cli_version"),
        "model_provider": meta.get("model_provider"),
        "git_commit": git.get("commit_hash"),
        "git_branch": git.get("branch"),
        "repository_url": git.get("repository_url"),
        "started_at": utc_time(text_or_none(meta.get("timestamp"))),
    }
    return {name: text_or_none(value) for name, value in facts.items()}


def message_text(content: object) -> str | None:
    if content is None or isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content]
    stated = (part.get("text") if isinstance(part, dict) else part for part in parts)
    texts = [text for text in stated if isinstance(text, str)]
    return "\n".join(texts) if texts else None


def call_of(item: Item) -> tuple[str | None, str | None]:
    """Its name and its arguments."""
    name, arguments = item.name, item.arguments
    if item.type == "custom_tool_call":
        arguments = item.input
    elif item.type == "local_shell_call":
        name, arguments = "local_shell", item.action
    return text_or_none(name), None if arguments is None else as_text(arguments)


def output_text(output: object, unknown: list[Unknown]) -> str:
    """Text as it is, a list as its items' text, and any other value as JSON.

    What the items hold besides is added to `unknown`.
    """
    if not isinstance(output, list):
        return "" if output is None else as_text(output)
    parts = []
    for item in output:
        match item:
            case {"text": str(text)}:
                parts.append(text)
            case {"type": "input_image"}:
                parts.append("[image]")
            case _:
                parts.append(as_text(item))
                continue
        unknown += shapes.OUTPUT_PART.unknown(item, "payload.output")
    return "\n".join(parts)
