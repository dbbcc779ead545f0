"""Custom instructions and memories. The export has no file of them, but its chats quote them."""

import hashlib
import re

from ..kit import Json, Rows, parse_instant

INSTRUCTIONS_ID = "user_custom_instructions"
LISTED_MEMORIES = "listed"  # The family of those that the site lists.
_ENTRY = re.compile(r"^\d+\. +(?:\[(\d{4}-\d\d-\d\d)\]\.? *)?", re.MULTILINE)
_FENCED = re.compile(r"The user provided the .*?```(.*)```", re.DOTALL)


def stated_instructions(message: Json) -> Json | None:
    """The owner's two texts. The metadata has them bare, and the content inside a preamble."""
    match message:
        case {"metadata": {"user_context_message_data": dict(bare)}} if any(bare.values()):
            texts = [bare.get("about_user_message"), bare.get("about_model_message")]
        case {"content": {"content_type": "user_editable_context"} as content}:
            texts = [content.get("user_profile"), content.get("user_instructions")]
        case _:
            return None
    about, style = (_unwrapped(text) if isinstance(text, str) else None for text in texts)
    return {"about_user": about, "response_style": style} if about or style else None


def _unwrapped(text: str) -> str | None:
    fenced = _FENCED.match(text)
    return (fenced[1] if fenced else text).strip() or None


def stated_memories(message: Json, record: Json) -> list[tuple[str, str | None]]:
    """Each memory that a message saves or lists, and when it was saved, if that is stated."""
    if record["role"] == "assistant" and message.get("recipient") == "bio":
        text = (record["content"] or "").strip()
        return [(text, record["create_time"])] if text and not text.startswith("Forget") else []
    match message:
        case {"content": {"model_set_context": str(listed)}}:
            before, *parts = _ENTRY.split(listed)
            entries = zip(parts[1::2], parts[::2], strict=True) if parts else [(before, None)]
            return [(text.strip(), _day_as_time(day)) for text, day in entries if text.strip()]
    return []


def _day_as_time(day: str | None) -> str | None:
    return f"{day}T00:00:00.000Z" if parse_instant(day) else None


class Memories:
    """Merges the mentions of each memory, in any order."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._saved: dict[str, set[str | None]] = {}

    def add(self, content: str, saved_at: str | None) -> None:
        self._saved.setdefault(content, set()).add(saved_at)

    def put_rows(self) -> None:
        for content, times in self._saved.items():
            key = {"id": f"memory:{hashlib.sha256(content.encode()).hexdigest()[:24]}"}
            if known := self._rows.get("memories", key):
                times |= {known.data["created_at"], known.data["updated_at"]}
            stated = [time for time in times if time]
            dates = {
                "created_at": min(stated, default=None),
                "updated_at": max(stated, default=None),
            }
            self._rows.put("memories", {**key, "content": content, **dates})
        # A memory that the site lists, or once listed, has its row there, under the site's id.
        listed = {
            row.data["content"].strip() for row in self._rows.family("memories", LISTED_MEMORIES)
        }
        for row in self._rows.family("memories", "") if listed else ():
            if row.data["content"] in listed:
                self._rows.delete("memories", row.data)
            elif row.deleted:
                self._rows.put("memories", row.data)
