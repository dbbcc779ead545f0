"""Joining a table's small files, and deleting those that it no longer uses."""

import json
from datetime import datetime
from pathlib import Path

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import sync_path
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.store.inventory import remove
from pdpp_pipeline.store.lake.delta import DataFile, Table, files_to_join
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.lake.writer import FileWriter


def compact_tables(home: Home, name: str) -> int:
    """Returns how many files fewer the tables have. The caller holds the lock."""
    tables, fewer = Tables(home.lake / name), 0
    for folder in tables.all_folders():
        table = Table(tables.root / folder)
        added, removed = [], []
        for files in files_to_join(table.files).values():
            joined = _joined(table, files)
            if len(joined) < len(files):  # Otherwise they are left for the vacuum.
                added += joined
                removed += files
        if removed:
            with committing(home, name):
                table.commit(table.delta_schema, added, removed, None)
            fewer += len(removed) - len(added)
    return fewer


def vacuum_tables(home: Home, name: str, removed_before: datetime | None) -> tuple[int, int]:
    """Returns how many files went, and their bytes. The caller holds the lock.

    A query that began before a file left its table may still read it, so those that left after
    `removed_before` stay. None spares none.
    """
    tables, unused = Tables(home.lake / name), []
    for folder in tables.all_folders():
        table = Table(tables.root / folder)
        if not table.exists:
            continue  # With its log lost, nothing says which files are in use.
        used = {path.name for path in table.paths}
        if removed_before is not None:
            used |= _removed_since(table, removed_before)
        unused += [path for path in table.path.rglob("part-*.parquet") if path.name not in used]
    return len(unused), remove(unused)


def _joined(table: Table, files: list[DataFile]) -> list[DataFile]:
    writer = None
    for file in files:
        for rows in table.chunks(file):
            writer = writer or FileWriter(table.path, rows.schema, file.year)
            writer.write(rows)
    joined = writer.close() if writer else []
    for folder in {(table.path / file.path).parent for file in joined}:
        sync_path(folder)
    return joined


def _removed_since(table: Table, moment: datetime) -> set[str]:
    names = set()
    for commit in (table.path / "_delta_log").glob("[0-9]*.json"):
        if commit.stat().st_mtime > moment.timestamp():
            actions = map(json.loads, commit.read_bytes().splitlines())
            names |= {Path(a["remove"]["path"]).name for a in actions if "remove" in a}
    return names
