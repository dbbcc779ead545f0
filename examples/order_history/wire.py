"""The Collection Profile, as far as this connector needs it."""

import json
import os
import sys
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]


class Failure(Exception):
    """The message reaches logs, so it quotes nothing from a page."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(message)
        retryable = hint == "retry_by_runtime"
        self.error = {
            "code": code,
            "message": message,
            "retryable": retryable,
            "recovery_hint": hint,
        }


class Run:
    def __init__(self) -> None:
        self.start: Json = json.loads(sys.stdin.readline())
        self._records = self._questions = 0

    def send(self, kind: str, /, **fields: Any) -> None:
        print(json.dumps({"type": kind, **fields}), flush=True)

    def record(self, stream: str, data: Json) -> None:
        self._records += 1
        now = datetime.now(UTC).isoformat()
        self.send("RECORD", stream=stream, key=data["id"], data=data, emitted_at=now)

    def ask(self, kind: str, message: str, fields: Json | None = None) -> Json:
        self._questions += 1
        request = {"request_id": f"question-{self._questions}", "kind": kind, "message": message}
        schema = {"type": "object", "properties": fields, "required": list(fields or ())}
        self.send("INTERACTION", **request, **({"schema": schema} if fields else {}))
        reply = json.loads(sys.stdin.readline() or "{}")
        if reply.get("status") != "success":
            hint = "refresh_credentials" if kind == "credentials" else "manual_action_required"
            raise Failure("login_unanswered", "The login needed you.", hint)
        return dict(reply.get("data") or {})

    def credentials(self, fields: Json) -> Json:
        found = {name: os.environ[name] for name in fields if os.environ.get(name)}
        missing = {name: schema for name, schema in fields.items() if name not in found}
        return found | (self.ask("credentials", "Sign in to the shop.", missing) if missing else {})

    def finish(self, failure: Failure | None) -> int:
        outcome = (
            {"status": "failed", "error": failure.error} if failure else {"status": "succeeded"}
        )
        self.send("DONE", records_emitted=self._records, **outcome)
        return 1 if failure else 0
