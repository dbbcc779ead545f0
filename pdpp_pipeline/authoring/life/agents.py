"""The life's Claude Code and Codex folders: some sessions, and what steers them."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from pdpp_pipeline.authoring.life.cast import Calendar
from pdpp_pipeline.authoring.life.topics import topics

_PROJECT = "/home/robin/tinderbox"
_INSTRUCTIONS = "Run the tests before each commit. Keep commit subjects short.\n"
_SKILL = (
    "---\nname: changelog\ndescription: Write release notes\n---\nGroup changes by who gains.\n"
)
_STEERING = {
    "claude_code/CLAUDE.md": _INSTRUCTIONS,
    "claude_code/settings.json": '{"cleanupPeriodDays": 365}',
    "claude_code/skills/changelog/SKILL.md": _SKILL,
    "codex/AGENTS.md": _INSTRUCTIONS,
    "codex/config.toml": 'approval_policy = "on-request"\n',
    "codex/prompts/review.md": "Read the diff, and list what could break.\n",
}
_Turn = tuple[str, str, str]  # When, the role, and the text.
_Lines = Iterator[dict[str, Any]]


def write_homes(folder: Path, calendar: Calendar) -> None:
    files = dict(_STEERING)
    for number, (_, *texts) in enumerate(topics("coding")):
        session, began = calendar.uuid(), calendar.moment()
        turns = [
            (_stamp(began + timedelta(minutes=n)), "assistant" if n % 2 else "user", text)
            for n, text in enumerate(texts)
        ]
        if number % 2:
            path = f"codex/sessions/{began:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{session}.jsonl"
            lines = _codex_lines(session, turns)
        else:
            path = f"claude_code/projects/{_PROJECT.replace('/', '-')}/{session}.jsonl"
            lines = _claude_lines(session, turns, calendar)
        files[path] = "".join(f"{json.dumps(line)}\n" for line in lines)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")


def _claude_lines(session: str, turns: list[_Turn], calendar: Calendar) -> _Lines:
    parent = None
    for at, role, text in turns:
        line = {"type": role, "uuid": calendar.uuid(), "parentUuid": parent, "timestamp": at}
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        yield line | {"sessionId": session, "cwd": _PROJECT, "message": message}
        parent = line["uuid"]


def _codex_lines(session: str, turns: list[_Turn]) -> _Lines:
    about = {"id": session, "timestamp": turns[0][0], "cwd": _PROJECT}
    yield {"timestamp": turns[0][0], "type": "session_meta", "payload": about}
    for at, role, text in turns:
        part = {"type": "input_text" if role == "user" else "output_text", "text": text}
        message = {"type": "message", "role": role, "content": [part]}
        yield {"timestamp": at, "type": "response_item", "payload": message}


def _stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.000Z}"
