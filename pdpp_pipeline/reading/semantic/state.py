"""Whether texts wait to be embedded. Asking opens no table, and loads no model."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.reading.index import index_lock, indexes_of
from pdpp_pipeline.reading.semantic.model import Model
from pdpp_pipeline.reading.tokens import digest


def vectors_folder(home: Home, connection: str, model: Model | None = None) -> Path:
    return home.root / "vectors" / connection / (model.id if model else "")


def parts_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("part-*.parquet"))


def indexing_lock(home: Home) -> FileLock:
    """One process embeds at a time. No sync and no search waits for this lock."""
    return FileLock(home.live / "embedding.lock")


def is_being_indexed(home: Home) -> bool:
    with suppress(Timeout), indexing_lock(home).acquire(blocking=False):
        return False
    return True


def stamp_of_texts(connection: Connection, model: Model) -> str:
    streams = [(index.stamp(), index.stream.semantic_fields) for index in indexes_of(connection)]
    return digest(model.id, streams)


def stamp_of_progress(connection: Connection, model: Model) -> str:
    """Changes with the texts, and with each part that is written."""
    parts = parts_in(vectors_folder(connection.home, connection.name, model))
    return digest(stamp_of_texts(connection, model), [part.name for part in parts])


def mark_complete(connection: Connection, stamp: str) -> None:
    with index_lock(connection.home, connection.name):
        if _marker(connection).parent.exists():
            write_file(_marker(connection), stamp.encode())


def is_behind(connection: Connection, model: Model) -> bool:
    """False for a connection that the owner has never had indexed."""
    with suppress(FileNotFoundError):
        return _marker(connection).read_bytes() != stamp_of_texts(connection, model).encode()
    return _marker(connection).parent.exists()


def _marker(connection: Connection) -> Path:
    return vectors_folder(connection.home, connection.name) / ".complete"
