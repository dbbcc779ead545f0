"""The text of a message, for each type of content."""

import json
from contextlib import suppress

from ..kit import Json

# The types that keep their text in plain fields, in reading order.
TEXT_FIELDS = {
    "code": ("text",),
    "execution_output": ("text",),
    "model_editable_context": ("model_set_context", "repository", "repo_summary"),
    "reasoning_recap": ("content",),
    "sonic_webpage": ("title", "url", "text"),
    "system_error": ("name", "text"),
    "tether_browsing_display": ("summary", "result"),
    "tether_quote": ("title", "url", "text"),
    "user_editable_context": ("user_profile", "user_instructions"),
}
_LIST_FIELD = {"text": "parts", "multimodal_text": "parts", "thoughts": "thoughts"}
KNOWN_TYPES = frozenset((*TEXT_FIELDS, *_LIST_FIELD))


def text_of(content: object) -> str | None:
    if not isinstance(content, dict):
        return _as_text(content) or None
    kind, parts = str(content.get("content_type")), content.get("parts")
    if kind == "text" and type(parts) is list and len(parts) == 1 and type(parts[0]) is str:
        return parts[0].strip() or None  # Nearly every message.
    fields = (_LIST_FIELD[kind],) if kind in _LIST_FIELD else TEXT_FIELDS.get(kind, ())
    if not any(field in content for field in fields):
        # An unknown type, or a known one whose text has moved: keep all rather than lose it.
        empty = fields and content.keys() == {"content_type"}
        return None if empty or not content else _as_text(content)
    if kind == "thoughts":
        return _joined([p for thought in _items(content, kind) for p in _thought_texts(thought)])
    if kind in _LIST_FIELD:
        return "\n".join(map(_part_text, _items(content, "parts"))).strip() or None
    text = _joined([_as_text(content.get(field)) for field in fields])
    if text and kind == "code" and content.get("language"):
        return f"```{content['language']}\n{text}\n```"
    return text


def report_of(metadata: Json) -> str | None:
    """A Deep Research report, which lies in the state of an app's widget.

    That state is JSON inside a string. It is decoded in place, so that its shape can be checked.
    """
    app = metadata.get("chatgpt_sdk")
    if not isinstance(app, dict):
        return None
    reports = []
    for holder, key in (
        (app, "widget_state"),
        (app.get("tool_response_metadata"), "venus_widget_state"),
    ):
        if not isinstance(holder, dict):
            continue
        if isinstance(holder.get(key), str):
            with suppress(ValueError, RecursionError):
                holder[key] = json.loads(holder[key])
        match holder.get(key):
            case {"report_message": {"content": content}}:
                reports.append(text_of(content) or "")
    return _joined(list(dict.fromkeys(reports)))


def _items(content: Json, field: str) -> list[object]:
    value = content[field]
    return value if isinstance(value, list) else [value]


def _part_text(part: object) -> str:
    if isinstance(part, dict):
        if isinstance(part.get("text"), str):
            return str(part["text"])
        if part.get("asset_pointer"):
            return f"[asset:{part['asset_pointer']}]"
        if part.get("content_type"):
            return f"[{part['content_type']}]"
    return _as_text(part)


def _thought_texts(thought: object) -> list[str]:
    if isinstance(thought, dict) and ("summary" in thought or "content" in thought):
        return [_as_text(thought.get("summary")), _as_text(thought.get("content"))]
    return [_as_text(thought)]


def _joined(texts: list[str]) -> str | None:
    return "\n".join(text for text in texts if text.strip()) or None


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )
