"""What a home holds, whether or not pdpp.toml still names it."""

import dataclasses
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from pdpp_pipeline.errors import PdppError, UsageError, advice_on
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.names import CONNECTION_NAME
from pdpp_pipeline.home.settings.connection import load_connections
from pdpp_pipeline.protocol.manifest import Manifest, Stream
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.database import compact, open_ledger
from pdpp_pipeline.store.traces.store import Trace, traces_of


def stored_connections(home: Home) -> list[str]:
    with open_ledger(home, "") as ledger:
        names = set(ledger.sql.scalars(sa.select(schema.runs.c.connection).distinct()))
    names |= {path.name for path in home.lake.glob("*/")}
    names |= {path.name.partition("-")[0] for path in home.traces.glob("*.run.json")}
    return sorted(filter(CONNECTION_NAME.fullmatch, names))


def manifest_of(home: Home, name: str) -> Manifest:
    """The connection's, or else that of its last run, with every stream that it ever declared."""
    connection, traces = load_connections(home, [name])[name], traces_of(home, name)
    if isinstance(connection, UsageError) and not traces:
        raise connection
    latest = traces[-1].manifest if isinstance(connection, UsageError) else connection.manifest
    streams: dict[str, Stream] = {}
    for trace in traces:
        streams |= Trace(home, trace.run_id).manifest.streams  # A copy that is not kept.
    return dataclasses.replace(latest, streams=streams | latest.streams)


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def forget_marker(home: Home, connection: str) -> Path:
    """Holds what an unfinished `pdpp forget` still has to remove."""
    return home.staging / f"{connection}.forgetting"


def kept_pages(home: Home, connection: str) -> list[Path]:
    """The pages and replies that the connector kept because it did not understand them."""
    return sorted((home.work(connection) / "kept-pages").glob("*"))


def files_under(paths: Iterable[Path]) -> list[Path]:
    """Links are not followed."""
    found = []
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            found += files_under(sorted(path.iterdir()))
        elif path.is_file() and not path.is_symlink():
            found.append(path)
    return found


def remove(paths: Iterable[Path]) -> int:
    """Files, and folders with all that is in them. Returns the bytes that they held."""
    size = 0
    for path in list(paths):
        if path.is_dir() and not path.is_symlink():
            size += remove(path.iterdir())
            path.rmdir()
        elif path.is_symlink() or path.exists():
            size += path.lstat().st_size
            path.unlink()
    return size


def compact_ledger(home: Home) -> None:
    try:
        compact(home)
    except sa.exc.DBAPIError as error:
        raise _not_compacted(home.ledger, error.orig) from None


def wipe_free_pages(database: Path) -> None:
    """Those of an SQLite file can hold deleted rows, and the earlier versions of others."""
    try:
        with closing(sqlite3.connect(database, timeout=120)) as db:
            db.execute("PRAGMA schema_version")  # VACUUM would not say why the file cannot open.
            db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.DatabaseError as error:
        raise _not_compacted(database, error) from None


def _not_compacted(database: Path, cause: object) -> PdppError:
    return PdppError(
        f"{database} could not be compacted: {cause}. {advice_on(cause)}, and run the command"
        " again."
    )
