"""The owner's own views: one file of SQL for each, under `views/` in the home."""

import re
from dataclasses import dataclass
from pathlib import Path

import duckdb

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.names import table_name

VIEW_VERSION = 1
_HEADING = re.compile(r"-- pdpp view, format (\d+): (.*)\n")
_MADE = """
    SELECT view_name, sql, schema_name = 'main' AND NOT temporary FROM duckdb_views()
    WHERE NOT internal UNION ALL SELECT table_name, sql, false FROM duckdb_tables()
    UNION ALL SELECT function_name, macro_definition, false FROM duckdb_functions()
    WHERE NOT internal"""
Catalog = set[tuple[str, str, bool]]  # Names, their SQL, and whether each can be kept.


@dataclass(frozen=True)
class OwnView:
    name: str
    sql: str
    path: Path
    is_newer: bool


def own_views(home: Home) -> list[OwnView]:
    views = []
    for path in sorted((home.root / "views").glob("*.sql")):
        text = path.read_text("utf-8-sig", errors="replace")
        heading = _HEADING.match(text)
        is_newer = heading is not None and int(heading[1]) > VIEW_VERSION
        views.append(OwnView(heading[2] if heading else path.stem, text, path, is_newer))
    return views


def create(database: duckdb.DuckDBPyConnection, views: list[OwnView]) -> dict[OwnView, str]:
    """Each after those that it reads. Returns the ones that fail, with the cause."""
    failed = {}
    for view in views:
        try:
            kinds = [statement.type for statement in database.extract_statements(view.sql)]
            if view.is_newer:
                failed[view] = "a newer release wrote it"
            elif kinds != [duckdb.StatementType.CREATE]:
                failed[view] = "its file must hold one CREATE VIEW"
            else:
                database.execute(view.sql)
        except duckdb.Error as error:
            failed[view] = str(error).partition("\n")[0]
    return create(database, list(failed)) if 0 < len(failed) < len(views) else failed


def catalog_of(database: duckdb.DuckDBPyConnection) -> Catalog:
    return set(database.sql(_MADE).fetchall())


def keep_changes(home: Home, before: Catalog, after: Catalog) -> list[str]:
    """Stores the views that a query made, and removes those it dropped. Says what it did."""
    made = {name: sql for name, sql, can_be_kept in after - before if can_be_kept}
    dropped = {name for name, _, was_kept in before - after if was_kept} - set(made)
    if any("\n" in name for name in made):
        raise UsageError("A view's name must be one line. Choose another.")
    if made or dropped:
        home.require_writable()
    replaced = {name.lower() for name in (*made, *dropped)}
    stale = {view.path for view in own_views(home) if view.name.lower() in replaced}
    for name, sql in made.items():
        path = home.root / "views" / f"{table_name(name.lower())}.sql"
        write_file(path, f"-- pdpp view, format {VIEW_VERSION}: {name}\n{sql}\n".encode())
        stale.discard(path)
    for path in stale:
        path.unlink()
    return [
        *(f"The view {name} is kept in the home." for name in made),
        *(f"The view {name} is removed from the home." for name in sorted(dropped)),
        *(
            f"{name} ends with this command. Only a view with no schema before its name is kept."
            for name, _, can_be_kept in sorted(after - before)
            if not can_be_kept
        ),
    ]
