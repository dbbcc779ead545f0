"""Opening the ledger, and the few statements that all its tables share."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from filelock import FileLock

from pdpp_pipeline.errors import PdppError, advice_on
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.versions import refuse_newer
from pdpp_pipeline.store.ledger import schema

Document = TypeVar("Document")
# By the version that each starts from. Format 1 is the first, so there is none yet.
_MIGRATIONS: dict[int, Callable[[sa.Connection], None]] = {}


class LedgerError(PdppError):
    """The ledger could not be read or written."""


@dataclass(frozen=True)
class Ledger:
    """One connection's rows, within one transaction."""

    sql: sa.Connection
    connection: str

    def select(self, table: sa.Table, *columns: str, **match: Any) -> sa.Select[Any]:
        chosen = [table.c[name] for name in columns or ("document",)]
        return sa.select(*chosen).where(*self._matching(table, match))

    def documents(self, query: sa.Select[Any], kind: type[Document]) -> list[Document]:
        decode = msgspec.json.Decoder(kind).decode
        return [decode(text) for text in self.sql.scalars(query)]

    def document(self, table: sa.Table, kind: type[Document], **match: Any) -> Document | None:
        return next(iter(self.documents(self.select(table, **match), kind)), None)

    def put(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Insert or replace. Each row's `document` is stored as JSON."""
        if not rows:
            return
        values = [
            {
                **row,
                "connection": self.connection,
                "document": msgspec.json.encode(row["document"]).decode(),
            }
            for row in rows
        ]
        self.remove(table, rows)
        self.sql.execute(table.insert(), values)

    def remove(self, table: sa.Table, keys: Sequence[Mapping[str, Any]]) -> None:
        names = [column.name for column in table.primary_key if column.name != "connection"]
        match: dict[str, Any] = {name: sa.bindparam(f"key_{name}") for name in names}
        if keys:
            parameters = [{f"key_{name}": key[name] for name in names} for key in keys]
            self.sql.execute(table.delete().where(*self._matching(table, match)), parameters)

    def clear(self, table: sa.Table, **match: Any) -> None:
        self.sql.execute(table.delete().where(*self._matching(table, match)))

    def _matching(self, table: sa.Table, match: Mapping[str, Any]) -> list[sa.ColumnElement[bool]]:
        match = {"connection": self.connection, **match}
        return [table.c[name] == value for name, value in match.items()]


@contextmanager
def open_ledger(home: Home, connection: str, write: bool = False) -> Iterator[Ledger]:
    """One transaction. A reader sees one moment, and never blocks a writer."""
    try:
        with _engine(home).connect() as sql:
            sql.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield Ledger(sql, connection)
            sql.commit()
    except sa.exc.DBAPIError as error:
        raise LedgerError(
            f"The ledger {home.ledger} failed: {error.orig}. {advice_on(error.orig)}, and try"
            " again. If the file is damaged, move it away and run `pdpp rebuild` for each"
            " connection."
        ) from None


def compact(home: Home) -> None:
    """Give back free pages, and leave no deleted bytes in the write-ahead log."""
    with _engine(home).connect() as sql:
        sql.exec_driver_sql("VACUUM")
        sql.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


_engines: dict[Path, sa.Engine] = {}


def _engine(home: Home) -> sa.Engine:
    path = _scratch_copy(home) if home.is_read_only else home.ledger
    if path not in _engines or not path.exists():
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            poolclass=sa.NullPool,
            connect_args={"timeout": 120, "isolation_level": None},
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", _configure)
        with FileLock(home.live / "ledger.lock"):
            if not path.exists():
                path.touch(mode=0o600)
            with engine.connect() as sql:
                _migrate(home, sql)
        _engines[path] = engine
    return _engines[path]


def _scratch_copy(home: Home) -> Path:
    """SQLite cannot read a write-ahead log where it cannot write. A change makes a new copy."""
    files = [path for path in (home.ledger, Path(f"{home.ledger}-wal")) if path.exists()]
    stamp = hash(tuple((path.stat().st_mtime_ns, path.stat().st_size) for path in files))
    folder = home.writable / f"ledger-{stamp:x}"
    with FileLock(home.live / "ledger.lock"):
        if not folder.exists():
            folder.mkdir()
            for path in files:
                shutil.copyfile(path, folder / path.name)
    return folder / home.ledger.name


def _configure(database: Any, _: object) -> None:
    database.execute("PRAGMA synchronous = FULL")
    database.execute("PRAGMA secure_delete = ON")


def _migrate(home: Home, sql: sa.Connection) -> None:
    if not sa.inspect(sql).has_table(schema.version.name):
        sql.exec_driver_sql("PRAGMA journal_mode = WAL")
        sql.exec_driver_sql("BEGIN IMMEDIATE")
        schema.metadata.create_all(sql)
        sql.execute(schema.version.insert().values(number=schema.LEDGER_VERSION))
        sql.commit()
    found = sql.execute(sa.select(schema.version.c.number)).scalar_one()
    refuse_newer(found, schema.LEDGER_VERSION, home.ledger)
    for step in range(found, schema.LEDGER_VERSION):
        sql.exec_driver_sql("BEGIN IMMEDIATE")
        _MIGRATIONS[step](sql)
        sql.execute(schema.version.update().values(number=step + 1))
        sql.commit()
