"""DuckDB in memory: it owns no file, so no reader ever locks a writer out."""

from collections.abc import Iterable
from pathlib import Path

import duckdb
import pyarrow as pa

from pdpp_pipeline.names import sql_text

_WORKING_MEMORY = "160MB"


def connect(spill_folder: Path | None = None) -> duckdb.DuckDBPyConnection:
    """With `spill_folder` memory stays flat, and large joins go to the disk."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
    }
    if spill_folder is not None:
        give_back_memory()
        config |= {
            "memory_limit": _WORKING_MEMORY,
            "temp_directory": str(spill_folder),
            "threads": 2,  # Each thread needs its own share of the memory.
            "preserve_insertion_order": False,
            "enable_external_file_cache": False,
            "read_ahead_depth": 0,
            "allocator_flush_threshold": "8MB",
            "allocator_bulk_deallocation_flush_threshold": "8MB",
        }
    database = duckdb.connect(config=config)
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def give_back_memory() -> None:
    """DuckDB has an allocator of its own, and cannot use what Arrow's is holding on to."""
    pa.default_memory_pool().release_unused()


def parquet(paths: Iterable[Path]) -> str:
    """SQL that reads exactly these files, whatever characters their folders' names hold."""
    literal = str.maketrans({"*": "[*]", "?": "[?]", "[": "[[]"})
    files = ", ".join(sql_text(str(path).translate(literal)) for path in paths)
    return f"read_parquet([{files}], hive_partitioning = false)"
