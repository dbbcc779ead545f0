"""Any stream as a table, from its manifest alone, and one row with the bytes that it came from."""

from dataclasses import dataclass
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from pdpp_pipeline.checks.references import links_of
from pdpp_pipeline.debugging.provenance import lines_behind
from pdpp_pipeline.errors import PdppError, UsageError, explain
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.joins.gaps import gaps_of
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.pages import Page, read_records
from pdpp_pipeline.reading.scope import streams_of
from pdpp_pipeline.reading.threads.locating import message_behind
from pdpp_pipeline.reading.threads.thread import conversations_of
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.store.stored_stream import StoredStream
from pdpp_pipeline.web.bodies import MOST_CHARACTERS
from pdpp_pipeline.web.links import file_path, row_path, rows_path
from pdpp_pipeline.web.owner.common import home_of, show, stream_of
from pdpp_pipeline.web.rendering import render

_ROWS_A_PAGE = 50
_MOST_VERSIONS = 20


class _BlobRef(msgspec.Struct):
    blob_id: str
    mime_type: str | None = None


@dataclass(frozen=True)
class Listed:
    stream: StoredStream
    rows: int | None
    problem: str | None = None


def index(request: Request) -> Response:
    joined = Joined(home_of(request))
    listed = [(each, list(map(_listed, streams_of(each)))) for each in joined.connections.values()]
    return show("data", request, joined, connections=listed, notes=joined.problems)


def table(request: Request) -> Response:
    stream, query = stream_of(request), request.query_params
    filters = [text.strip() for text in query.getlist("where") if text.strip()]
    (live, layout), refusal = stream.open(), None
    try:
        page = read_records(stream, filters, _ROWS_A_PAGE, query.get("cursor"))
    except UsageError as error:
        page, refusal = Page(data=[], next_cursor=None), str(error)
    return render(
        "owner/rows",
        400 if refusal else 200,
        request=request,
        stream=stream,
        total=live.rows,
        columns=layout.columns,
        page=page,
        filters=filters,
        refusal=refusal,
        cell=_cell,
        notes=list(map(str, gaps_of([stream]))),
    )


def row(request: Request) -> Response:
    stream, key = stream_of(request), request.query_params.get("key", "")
    connection = stream.connection
    if not (lines := lines_behind(connection, stream.name, key)):
        raise UsageError(f"{stream} has never had that key, or its row has been forgotten.")
    places = [[f"_run_id={n.run_id}", f"_offset={n.offset}"] for n in lines if n.state == "live"]
    found = [row for place in places for row in read_records(stream, place, 1, None).data]
    values = found[0] if found else {}
    columns = stream.open()[1].by_field
    links = {name: _file_link(connection, value, values) for name, value in values.items()}
    for each in links_of(connection, stream.name):
        if each.field in columns and isinstance(values.get(columns[each.field].name), str | int):
            name = columns[each.field].name
            links[name] = row_path(connection.name, each.parent, str(values[name]))
    children = [
        (child, rows_path(connection.name, child, where=f"{each.field}={key}"))
        for child in connection.streams
        for each in links_of(connection, child)
        if each.parent == stream.name
    ]
    with conversations_of(Joined(connection.home), connection.name) as conversations:
        message = message_behind(conversations, stream.name, key) if values else None
    return render(
        "owner/row",
        stream=stream,
        key=key,
        values=values,
        links=links,
        children=children,
        message=message,
        lines=lines[:_MOST_VERSIONS],
        versions=len(lines),
        cell=_cell,
        most_characters=MOST_CHARACTERS,
    )


def _listed(stream: StoredStream) -> Listed:
    try:
        return Listed(stream, stream.open()[0].rows)
    except (PdppError, OSError) as error:
        return Listed(stream, None, explain(error))


def _cell(value: Any) -> str:
    """As `pdpp records --json` writes it, but a text or a time without its quotes."""
    if isinstance(value, msgspec.Raw | list | bool):
        return msgspec.json.encode(value).decode()
    return str(msgspec.to_builtins(value))


def _file_link(connection: Connection, value: Any, row: dict[str, Any]) -> str | None:
    """For a field that holds the protocol's reference to a blob."""
    try:
        blob = msgspec.json.decode(value, type=_BlobRef) if isinstance(value, msgspec.Raw) else None
    except msgspec.DecodeError:
        return None
    if blob and BlobStore(connection.home, connection.name).find(blob.blob_id):
        name = row.get("filename") or row.get("name") or row["_key"]
        return file_path(connection.name, blob.blob_id, str(name), blob.mime_type)
    return None
