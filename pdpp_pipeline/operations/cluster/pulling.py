"""Making a working copy equal to what is committed. It needs no lease."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pdpp_pipeline.home.durable import move_into_place, remove_folder
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.operations.cluster.catalog import Catalog, read_catalog
from pdpp_pipeline.operations.cluster.errors import DamagedObject
from pdpp_pipeline.operations.cluster.leases import lease_status
from pdpp_pipeline.operations.cluster.ledger_rows import Rows, shared_rows, store_local_rows
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.working_copy import Files, WorkingCopy, is_blob, is_delta_log
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.database import open_ledger


@dataclass
class Committed:
    revision: int
    catalog: Catalog
    rows: Rows

    @classmethod
    def read(cls, cluster: Cluster, name: str) -> "Committed":
        with cluster.transaction(one_moment=True) as sql:
            revision = lease_status(sql, name).revision
            return cls(revision, read_catalog(sql, name), shared_rows(sql, name))


def pull(cluster: Cluster, copy: WorkingCopy) -> Committed:
    """The caller keeps this machine's other processes from changing the copy."""
    committed = Committed.read(cluster, copy.name)
    while True:
        try:
            _apply(cluster, copy, committed)
            return committed
        except DamagedObject:
            earlier, committed = committed, Committed.read(cluster, copy.name)
            if earlier.catalog == committed.catalog:  # Or else a later commit has swept it.
                raise


def _apply(cluster: Cluster, copy: WorkingCopy, committed: Committed) -> None:
    home, name, catalog = copy.home, copy.name, committed.catalog
    present, is_recording = copy.files(), copy.is_recording(catalog)
    spared = _recorded_here(copy, present) if is_recording else set()
    wanted = [
        path
        for path, entry in catalog.items()
        if path not in spared and not copy.matches(path, present.get(path), entry)
    ]
    surplus = present.keys() - catalog.keys() - spared
    if not is_recording:
        end_connector(copy)
    copy.note(revision=None, recording=copy.state.recording if is_recording else None)
    downloads = home.staging / f"{name}.downloads"
    try:
        _remove_trees(copy.unfinished_work())
        arrived = _download(cluster, catalog, wanted, downloads)
        if is_erasure := any(_tells_of_erasure(copy, path) for path in (*wanted, *surplus)):
            _drop_what_was_derived(copy)
        with committing(home, name):
            # In the order of a landing, since readers take no lock: data, its log, the ledger.
            _remove(copy, sorted(filter(is_delta_log, surplus), reverse=True))
            for path in sorted(wanted, key=lambda p: (is_delta_log(p), is_blob(p), p)):
                _make_folder((home.root / path).parent)
                move_into_place(arrived[path], home.root / path)
            store_local_rows(home, name, committed.rows)
            _remove(copy, sorted(surplus, key=is_blob))
    finally:
        _remove_trees([downloads])
    if is_erasure:
        from pdpp_pipeline.store.inventory import compact_ledger

        compact_ledger(home)
    if not is_recording:
        copy.note(revision=committed.revision)


def _recorded_here(copy: WorkingCopy, present: Files) -> set[str]:
    """These wait for this machine's next lease, since another try may cost a login."""
    return present.keys() & copy.files_of_run(copy.state.recording or "", with_work=True).keys()


def end_connector(copy: WorkingCopy) -> None:
    """One whose runtime died here would go on writing into the folder that is being restored."""
    if (run_id := copy.state.recording) is not None:
        from pdpp_pipeline.runs.process.child import end_orphan
        from pdpp_pipeline.store.traces.store import Trace

        trace = Trace(copy.home, run_id)
        if trace.beside("run.json").exists() and (process := trace.notes().process):
            end_orphan(process)


def _download(cluster: Cluster, catalog: Catalog, paths: list[str], into: Path) -> dict[str, Path]:
    if not paths:
        return {}
    from pdpp_pipeline.operations.cluster.bucket import side_by_side

    bucket, targets = cluster.bucket, {path: into / str(n) for n, path in enumerate(paths)}

    def fetch(path: str) -> None:
        entry, target = catalog[path], targets[path]
        target.touch(mode=0o700 if entry.executable else 0o600)
        with target.open("wb") as file:
            file.writelines(bucket.checked_blocks(entry.pieces))
        os.utime(target, ns=(entry.modified_ns, entry.modified_ns))

    into.mkdir(mode=0o700)
    side_by_side(fetch, paths)
    return targets


def _tells_of_erasure(copy: WorkingCopy, path: str) -> bool:
    """Forgetting is journalled, unless all goes. A connection's first run never expires."""
    if path == copy.path_of(copy.home.journal(copy.name)):
        return True
    is_first_run = f"/{copy.name}-000001-" in path and path.endswith(".manifest.json")
    return is_first_run and (copy.home.root / path).exists()


def _drop_what_was_derived(copy: WorkingCopy) -> None:
    from pdpp_pipeline.joins.cache import remove_joined
    from pdpp_pipeline.reading.index import remove_index
    from pdpp_pipeline.reading.semantic.vectors import remove_vectors

    remove_vectors(copy.home, copy.name)
    remove_index(copy.home, copy.name)
    remove_joined(copy.home, copy.name)
    with open_ledger(copy.home, copy.name, write=True) as ledger:
        ledger.clear(schema.summaries)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.unlink(missing_ok=True)  # A connector may put a folder where it had a file.
        folder.mkdir(mode=0o700, exist_ok=True)


def _remove(copy: WorkingCopy, paths: list[str]) -> None:
    home = copy.home
    for path in paths:
        file = home.root / path
        if file.is_dir() or (is_blob(path) and any(home.blobs.glob(f"uses/*/{file.name}"))):
            continue
        file.unlink(missing_ok=True)
        # An empty folder would pass for a table. Those that connections share stay.
        for folder in Path(path).parents:
            if copy.name in folder.parts[1:]:
                with suppress(OSError):
                    (home.root / folder).rmdir()


def _remove_trees(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            remove_folder(path)
        else:
            path.unlink(missing_ok=True)
