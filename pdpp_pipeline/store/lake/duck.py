"""DuckDB in memory: it owns no file, so no reader ever locks a writer out."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from pdpp_pipeline.home.names import sql_text

_Config = dict[str, str | bool | int | float | list[str]]
_PLAIN: _Config = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_UNCACHED: _Config = {"enable_external_file_cache": False}  # Or forgotten rows would linger.
_FLAT: _Config = {
    **_UNCACHED,
    "memory_limit": "160MB",
    "preserve_insertion_order": False,
    "read_ahead_depth": 0,
    "allocator_flush_threshold": "8MB",
    "allocator_bulk_deallocation_flush_threshold": "8MB",
}
_FLAT_THREADS = 2  # Each thread needs its own share of the memory.
_SESSION = "SET TimeZone = 'UTC'; SET enable_progress_bar = false"
_idle: dict[bool, duckdb.DuckDBPyConnection] = {}  # By whether it may spill.
# A fork has none of an instance's threads, and would wait for them when it ends.
os.register_at_fork(before=_idle.clear)


def connect(settings: _Config | None = None) -> duckdb.DuckDBPyConnection:
    """An instance of the caller's own, which it may configure."""
    database = duckdb.connect(config=_PLAIN | (settings or {}))
    database.execute(_SESSION)
    return database


@contextmanager
def scratch(spill_folder: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """An empty database. With `spill_folder` memory stays flat, and large joins go to the disk.

    Its instance is used again, since starting one costs more than a small run's queries.
    """
    is_flat = spill_folder is not None
    instance = _idle.pop(is_flat, None) or connect(_FLAT if is_flat else _UNCACHED)
    with ExitStack() as unless_kept:
        unless_kept.callback(instance.close)
        with closing(instance.cursor()) as database:
            database.execute(f"{_SESSION}; ATTACH ':memory:' AS scratch; USE scratch")
            if is_flat:
                give_back_memory()
                folder = sql_text(str(spill_folder))
                database.execute(f"SET temp_directory = {folder}; SET threads = {_FLAT_THREADS}")
            yield database
        instance.execute("DETACH scratch")
        if _is_reusable(instance, is_flat) and _idle.setdefault(is_flat, instance) is instance:
            unless_kept.pop_all()


def _is_reusable(instance: duckdb.DuckDBPyConnection, is_flat: bool) -> bool:
    """Once it has spilled it is tied to that folder, and only closing it removes the files."""
    try:
        if is_flat:
            instance.execute("SET temp_directory = ''")
    except duckdb.Error:
        return False
    return True


def means_damage(error: duckdb.Error) -> bool:
    """A broken page header raises the base class itself."""
    return type(error) in (duckdb.IOException, duckdb.InvalidInputException, duckdb.Error)


def give_back_memory() -> None:
    """DuckDB has an allocator of its own, and cannot use what Arrow's is holding on to."""
    pa.default_memory_pool().release_unused()


def parquet(paths: Iterable[Path]) -> str:
    """SQL that reads exactly these files, whatever characters their folders' names hold."""
    literal = str.maketrans({"*": "[*]", "?": "[?]", "[": "[[]"})
    files = ", ".join(sql_text(str(path).translate(literal)) for path in paths)
    return f"read_parquet([{files}], hive_partitioning = false)"
