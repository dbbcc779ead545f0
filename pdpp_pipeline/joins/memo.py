"""What the stages of a build made, kept beside its tables for the next build.

Only what a build asked for is carried on, and `pdpp forget` removes it with the tables.
"""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pdpp_pipeline.joins.cache import Folder, digest, write_table


@dataclass(frozen=True)
class Memo:
    code_version: object
    previous: Folder | None
    draft: Path

    def tables(
        self, names: Sequence[str], inputs: object, make: Callable[[], Sequence[pa.Table]]
    ) -> Sequence[pa.Table]:
        """What `make` returns, a table for each name. `inputs` must hold all that it depends on."""
        files = [f"memo-{name}-{digest(self.code_version, inputs)}.parquet" for name in names]
        if self.previous:
            with suppress(OSError, pa.ArrowInvalid):  # Missing or damaged.
                return [self._carry_on(self.previous.path / file) for file in files]
        made = make()
        for file, table in zip(files, made, strict=True):
            write_table(table, self.draft / file)
        return made

    def _carry_on(self, path: Path) -> pa.Table:
        with path.open("rb") as file:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
        shutil.copyfile(path, self.draft / path.name)
        return table
