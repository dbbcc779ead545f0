"""Where a connection's tables are."""

from pathlib import Path
from typing import Literal

import pyarrow as pa

from pdpp_pipeline.home.names import table_name
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.layout import INSTANT

Side = Literal["versions", "tombstones", "missing"]
SIDES: tuple[Side, ...] = ("versions", "tombstones", "missing")
REJECTED = "_rejected"

_SOURCE_LINE = {"_key": pa.string(), "_run_id": pa.string(), "_offset": pa.int64()}
TOMBSTONES_SCHEMA = pa.schema(_SOURCE_LINE | {"_emitted_at": INSTANT})
MISSING_SCHEMA = pa.schema(_SOURCE_LINE | {"year": pa.int32(), "missed_by_run_id": pa.string()})
REJECTED_SCHEMA = pa.schema(
    {
        "stream": pa.string(),
        "reason": pa.string(),
        "message": pa.string(),
        "record": pa.string(),
        "_run_id": pa.string(),
        "_line": pa.int64(),
        "_offset": pa.int64(),
    }
)


def folder_of(stream: str, side: Side | None = None) -> str:
    """Within the connection's folder. No stream's own folder starts with an underscore."""
    return table_name(stream) if side is None else f"_{side}/{table_name(stream)}"


class Tables:
    def __init__(self, root: Path) -> None:
        self.root = root

    def live(self, stream: str) -> Table:
        return Table(self.root / folder_of(stream))

    def side(self, stream: str, side: Side) -> Table:
        return Table(self.root / folder_of(stream, side))

    def rejected(self) -> Table:
        return Table(self.root / REJECTED)

    def live_folders(self) -> list[Path]:
        """Streams that the manifest no longer declares are among them."""
        return sorted(path for path in self.root.glob("[a-z]*") if path.is_dir())

    def all_folders(self) -> list[str]:
        logs = [*self.root.glob("*/_delta_log"), *self.root.glob("_*/*/_delta_log")]
        return sorted(log.parent.relative_to(self.root).as_posix() for log in logs)

    def all_folders_and_remains(self) -> list[str]:
        """Also those that have lost their log, as when their removal was interrupted."""
        sides = [path for side in SIDES for path in self.root.glob(f"_{side}/*/")]
        paths = [*self.live_folders(), *self.root.glob(f"{REJECTED}/"), *sides]
        return sorted(path.relative_to(self.root).as_posix() for path in paths)
