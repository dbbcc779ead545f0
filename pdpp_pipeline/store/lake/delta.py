"""Delta tables whose files we write ourselves, which keeps memory flat."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import (
    AddAction,
    CommitProperties,
    RemoveAction,
    Transaction,
    create_table_with_add_actions,
)

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.durable import sync_path
from pdpp_pipeline.home.paths import UNFIT_FOR_URLS, linked
from pdpp_pipeline.store.lake.chunks import Unread
from pdpp_pipeline.store.lake.layout import NO_YEAR, YEAR, Layout, decode_layout

_APPLICATION = "pdpp-pipeline"
_LAYOUT_KEY = "pdpp.layout"
_SMALL_FILE_BYTES = 2**19
_FEWEST_FILES_TO_JOIN = 4
_COMMITS_A_CHECKPOINT = 10  # Opening a table reads each commit since the last.


class DamagedTable(PdppError):
    def __init__(self, path: Path, cause: object) -> None:
        self.cause = str(cause).partition("\n")[0].rstrip(".: ")
        super().__init__(
            f"The table {path} cannot be read: {self.cause}."
            " Make it again from the traces with `pdpp rebuild`."
        )


class DataFile(msgspec.Struct, frozen=True):
    path: str  # Within the table's folder. A name is never used for other content.
    rows: int
    size: int
    year: int | None = None  # None in a table without partitions.


class Table:
    """One version of a table. A table that does not exist yet is empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._delta: DeltaTable | None = None
        self.files: list[DataFile] = []
        try:
            if log := _log_stamp(path):
                self._delta, files = _opened(_location(path), log)
                self.files = list(files)
        except (DeltaError, OSError) as error:
            raise DamagedTable(path, error) from None

    @property
    def exists(self) -> bool:
        return self._delta is not None

    @property
    def paths(self) -> list[Path]:
        return [self.path / file.path for file in self.files]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def layout(self) -> Layout | None:
        for field in self._delta.schema().fields if self._delta else ():
            if _LAYOUT_KEY in field.metadata:
                return decode_layout(field.metadata[_LAYOUT_KEY])
        return None

    @property
    def delta_schema(self) -> str:
        assert self._delta is not None
        return self._delta.schema().to_json()

    @property
    def last_landed(self) -> int:
        """The sequence number of the last run that changed the table."""
        return (self._delta.transaction_version(_APPLICATION) if self._delta else None) or 0

    def chunks(self, file: DataFile, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (chunk.read() for chunk in self.unread_chunks(file, columns))

    def unread_chunks(self, file: DataFile, columns: list[str] | None = None) -> Iterator[Unread]:
        def read(group: int) -> pa.Table:
            with self._reading():
                return reader.read_row_group(group, columns, use_threads=False)

        path = self.path / file.path
        with self._reading(), pq.ParquetFile(path, page_checksum_verification=True) as reader:
            for group in range(reader.num_row_groups):
                yield Unread(reader.metadata.row_group(group).num_rows, partial(read, group))

    def read_through(self) -> None:
        """Raises `DamagedTable` if any page is not as it was written."""
        for file in self.files:
            for chunk in self.unread_chunks(file):
                chunk.read()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise DamagedTable(self.path, error) from None

    def commit(
        self,
        schema: str,
        added: list[DataFile],
        removed: list[DataFile] | None,
        sequence: int | None,
    ) -> None:
        """One Delta commit. `removed` None replaces everything, the schema included."""
        now = time.time_ns() // 10**6
        delta_schema = Schema.from_json(schema)
        partition_by = [field.name for field in delta_schema.fields if field.name == YEAR.name]
        # No column statistics: they would put the owner's values into the log.
        adds = [
            AddAction(f.path, f.size, _partition(f), now, True, json.dumps({"numRecords": f.rows}))
            for f in added
        ]
        properties = CommitProperties(
            app_transactions=None if sequence is None else [Transaction(_APPLICATION, sequence)]
        )
        if self._delta is None:
            (self.path / "_delta_log").mkdir(parents=True, exist_ok=True)
            create_table_with_add_actions(
                _location(self.path),
                delta_schema,
                adds,
                partition_by=partition_by or None,
                commit_properties=properties,
            )
        else:
            removes = [
                RemoveAction(f.path, True, now, f.size, _partition(f)) for f in removed or ()
            ]
            self._delta.create_write_transaction(
                [*adds, *removes],
                "overwrite" if removed is None else "append",
                delta_schema,
                partition_by,
                commit_properties=properties,
            )
        log = self.path / "_delta_log"
        version = self._delta.version() + 1 if self._delta else 0
        for path in (*log.glob(f"{version:020}.*"), log, self.path, self.path.parent):
            sync_path(path)  # delta-rs leaves this to the operating system.
        if version and version % _COMMITS_A_CHECKPOINT == 0:
            DeltaTable(_location(self.path)).create_checkpoint()
            for path in (*log.glob(f"{version:020}.*"), *log.glob("_last_checkpoint"), log):
                sync_path(path)


def delta_schema(schema: pa.Schema, layout: Layout | None = None, by_year: bool = False) -> str:
    """The layout travels in the schema, so a table explains itself without its manifest."""
    if layout is not None:
        key = schema.get_field_index("_key")
        schema = schema.set(key, schema.field(key).with_metadata({_LAYOUT_KEY: layout.encode()}))
    return Schema.from_arrow(schema.append(YEAR) if by_year else schema).to_json()


def year_folder(year: int) -> str:
    return f"{YEAR.name}={'__HIVE_DEFAULT_PARTITION__' if year == NO_YEAR else year}"


def _log_stamp(table: Path) -> int | None:
    """It changes with any file of the log. None when there is no commit."""
    stamps = set()
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(table / "_delta_log") as log:
        for entry in log:
            with suppress(FileNotFoundError):  # A commit's draft.
                stamps.add((entry.name, entry.inode(), entry.stat().st_ctime_ns))
    has_commit = any(name[0].isdigit() and name.endswith(".json") for name, _, _ in stamps)
    return hash(frozenset(stamps)) if has_commit else None


@lru_cache(maxsize=512)
def _opened(location: str, _log_stamp: int) -> tuple[DeltaTable, list[DataFile]]:
    """A sync looks at each table nine times, and reading its log costs more than a row does."""
    delta = DeltaTable(location)
    return delta, _data_files(delta)


def _location(table: Path) -> str:
    """delta-rs misreads some paths, even behind a link. It needs only the log, which it follows."""
    real = table.resolve()
    is_unfit = UNFIT_FOR_URLS.search(str(real))
    return str(linked(real / "_delta_log", "_delta_log").parent if is_unfit else table)


def _partition(file: DataFile) -> dict[str, str | None]:
    if file.year is None:
        return {}
    return {YEAR.name: None if file.year == NO_YEAR else str(file.year)}


def _data_files(delta: DeltaTable) -> list[DataFile]:
    actions = pa.table(delta.get_add_actions(flatten=True)).to_pylist()
    by_year = bool(delta.metadata().partition_columns)
    files = [
        DataFile(
            action["path"].replace("%3D", "="),
            action["num_records"],
            action["size_bytes"],
            (action[f"partition.{YEAR.name}"] or NO_YEAR) if by_year else None,
        )
        for action in actions
    ]
    return sorted(files, key=lambda file: file.path)


def files_to_join(files: Iterable[DataFile]) -> dict[int | None, list[DataFile]]:
    """By year: the small files, where there are enough of them to be worth rewriting as one."""
    small = defaultdict(list)
    for file in files:
        if file.size < _SMALL_FILE_BYTES:
            small[file.year].append(file)
    return {year: own for year, own in small.items() if len(own) >= _FEWEST_FILES_TO_JOIN}
