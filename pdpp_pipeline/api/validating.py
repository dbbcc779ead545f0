"""A stream's pandera schema, for checks of your own."""

from typing import TYPE_CHECKING

from pdpp_pipeline.api.homes import HomePath, open_home
from pdpp_pipeline.checks import schema
from pdpp_pipeline.debugging.nulls import stream_named
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import load_connection

if TYPE_CHECKING:
    from pandera.pyarrow import DataFrameSchema


def pandera_schema(stream: str, *, home: HomePath = None) -> "DataFrameSchema":
    """The schema that judges NAME.STREAM, made from its manifest. It validates Arrow tables."""
    name, _, table = stream.partition(".")
    if not table:
        raise UsageError(f"{stream!r} is not of the form NAME.STREAM. `pdpp streams` lists them.")
    return schema.pandera_schema(stream_named(load_connection(open_home(home), name), table))
