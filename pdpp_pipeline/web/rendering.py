"""Templates. Everything that one prints is escaped."""

import json
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from pdpp_pipeline.checks.health import percent
from pdpp_pipeline.home.text import counted, printable
from pdpp_pipeline.home.web_address import ROOT, dagster_url
from pdpp_pipeline.joins.currencies import money
from pdpp_pipeline.web import links, periods

COLOURS = 10  # style.css has the classes c0 to c9.


def _prose(text: str) -> Markup:
    """Our messages put commands between backticks."""
    parts = printable(text).split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else escape(part)
        for index, part in enumerate(parts)
    )


def _plain(value: Any) -> Any:
    return printable(value.replace("\r\n", "\n")) if type(value) is str else value


def _initials(name: str) -> str:
    words = [word for word in name.partition("@")[0].split() if word[0].isalnum()]
    return "".join(word[0] for word in (words[:1] + words[1:][-1:])).upper() or "?"


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_plain,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    function.__name__: function for function in (*links.FOR_TEMPLATES, counted, dagster_url, money)
}
_templates.globals["root"] = ROOT
_templates.filters |= {
    "colour": lambda name: f"c{zlib.crc32(name.encode(errors='replace')) % COLOURS}",
    "day": lambda moment, short=True: periods.title_of(str(moment)[: periods.DAY], short),
    "initials": _initials,
    "json": partial(json.dumps, ensure_ascii=False),
    "number": "{:,}".format,
    "percent": percent,
    "period": periods.title_of,
    "prose": _prose,
    "sentence": lambda text: f"{text[:1].upper()}{text[1:]}.",
    "when": lambda moment: f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "",
}


def render(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(f"{template}.html").render(context), status)
