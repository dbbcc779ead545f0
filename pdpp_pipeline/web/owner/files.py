"""Stored attachments. A plain picture is shown; all else is a download, and never a page."""

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.reading.threads.saving import safe_name
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.web.bodies import PICTURE_TYPES
from pdpp_pipeline.web.owner.common import home_of


def attachment(request: Request) -> Response:
    home, query = home_of(request), request.query_params
    name = load_connection(home, request.path_params["name"]).name
    if (path := BlobStore(home, name).find(request.path_params["blob"])) is None:
        raise UsageError(f"{name} stores no such file. It may have been forgotten.")
    claimed = query.get("type", "").lower()
    is_picture = claimed in PICTURE_TYPES  # With `nosniff`, other bytes are only a broken picture.
    return FileResponse(
        path,
        headers={"Content-Security-Policy": "sandbox"},
        media_type=claimed if is_picture else "application/octet-stream",
        filename=safe_name(query.get("name", ""), claimed),
        content_disposition_type="inline" if is_picture else "attachment",
    )
