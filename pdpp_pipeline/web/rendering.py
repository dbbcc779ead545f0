"""Templates, and the links between pages. Everything that a template prints is escaped."""

import json
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from pdpp_pipeline.checks.health import percent
from pdpp_pipeline.home.text import counted, printable
from pdpp_pipeline.home.web_address import ROOT, page_path, run_path


def trace_path(run_id: str, offset: int, field: str | None = None) -> str:
    query = {"at": offset} if field is None else {"at": offset, "field": field}
    return f"{run_path(run_id)}/trace?{urlencode(query)}"


def diagnosis_path(run_id: str, check: str, stream: str) -> str:
    return f"{run_path(run_id)}?{urlencode({'check': check, 'stream': stream})}"


def null_path(connection: str, stream: str, field: str) -> str:
    return f"{page_path(connection, stream)}/why-null?{urlencode({'field': field})}"


def live_path(connection: str) -> str:
    return f"{page_path(connection)}/live"


def _prose(text: str) -> Markup:
    """Our messages put commands between backticks."""
    parts = printable(text).split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else escape(part)
        for index, part in enumerate(parts)
    )


def _plain(value: Any) -> Any:
    return printable(value) if type(value) is str else value


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_plain,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    link.__name__: link
    for link in (page_path, run_path, trace_path, diagnosis_path, null_path, live_path, counted)
}
_templates.globals["root"] = ROOT
_templates.filters |= {
    "json": partial(json.dumps, ensure_ascii=False),
    "number": "{:,}".format,
    "percent": percent,
    "prose": _prose,
    "when": lambda moment: f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "",
}


def render(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(f"{template}.html").render(context), status)
