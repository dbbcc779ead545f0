"""A connector's question to the owner. The answer stays in memory: it never touches the disk."""

import os
import select
import sys
import termios
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from pdpp_pipeline.home.settings.declared import properties
from pdpp_pipeline.home.text import printable
from pdpp_pipeline.protocol.messages import Interaction
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.process.server import Handler, HttpError

TOO_LATE = 409, "the connector no longer waits for that answer"
_DEFAULT_FIELDS = {"otp": ["code"], "credentials": ["username", "password"]}


@dataclass
class Prompt:
    line: int
    interaction: Interaction
    deadline: float
    asked_at: float = field(default_factory=time.monotonic)
    response: Json | None = None

    @property
    def fields(self) -> list[str]:
        named = list(properties(self.interaction.schema))
        return named or _DEFAULT_FIELDS.get(self.interaction.kind, [])

    @property
    def required(self) -> list[str]:
        required = (self.interaction.schema or {}).get("required")
        return [str(name) for name in required] if isinstance(required, list) else []

    def describe(self) -> Json:
        return {
            "request_id": self.interaction.request_id,
            "kind": self.interaction.kind,
            "message": self.interaction.message,
            "fields": self.fields,
            "required": self.required,
            "seconds_left": max(round(self.deadline - time.monotonic()), 0),
        }


class PromptSlot:
    """Holds the one open prompt. The first answer wins, from whichever thread."""

    def __init__(self) -> None:
        self.prompt: Prompt | None = None
        self._lock = threading.Lock()

    @property
    def routes(self) -> dict[tuple[str, str], Handler]:
        return {
            ("GET", "/v1/prompt"): lambda _: self.question,
            ("POST", "/v1/answer"): lambda request: self.take(request.json()),
        }

    def respond(self, prompt: Prompt, status: str, data: Json | None = None) -> bool:
        with self._lock:
            if prompt.response is not None:
                return False
            request_id = prompt.interaction.request_id
            response = {"type": "INTERACTION_RESPONSE", "request_id": request_id, "status": status}
            prompt.response = response if data is None else {**response, "data": data}
            return True

    def ask_on_terminal(self, prompt: Prompt) -> threading.Thread:
        def ask() -> None:
            answers = _read_answers(prompt)
            self.respond(prompt, "cancelled" if answers is None else "success", answers)

        thread = threading.Thread(target=ask, daemon=True)
        thread.start()
        return thread

    @property
    def question(self) -> Json | None:
        prompt = self.prompt
        return prompt.describe() if prompt and prompt.response is None else None

    def take(self, answer: Json) -> Json:
        prompt, too_late = self.prompt, HttpError(*TOO_LATE)
        if prompt is None or answer.get("request_id") != prompt.interaction.request_id:
            raise too_late
        data: dict[str, Any] | None = answer.get("data")
        if data is not None and (missing := [n for n in prompt.required if n not in data]):
            raise HttpError(
                400, f"the answer lacks {', '.join(missing)}; the connector still waits"
            )
        if not self.respond(prompt, "cancelled" if data is None else "success", data):
            raise too_late
        return {}


def has_terminal() -> bool:
    try:
        return sys.stdin.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return sys.stdin.isatty()  # A terminal, though not our controlling one.
    except (ValueError, AttributeError):
        return False


def _read_answers(prompt: Prompt) -> Json | None:
    """Like getpass, but it gives up as soon as the prompt is answered elsewhere or expires."""
    terminal = sys.stdin.fileno()
    before, quiet = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    quiet[3] &= ~termios.ECHO
    termios.tcsetattr(terminal, termios.TCSANOW, quiet)
    try:
        answers = {}
        for name in prompt.fields or [""]:
            label = (
                f"{printable(name)} (not shown): " if name else "Press Enter when that is done. "
            )
            os.write(2, label.encode())
            while prompt.response is None and not select.select([terminal], [], [], 0.1)[0]:
                pass
            line = b"" if prompt.response else os.read(terminal, 65536)
            os.write(2, b"\n")
            if not line:
                return None
            answers[name] = line.decode(errors="replace").rstrip("\r\n")
        return {name: value for name, value in answers.items() if name}
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)
