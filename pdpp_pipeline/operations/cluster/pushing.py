"""Committing a working copy: its objects go up first, and one transaction makes them count."""

import os
import re
import secrets
from collections.abc import Collection
from contextlib import suppress

from pdpp_pipeline.operations.cluster.catalog import Catalog, Entry, write_catalog
from pdpp_pipeline.operations.cluster.cleanup import clean_up, objects_folder
from pdpp_pipeline.operations.cluster.errors import ClusterError, LeaseLost
from pdpp_pipeline.operations.cluster.leases import Lease
from pdpp_pipeline.operations.cluster.ledger_rows import Rows, local_rows, store_shared_rows
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.pulling import Committed
from pdpp_pipeline.operations.cluster.working_copy import (
    Files,
    WorkingCopy,
    is_blob,
    is_delta_log,
    is_draft,
    is_executable,
    is_in_lake,
)
from pdpp_pipeline.store.traces.store import Trace

_PLAIN_NAME = re.compile(r"[\w.-]{1,160}", re.ASCII)
_SMALL_BYTES = 2**20


class Pusher:
    """For the holder of a connection's lease."""

    def __init__(self, cluster: Cluster, copy: WorkingCopy, lease: Lease) -> None:
        self._cluster, self._copy, self._lease = cluster, copy, lease
        self._committed: Committed | None = None
        self.is_clean = not lease.before.unfinished

    @property
    def committed(self) -> Committed:
        if self._committed is None:
            self._committed = Committed.read(self._cluster, self._copy.name)
        return self._committed

    def push(self) -> bool:
        """False, with nothing done, when the copy is halfway through something."""
        copy, present = self._copy, self._copy.files()
        changed, removed = self._changed(present), self._removed(present, "")
        is_landing = copy.marker_path in present and any(map(is_in_lake, (*changed, *removed)))
        if is_landing or any(path.is_file() for path in copy.unfinished_work()):
            return False
        rows = local_rows(copy.home, copy.name)
        if changed or removed or rows != self.committed.rows:
            self._commit(self._upload(changed), removed, rows)
        return True

    def push_run(self, trace: Trace) -> None:
        """What another machine needs to finish the run. Readers see nothing of it yet."""
        # The connector's index must never be behind the cursors that a finished run commits.
        has_ended = trace.notes().ending is not None
        present = self._copy.files_of_run(trace.run_id, with_work=has_ended)
        removed = self._removed(present, "work/") if has_ended else []
        self._commit(self._upload(self._changed(present)), removed)

    def push_growth(self, trace: Trace) -> None:
        """While the connector runs: the trace's new bytes, and the blobs that they name."""
        present = self._copy.files_of_run(trace.run_id, with_work=False)
        path = self._copy.path_of(trace.path)
        status, entry = present.pop(path), self.committed.catalog[path]
        others = [p for p in self._changed(present) if _goes_up_at_once(p, present[p].st_size)]
        entries = self._upload(others)
        if status.st_size > entry.size:
            self.is_clean = False
            with trace.path.open("rb") as file:
                file.seek(entry.size)
                key, size = self._new_key(path), status.st_size - entry.size
                piece = self._cluster.bucket.upload(key, file, size)
            entries[path] = Entry((*entry.pieces, piece), status.st_mtime_ns)
        self._commit(entries, [])

    def clean_up(self) -> None:
        if not self.is_clean:
            clean_up(self._cluster, self._lease, self.committed.catalog)
            self.is_clean = True

    def _changed(self, present: Files) -> list[str]:
        """A trace in pieces counts too, so that it ends as one object."""
        whole = {path: e for path, e in self.committed.catalog.items() if len(e.pieces) == 1}
        return [
            path
            for path, status in present.items()
            if not (is_draft(path) or self._copy.matches(path, status, whole.get(path)))
        ]

    def _removed(self, present: Files, within: str) -> list[str]:
        """A blob goes with its last use, and not because this machine's copy of it has gone."""
        uses = f"blobs/uses/{self._copy.name}/"
        return [
            path
            for path in self.committed.catalog.keys() - present.keys()
            if path.startswith(within)
            and not (is_blob(path) and uses + path.rpartition("/")[2] in present)
        ]

    def _upload(self, paths: Collection[str]) -> Catalog:
        if not paths:
            return {}
        from pdpp_pipeline.operations.cluster.bucket import side_by_side

        self._lease.renew()  # Only to spare a useless transfer. The commit is what decides.
        self.is_clean = False
        bucket, catalog = self._cluster.bucket, self.committed.catalog

        def send(path: str) -> Entry | None:
            # A data file's name is random, and no reader opens it before a log names it.
            in_place = is_in_lake(path) and not is_delta_log(path) and path not in catalog
            try:
                with (self._copy.home.root / path).open("rb") as file:
                    status, key = os.fstat(file.fileno()), path if in_place else self._new_key(path)
                    piece = bucket.upload(key, file, status.st_size)
            except FileNotFoundError:
                if path.startswith("work/"):  # A browser that is still open drops files.
                    return None
                raise
            return Entry((piece,), status.st_mtime_ns, is_executable(status))

        sent = zip(paths, side_by_side(send, paths), strict=True)
        return {path: entry for path, entry in sent if entry is not None}

    def _new_key(self, path: str) -> str:
        name = path.rpartition("/")[2]
        is_ours = _PLAIN_NAME.fullmatch(name) and not path.startswith("work/")
        unique = f"{self._lease.token}-{secrets.token_hex(8)}"
        return f"{objects_folder(self._copy.name)}{unique}-{name if is_ours else 'work'}"

    def _commit(self, entries: Catalog, removed: list[str], rows: Rows | None = None) -> None:
        """With `rows` it makes a new revision, which the other machines then fetch."""
        if not (entries or removed or rows):
            return
        name, committed = self._copy.name, self.committed
        self._committed, self.is_clean = None, False  # After an error, only Postgres knows.
        try:
            with self._lease.fenced() as sql:
                write_catalog(sql, name, entries, removed)
                if rows is not None:
                    store_shared_rows(sql, name, rows)
                    committed.revision, committed.rows = self._lease.next_revision(sql), rows
        except LeaseLost:
            self._withdraw(entries)
            raise
        committed.catalog |= entries
        for path in removed:
            del committed.catalog[path]
        self._committed = committed

    def _withdraw(self, entries: Catalog) -> None:
        """The next holder may have swept already. Only an entry's last piece is new."""
        ours = f"{objects_folder(self._copy.name)}{self._lease.token}-"
        keys = [entry.pieces[-1].key for entry in entries.values()]
        with suppress(ClusterError):  # Or else a later sweep finds them.
            self._cluster.bucket.delete([key for key in keys if key.startswith(ours)])


def _goes_up_at_once(path: str, size: int) -> bool:
    """A long log or cassette would be sent again and again. It waits for the run's end."""
    return path.startswith("blobs/") or size <= _SMALL_BYTES
