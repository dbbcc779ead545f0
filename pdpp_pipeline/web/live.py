"""The page of a run in progress, and the form for its prompt."""

import hmac
import json
import secrets
import threading
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from pdpp_pipeline.debugging import attach
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.runs.process.control import (
    Refused,
    give_answer,
    waiting_assistance,
    waiting_prompt,
)
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.web.links import live_path
from pdpp_pipeline.web.rendering import render

_FIELD = "field:"
_EVENTS = 50


class LivePages:
    def __init__(self, home: Home) -> None:
        self.home = home
        # By connection: a keyed digest of the last form that was taken, to know it if it recurs.
        self._taken: dict[str, bytes] = {}
        self._key, self._lock = secrets.token_bytes(32), threading.Lock()

    def page(self, request: Request) -> Response:
        name = load_connection(self.home, request.path_params["name"]).name
        snapshot, events, refusal, latest = None, [], None, None
        try:
            with attach.open_session(self.home, name) as session:
                snapshot = session.snapshot()
                events = session.poll(max(snapshot.latest_seq - _EVENTS, 0), _EVENTS).events
        except attach.AttachOff as error:
            refusal = str(error)
        except attach.NotRunning:
            with open_ledger(self.home, name) as ledger:
                latest = next((run.result for run in latest_runs(ledger, 1)), None)
        return render(
            "live",
            name=name,
            prompt=waiting_prompt(self.home, name),
            assistance=waiting_assistance(self.home, name),
            snapshot=snapshot,
            events=events,
            refusal=refusal,
            latest=latest,
        )

    async def answer(self, request: Request) -> Response:
        name, form = request.path_params["name"], await form_of(request)
        try:
            await run_in_threadpool(self._pass_on, name, form)
        except UsageError as error:
            return _not_taken(request, 409, str(error))
        return _taken(request, name)

    async def answer_as_guest(self, request: Request) -> Response:
        """A restart revokes the token. The prompt's id, which only the owner saw, stands in."""
        name, form = request.path_params["name"], await form_of(request)
        try:
            if form.get("prompt_id"):
                await run_in_threadpool(self._pass_on, name, form)
                return _taken(request, name)
        except UsageError as error:
            if isinstance(error, Refused) and error.status == 400:  # So the id was right.
                return _not_taken(request, 409, str(error))
        return _not_taken(request, 401, "No connector waits for that answer.")

    def _pass_on(self, name: str, form: dict[str, str]) -> None:
        """The answer goes to the run, and is neither kept nor shown again."""
        load_connection(self.home, name)
        data = {k.removeprefix(_FIELD): v for k, v in form.items() if k.startswith(_FIELD)}
        request_id, prompt_id = form.get("request_id", ""), form.get("prompt_id")
        digest = hmac.digest(self._key, json.dumps(form).encode(), "sha256")
        with self._lock:
            try:
                answer = None if "decline" in form else data
                give_answer(self.home, name, request_id, answer, prompt_id)
            except UsageError:
                if self._taken.get(name) != digest:  # Otherwise it is a double click.
                    raise
            self._taken[name] = digest


async def form_of(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


def _taken(request: Request, name: str) -> Response:
    if _is_from_script(request):
        return JSONResponse({"taken": True, "message": "The connector has your answer."})
    return RedirectResponse(live_path(name), 303)


def _not_taken(request: Request, status: int, reason: str) -> Response:
    message = f"The answer was not taken. {reason}"
    if _is_from_script(request):
        return JSONResponse({"taken": False, "message": message}, status)
    return render("error", status, message=message)


def _is_from_script(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"
