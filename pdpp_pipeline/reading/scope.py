"""The connections that a reader may see, and their streams by name."""

from collections.abc import Iterable
from dataclasses import dataclass

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.home.settings.connection import (
    Connection,
    load_connection,
    load_connections,
    suggestion,
)
from pdpp_pipeline.store.lake.delta import DamagedTable, Table
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.stored_stream import StoredStream

__all__ = ["Scope", "StoredStream", "streams_of"]


def streams_of(connection: Connection) -> list[StoredStream]:
    names = list(connection.manifest.streams)
    declared = set(map(table_name, names))
    for folder in Tables(connection.home.lake / connection.name).live_folders():
        if folder.name not in declared:
            try:
                layout = Table(folder).layout
            except DamagedTable:
                layout = None  # Reading it says so.
            names.append(layout.stream if layout else folder.name)
    return [StoredStream(connection, name) for name in names]


@dataclass(frozen=True)
class Scope:
    """Settings are read on every call, so a reader that lives long sees them change."""

    home: Home
    names: tuple[str, ...] | None = None  # None is all of them.

    def connection(self, name: str) -> Connection:
        if self.names is not None and name not in self.names:
            raise UsageError(f"There is no connection {name!r}. {suggestion(name, self.names)}")
        if self.names is None:
            return load_connection(self.home, name)
        try:
            return load_connection(self.home, name)
        except UsageError:  # Its words may name connections outside the scope.
            raise UsageError(f"{name} cannot be loaded. `pdpp streams {name}` says why.") from None

    def connections(self) -> list[Connection]:
        names = load_connections(self.home) if self.names is None else self.names
        return [self.connection(name) for name in names]

    def stream(self, address: str) -> StoredStream:
        name, dot, wanted = address.partition(".")
        if not dot:
            raise UsageError(f"{address!r} is not of the form NAME.STREAM. See `pdpp streams`.")
        connection = self.connection(name)
        if wanted in connection.manifest.streams:
            return StoredStream(connection, wanted)
        streams = streams_of(connection)
        for stream in streams:
            if wanted in (stream.name, table_name(stream.name)):
                return stream
        for absent in connection.manifest.unavailable_streams:
            if absent.name == wanted:
                raise UsageError(f"{address} is not available. {absent.reason}".strip())
        hint = suggestion(wanted, (stream.name for stream in streams))
        raise UsageError(f"{name} has no stream {wanted!r}. {hint}")

    def streams(self, places: Iterable[str] = ()) -> list[StoredStream]:
        """Each place is NAME or NAME.STREAM. None at all is everywhere."""
        found: list[StoredStream] = []
        for place in places:
            found += [self.stream(place)] if "." in place else streams_of(self.connection(place))
        found = found or [s for connection in self.connections() for s in streams_of(connection)]
        return list({str(stream): stream for stream in found}.values())
