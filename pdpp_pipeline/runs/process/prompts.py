"""A connector's question to the owner. The answer stays in memory: it never touches the disk."""

import hmac
import os
import secrets
import select
import sys
import termios
import threading
import time
from dataclasses import asdict, dataclass, field
from functools import cached_property

from pdpp_pipeline.home.text import printable
from pdpp_pipeline.protocol.messages import Interaction
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.process.prompt_fields import (
    InvalidAnswer,
    PromptField,
    checked_answer,
    fields_of,
)
from pdpp_pipeline.runs.process.server import Handler, HttpError

TOO_LATE = 409, "the connector no longer waits for that answer"


@dataclass
class Prompt:
    line: int
    interaction: Interaction
    deadline: float
    asked_at: float = field(default_factory=time.monotonic)
    response: Json | None = None
    # A connector's request_id recurs from run to run. This does not, and cannot be guessed.
    id: str = field(default_factory=lambda: secrets.token_urlsafe(24))

    @cached_property
    def inputs(self) -> list[PromptField]:
        return fields_of(self.interaction)

    @property
    def fields(self) -> list[str]:
        return [entry.name for entry in self.inputs]

    @property
    def required(self) -> list[str]:
        return [entry.name for entry in self.inputs if entry.is_required]

    def describe(self) -> Json:
        return {
            "request_id": self.interaction.request_id,
            "kind": self.interaction.kind,
            "message": self.interaction.message,
            "fields": self.fields,
            "required": self.required,
            "inputs": [asdict(entry) for entry in self.inputs],
            "prompt_id": self.id,
            "seconds_left": max(round(self.deadline - time.monotonic()), 0),
        }


class PromptSlot:
    """Holds the one open prompt. The first answer wins, from whichever thread."""

    def __init__(self) -> None:
        self.prompt: Prompt | None = None
        self.assistance: str | None = None  # What the owner must do elsewhere, with no answer.
        self._lock = threading.Lock()

    @property
    def routes(self) -> dict[tuple[str, str], Handler]:
        return {
            ("GET", "/v1/prompt"): lambda _: self.question,
            ("GET", "/v1/assistance"): lambda _: self.assistance,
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
        prompt_id = str(answer.get("prompt_id") or prompt.id)
        if not hmac.compare_digest(prompt_id.encode(errors="replace"), prompt.id.encode()):
            raise too_late
        data = answer.get("data")
        try:
            data = None if data is None else checked_answer(prompt.interaction, data)
        except InvalidAnswer as error:
            raise HttpError(400, f"{error}; the connector still waits") from None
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
        while True:
            answers = {}
            for entry in prompt.inputs:
                choices = ["yes", "no"] if entry.type == "boolean" else map(str, entry.choices)
                hint = ", ".join([*filter(None, [" or ".join(choices)]), "not shown"])
                if (text := _read_line(prompt, f"{entry.name} ({hint}): ")) is None:
                    return None
                answers[entry.name] = text
            if not answers and _read_line(prompt, "Press Enter when that is done. ") is None:
                return None
            try:
                return checked_answer(prompt.interaction, answers)
            except InvalidAnswer as error:
                os.write(2, printable(f"Try again: {error}. Ctrl-D declines.").encode() + b"\n")
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)


def _read_line(prompt: Prompt, label: str) -> str | None:
    terminal = sys.stdin.fileno()
    os.write(2, printable(label).encode())
    while prompt.response is None and not select.select([terminal], [], [], 0.1)[0]:
        pass
    line = b"" if prompt.response else os.read(terminal, 65536)
    os.write(2, b"\n")
    return line.decode(errors="replace").rstrip("\r\n") if line else None
