"""What we say back to a connector: answers to its prompts, and the gaps that it left earlier."""

import json
import threading
import time
from collections.abc import Callable
from typing import Any

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.report import Report, Said
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.process.masking import Secrets
from pdpp_pipeline.runs.process.prompts import Prompt, PromptSlot, has_terminal
from pdpp_pipeline.store.ledger.gaps import StoredGap

_PAGE_BYTES = 2**20
# Long enough to see a second INTERACTION that follows the first without waiting.
_SECONDS_BEFORE_A_REPLY = 0.05


def gap_page(gaps: list[StoredGap], run_id: str, max_bytes: int | None = None) -> list[Json]:
    """As many as fit, and at least one, in the shape that connectors expect."""
    page: list[Json] = []
    room = max_bytes or _PAGE_BYTES
    for stored in gaps:
        gap = stored.gap
        entry = {
            "gap_id": stored.id,
            "lease_id": f"{run_id}:{stored.id}",
            "stream": gap.stream,
            "parent_stream": gap.parent_stream,
            "record_key": gap.record_key,
            "reason": gap.reason,
            "status": "pending",
            "detail_locator": gap.detail_locator,
            "list_cursor": gap.list_cursor,
            "reference_only": True,
        }
        entry = {key: value for key, value in entry.items() if value is not None}
        room -= len(json.dumps(entry, default=str))
        if page and room < 0:
            break
        page.append(entry)
    return page


class Dialogue:
    def __init__(
        self,
        connection: Connection,
        run_id: str,
        detail_gaps: list[StoredGap],
        secrets: Secrets,
        observer: Observer,
        tell_owner: Callable[[str], None],
    ) -> None:
        self.prompts = PromptSlot()
        self.answered_at: dict[int, int] = {}
        self.unanswered: str | None = None
        self._connection, self._run_id, self._secrets = connection, run_id, secrets
        self._observer, self._tell_owner = observer, tell_owner
        self._unpaged = {stored.id: stored for stored in detail_gaps}
        self._replies: list[Json] = []
        self._terminal: threading.Thread | None = None
        self._assistance_holds: Callable[[], bool] = lambda: False

    @property
    def waits_for_owner(self) -> bool:
        return self.prompts.prompt is not None or self.prompts.assistance is not None

    def hear(self, said: Said[Any], report: Report) -> None:
        message = said.message
        if not isinstance(message, wire.Progress):
            self.prompts.assistance = None
        if isinstance(message, wire.Interaction) and self.prompts.prompt is None:
            self._open(said)
        elif isinstance(message, wire.GapsPageRequest):
            self._page(message, report)
        elif isinstance(message, wire.Assistance):
            words = [str(w) for w in (message.message, message.owner_action, message.status) if w]
            text = f"{self._connection.name} says: {' - '.join(words)}"
            self._observer.warn(text)
            if message.status is None:
                received = report.received.total()
                self._assistance_holds = lambda: report.received.total() == received
                self.prompts.assistance = str(message.message or message.owner_action or "")
                self._tell_owner(text)

    def replies(self, trace_bytes: int) -> list[Json]:
        """What is ready to be sent."""
        prompt, now = self.prompts.prompt, time.monotonic()
        if not self._assistance_holds():  # Records show that the connector has gone on.
            self.prompts.assistance = None
        if prompt is not None and now >= prompt.deadline:
            self.prompts.respond(prompt, "timeout")
        if prompt and prompt.response and now >= prompt.asked_at + _SECONDS_BEFORE_A_REPLY:
            self._replies.append(prompt.response)
            self.answered_at[prompt.line] = trace_bytes
            self._note_outcome(prompt, prompt.response)
            self.close()
        ready, self._replies = self._replies, []
        return ready

    def close(self) -> None:
        if self.prompts.prompt is not None:
            self.prompts.respond(self.prompts.prompt, "cancelled")
            self.prompts.prompt = None
        if self._terminal is not None:
            self._terminal.join()
            self._terminal = None
            self._observer.pause_display(False)

    def _open(self, said: Said[wire.Interaction]) -> None:
        interaction, name = said.message, self._connection.name
        seconds = self._connection.settings.prompt_timeout
        seconds = min(seconds, interaction.timeout_seconds or seconds)
        prompt = Prompt(said.at.line, interaction, time.monotonic() + seconds)
        self.prompts.prompt = prompt
        wanted = f" ({', '.join(prompt.fields)})" if prompt.fields else ""
        text = (
            f"{name} waits {seconds:.0f} seconds for you{wanted}: {interaction.message}"
            f"\nAnswer with `pdpp answer {name}`."
        )
        self.ask(prompt, text)

    def ask(self, prompt: Prompt, text: str) -> None:
        """Puts an open prompt to the owner."""
        if has_terminal():
            self._observer.pause_display(True)
            self._observer.warn(text)
            self._terminal = self.prompts.ask_on_terminal(prompt)
        else:
            self._observer.warn(text)
            self._tell_owner(text)

    def _note_outcome(self, prompt: Prompt, response: Json) -> None:
        name, kind = self._connection.name, prompt.interaction.kind
        inputs = {entry.name: entry for entry in prompt.inputs}
        for field, value in response.get("data", {}).items():
            entry = inputs.get(field)
            is_choice = isinstance(value, bool) or bool(entry and entry.choices)
            if not is_choice and (kind != "manual_action" or (entry and entry.is_secret)):
                self._secrets.add(str(value))
        if response["status"] == "success":
            self.unanswered = None
            return
        wanted = ", ".join(prompt.required or prompt.fields) or "a manual step"
        advice = f"Sync again, and answer on the terminal or with `pdpp answer {name}`."
        if kind == "credentials":
            advice = f"Store it with `pdpp secret set {name} NAME`, or answer the next prompt."
        self.unanswered = (
            f"It asked for {wanted} and got no answer ({response['status']}). {advice}"
        )
        self._observer.warn(f"{name}: {self.unanswered}")

    def _page(self, request: wire.GapsPageRequest, report: Report) -> None:
        dealt_with = report.attempted | {message.gap_id for _, message in report.recovered}
        again = {(gap.stream, str(gap.record_key)) for _, gap in report.detail_gaps}
        waiting = [
            stored
            for stored in self._unpaged.values()
            if stored.id not in dealt_with
            and (stored.gap.stream, stored.gap.record_key) not in again
            and (not request.streams or stored.gap.stream in request.streams)
        ]
        page = gap_page(waiting, self._run_id, request.max_bytes)
        for entry in page:
            del self._unpaged[entry["gap_id"]]
        reply = {"request_id": request.request_id, "reference_only": True, "detail_gaps": page}
        self._replies.append({"type": "DETAIL_GAPS_PAGE_RESPONSE", **reply})
