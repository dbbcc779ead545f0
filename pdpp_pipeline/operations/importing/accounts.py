"""Which connection holds the account of an export."""

import itertools
import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import duckdb

from pdpp_pipeline.home.names import CONNECTION_NAME, RESERVED_NAMES, quoted, table_name
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.operations.importing.asking import Connector
from pdpp_pipeline.operations.importing.finding import Export, find_exports
from pdpp_pipeline.operations.importing.listing import list_files
from pdpp_pipeline.reading.views import add_schema
from pdpp_pipeline.runs.inputs import input_paths
from pdpp_pipeline.store.imports import ImportedExport
from pdpp_pipeline.store.lake import duck


@dataclass(eq=False)
class Holder:
    """A connection, or one that is still to be made, and what is known of its account."""

    name: str
    connector: Connector
    connection: Connection | None = None
    accounts: set[str] = field(default_factory=set)
    parts: set[str] = field(default_factory=set)
    keys: set[tuple[str, str]] = field(default_factory=set)  # Only those of the present exports.
    has_rows: bool = False

    def take(self, export: Export) -> None:
        self.accounts.update(filter(None, [export.identity.account]))
        self.parts |= {sign.part_of for sign in export.signs if sign.part_of}
        self.keys |= export.keys

    def claim(self, export: Export) -> tuple[bool, bool, int]:
        """The evidence that the export is of its account, in order of weight."""
        identity = export.identity
        is_named = identity.account in self.accounts
        if identity.account and self.accounts and not (is_named or identity.account_is_guess):
            return False, False, 0  # Two workspaces can share a channel.
        return export.sign.part_of in self.parts, is_named, len(export.keys & self.keys)

    def may_be(self, export: Export) -> bool:
        """For an export that no connection has a claim on."""
        names_account = export.identity.account is not None
        if names_account and self.accounts:
            return False
        would_overlap = names_account or any(sign.keys_are_complete for sign in export.signs)
        return not (would_overlap and export.keys and (self.has_rows or self.keys))


def holder_of(
    connection: Connection, connector: Connector, earlier: list[ImportedExport], new: list[Export]
) -> Holder:
    holder = Holder(connection.name, connector, connection)
    holder.accounts = {export.account for export in earlier if export.account}
    holder.parts = {export.part_of for export in earlier if export.part_of}
    if new:
        _ask_the_lake(holder, connection, {key for export in new for key in export.keys})
    if not holder.accounts and any(export.identity.account for export in new):
        # It was made by `pdpp add`, and its rows do not name the account. Its own files may.
        listing = list_files(filter(lambda path: path.exists(), input_paths(connection)))
        for export in find_exports([connector], listing, (), lambda *_: None).exports:
            holder.take(export)
    return holder


def _ask_the_lake(holder: Holder, connection: Connection, keys: set[tuple[str, str]]) -> None:
    importing = connection.manifest.importing
    with closing(duck.connect()) as database:
        add_schema(database, connection.home, connection.name, connection)
        database.execute(f"USE {quoted(connection.name)}")
        for stream in {stream for stream, _ in keys} & connection.manifest.streams.keys():
            query = f"""SELECT count(*), list(_key) FILTER (_key IN (SELECT unnest(?::VARCHAR[])))
                        FROM {quoted(table_name(stream))}"""
            sought = [key for of, key in keys if of == stream]
            for rows, held in _rows(database, query, sought):
                holder.has_rows |= rows > 0
                holder.keys |= {(stream, key) for key in held or ()}
        if importing and importing.account_query and not holder.accounts:
            found = _rows(database, importing.account_query)
            holder.accounts = {str(row[0]) for row in found if row[0]}


def _rows(database: duckdb.DuckDBPyConnection, query: str, *values: object) -> list[Any]:
    try:
        return database.execute(query, values).fetchall()
    except duckdb.Error:  # A damaged table, or an older one that lacks a column, tells nothing.
        return []


def candidates(export: Export, holders: Iterable[Holder]) -> list[Holder]:
    """One if it is known, none if the export needs a new connection, and several to ask about."""
    own = [holder for holder in holders if holder.connector is export.connector]
    best = max((holder.claim(export) for holder in own), default=(0,))
    if any(best):
        return [holder for holder in own if holder.claim(export) == best]
    return [holder for holder in own if holder.may_be(export)]


def free_name(connector: Connector, taken: set[str]) -> str:
    key = re.sub(r"[^a-z0-9]+", "_", connector.model.manifest.key.lower()).strip("_")[:50]
    base = key if CONNECTION_NAME.fullmatch(key) else f"c_{key}"
    names = itertools.chain([base], (f"{base}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken and name not in RESERVED_NAMES)
