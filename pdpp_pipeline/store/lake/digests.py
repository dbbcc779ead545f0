"""Digests of stored rows. They add up, so a year's digest does not depend on its files."""

from collections.abc import Iterable

from pdpp_pipeline.store.account import KeySet
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import DataFile, Table


def file_digest(table: Table, file: DataFile) -> KeySet:
    layout = table.layout
    assert layout is not None
    names = ["_key", "_rescued", *sorted(column.name for column in layout.columns)]
    aliases = [f"c{index}" for index in range(len(names))]
    query = f"SELECT sum(md5_number_lower(json_array({', '.join(aliases)})::VARCHAR)) FROM chunk"
    parts = []
    with duck.scratch() as database:
        for chunk in table.chunks(file):
            database.register("chunk", chunk.select(names).rename_columns(aliases))
            ((digest,),) = database.execute(query).fetchall()
            parts.append(KeySet(chunk.num_rows, str(digest or 0)))
    return combined(parts)


def combined(parts: Iterable[KeySet]) -> KeySet:
    parts = list(parts)
    return KeySet(sum(part.count for part in parts), str(sum(int(part.digest) for part in parts)))


def file_stamp(table: Table, file: DataFile) -> str:
    """Changes when the file does, even behind the log's back."""
    try:
        status = (table.path / file.path).stat()
    except OSError:
        return "gone"
    return f"{status.st_size}:{status.st_mtime_ns}"
