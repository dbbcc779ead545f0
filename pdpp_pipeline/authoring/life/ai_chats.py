"""The life's ChatGPT export."""

import json
from pathlib import Path
from typing import Any

from pdpp_pipeline.authoring.life.cast import Calendar, Cast, write_zip
from pdpp_pipeline.authoring.life.topics import topics

_INSTRUCTIONS = {
    "about_user_message": "I write software in Chicago, and bake at weekends.",
    "about_model_message": "Be brief, and use metric units.",
}


def write_export(path: Path, cast: Cast, calendar: Calendar) -> None:
    chats = [_chat(title, turns, calendar) for title, *turns in topics("assistant")]
    user = {"id": "user-Inv3ntedRobin", "email": cast.owner.addresses[0]}
    write_zip(path, {"conversations.json": json.dumps(chats), "user.json": json.dumps(user)})


def _chat(title: str, turns: list[str], calendar: Calendar) -> dict[str, Any]:
    began = calendar.moment().timestamp()
    key, *ids = (calendar.uuid() for _ in range(len(turns) + 2))
    mapping = {}
    for number, (node, text) in enumerate(zip(ids, ["", *turns], strict=True)):
        role = "system" if not number else "user" if number % 2 else "assistant"
        message = {
            "id": node,
            "author": {"role": role},
            "create_time": began + 20 * number,
            "content": {"content_type": "text", "parts": [text]},
            "metadata": {} if number else {"user_context_message_data": _INSTRUCTIONS},
        }
        parent, children = ids[number - 1] if number else None, ids[number + 1 : number + 2]
        mapping[node] = {"id": node, "message": message, "parent": parent, "children": children}
    return {
        "id": key,
        "conversation_id": key,
        "title": title,
        "create_time": began,
        "update_time": began + 20 * len(turns),
        "mapping": mapping,
        "current_node": ids[-1],
    }
