"""The pages' addresses, behind their guard."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pdpp_pipeline.errors import PdppError, UsageError, explain
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.web_address import ROOT
from pdpp_pipeline.web.guard import Guard
from pdpp_pipeline.web.live import LivePages
from pdpp_pipeline.web.pages import Health, Pages
from pdpp_pipeline.web.rendering import render


def make_app(home: Home, port: int, token: str, health: Health) -> Starlette:
    pages, live = Pages(home, health), LivePages(home)
    routes = [
        Route("/", pages.overview),
        Route("/connections/{name}", pages.connection),
        Route("/connections/{name}/streams/{stream}", pages.stream),
        Route("/connections/{name}/streams/{stream}/why-null", pages.why_null),
        Route("/connections/{name}/live", live.page),
        Route("/connections/{name}/answer", live.answer, methods=["POST"]),
        Route("/runs/{run_id}", pages.run),
        Route("/runs/{run_id}/trace", pages.trace),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
    return Starlette(
        routes=[Mount(ROOT, routes=routes)],
        middleware=[Middleware(Guard, port=port, token=token)],
        exception_handlers=dict.fromkeys((PdppError, OSError, HTTPException), _error_page),
    )


def _error_page(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return render("error", error.status_code, message=f"{error.detail}.")
    return render("error", 404 if isinstance(error, UsageError) else 500, message=explain(error))
