"""The pages' addresses, behind their guard."""

from pathlib import Path

import duckdb
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pdpp_pipeline.errors import PdppError, UsageError, explain
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.web_address import ROOT
from pdpp_pipeline.web import owner
from pdpp_pipeline.web.guard import GUEST_ROOT, Guard
from pdpp_pipeline.web.live import LivePages
from pdpp_pipeline.web.pages import Pages
from pdpp_pipeline.web.rendering import render

_STATIC = Path(__file__).parent / "static"
_EXPLAINED = (PdppError, OSError, HTTPException, duckdb.Error)


def make_app(home: Home, port: int, token: str) -> Starlette:
    pages, live = Pages(home), LivePages(home)
    stylesheet = Route("/style.css", lambda _: FileResponse(_STATIC / "style.css"))
    routes = [
        *owner.ROUTES,
        Route("/health", pages.overview),
        Route("/connections/{name}", pages.connection),
        Route("/connections/{name}/streams/{stream}", pages.stream),
        Route("/connections/{name}/streams/{stream}/why-null", pages.why_null),
        Route("/connections/{name}/live", live.page),
        Route("/connections/{name}/answer", live.answer, methods=["POST"]),
        Route("/runs/{run_id}", pages.run),
        Route("/runs/{run_id}/trace", pages.trace),
        Mount("/static", StaticFiles(directory=_STATIC)),
        stylesheet,
    ]
    # All that a browser with no token can reach, and only as far as the guard lets it.
    guest_routes = [
        Route("/connections/{name}", pages.summary),
        Route("/connections/{name}/streams/{stream}", pages.summary),
        Route("/connections/{name}/answer", live.answer_as_guest, methods=["POST"]),
        Route("/runs/{run_id}", pages.summary),
        stylesheet,
    ]
    app = Starlette(
        routes=[Mount(ROOT, routes=routes), Mount(GUEST_ROOT + ROOT, routes=guest_routes)],
        middleware=[Middleware(Guard, home=home, port=port, token=token)],
        exception_handlers=dict.fromkeys(_EXPLAINED, _error_page),
    )
    app.state.home = home
    return app


def _error_page(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return render("error", error.status_code, message=f"{error.detail}.")
    if isinstance(error, duckdb.Error):
        cause = f"A table cannot be read ({type(error).__name__})."
        return render("error", 500, message=f"{cause} Try again, and then run `pdpp audit`.")
    return render("error", 404 if isinstance(error, UsageError) else 500, message=explain(error))
