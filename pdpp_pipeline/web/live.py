"""The page of a run in progress, and the form for its prompt."""

from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from pdpp_pipeline.debugging import attach
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.runs.process.control import give_answer, waiting_prompt
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.web.rendering import live_path, render

_FIELD = "field:"
_EVENTS = 50


@dataclass
class LivePages:
    home: Home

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
            snapshot=snapshot,
            events=events,
            refusal=refusal,
            latest=latest,
        )

    async def answer(self, request: Request) -> Response:
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        return await run_in_threadpool(self._pass_on, request.path_params["name"], form)

    def _pass_on(self, name: str, form: dict[str, str]) -> Response:
        """The answer goes to the run, and is neither kept nor shown again."""
        load_connection(self.home, name)
        data = {k.removeprefix(_FIELD): v for k, v in form.items() if k.startswith(_FIELD)}
        try:
            give_answer(
                self.home, name, form.get("request_id", ""), None if "decline" in form else data
            )
        except UsageError as error:
            return render("error", 409, message=f"The answer was not taken. {error}")
        return RedirectResponse(live_path(name), 303)
