"""The addresses of the pages. All that a page shows is decided by its address."""

from urllib.parse import quote, urlencode

from starlette.requests import Request

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.home.web_address import ROOT, page_path, run_path

_MOST_DIGITS = 9


def link(path: str, **query: object) -> str:
    """`path` is below the root. A value that is None, False or empty is left out."""
    given = {k: 1 if v is True else v for k, v in query.items() if v not in (None, False, "", [])}
    return f"{ROOT}/{path}" + (f"?{urlencode(given, doseq=True)}" if given else "")


def changed(request: Request, **changes: object) -> str:
    """The same page, with another state."""
    query = request.query_params
    state = {name: list(filter(None, query.getlist(name))) for name in query if name != "outcome"}
    path = quote(request.scope["path"].removeprefix(f"{ROOT}/"))
    return link("", **state | changes).replace(f"{ROOT}/", f"{ROOT}/{path}", 1)


def page_number(request: Request) -> int | None:
    text = request.query_params.get("page", "")
    if text and not (text.isdecimal() and len(text) <= _MOST_DIGITS and int(text)):
        raise UsageError("A page is a number from 1 on.")
    return int(text) if text else None


def open_path(connection: str, stream: str, key: str) -> str:
    """Leads to the best page for a row: its thread, its payment, or its fields."""
    return link(f"open/{connection}/{table_name(stream)}", key=key)


def thread_path(connection: str, stream: str, key: str, **state: object) -> str:
    return link(f"thread/{connection}/{table_name(stream)}", key=key, **state) + "#here"


def rows_path(connection: str, stream: str, **state: object) -> str:
    return link(f"data/{connection}/{table_name(stream)}", **state)


def row_path(connection: str, stream: str, key: str) -> str:
    return link(f"data/{connection}/{table_name(stream)}/row", key=key)


def file_path(connection: str, blob: str, name: str | None, media_type: str | None) -> str:
    return link(f"files/{connection}/{quote(blob, safe='')}", name=name, type=media_type)


def person_path(person_id: str) -> str:
    return link(f"people/{quote(person_id, safe='')}")


def payment_path(payment_id: str) -> str:
    return link(f"money/{quote(payment_id, safe='')}")


def trace_path(run_id: str, offset: int, field: str | None = None) -> str:
    query = {"at": offset} if field is None else {"at": offset, "field": field}
    return f"{run_path(run_id)}/trace?{urlencode(query)}"


def diagnosis_path(run_id: str, check: str, stream: str) -> str:
    return f"{run_path(run_id)}?{urlencode({'check': check, 'stream': stream})}"


def null_path(connection: str, stream: str, field: str) -> str:
    return f"{page_path(connection, stream)}/why-null?{urlencode({'field': field})}"


def live_path(connection: str) -> str:
    return f"{page_path(connection)}/live"


FOR_TEMPLATES = (
    *(link, changed, open_path, thread_path, rows_path, row_path, file_path, person_path),
    *(payment_path, page_path, run_path, trace_path, diagnosis_path, null_path, live_path),
)
