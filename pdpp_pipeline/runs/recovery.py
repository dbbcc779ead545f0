"""Finishing what a crash left, and meeting a changed manifest, before anything else happens."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pdpp_pipeline.errors import BusyError, PdppError, UsageError, storage_errors
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import remove_folder
from pdpp_pipeline.home.locks import committing, locked
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.runs.commit import close_run, commit_run
from pdpp_pipeline.runs.expiry import finish_expiry
from pdpp_pipeline.runs.intake import layouts_of
from pdpp_pipeline.runs.pending import rebuild_marker, run_marker
from pdpp_pipeline.runs.process.child import end_orphan
from pdpp_pipeline.runs.rebuild import rebuild, rebuild_folder
from pdpp_pipeline.store.lake.delta import DamagedTable
from pdpp_pipeline.store.lake.layout import Layout
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import last_sequence, run_at
from pdpp_pipeline.store.ledger.streams import stream_facts
from pdpp_pipeline.store.traces.store import Trace, sequence_of, traces_of


def recover_if_free(home: Home, name: str) -> None:
    """For commands that only read: they go on, whatever happens here."""
    try:
        with storage_errors(home.root), locked(home, name, wait=0):
            recover(home, name, lambda text: print(text, file=sys.stderr))
    except BusyError:
        return
    except PdppError as error:
        print(f"The interrupted work on {name} is still unfinished: {error}", file=sys.stderr)


def recover(home: Home, name: str, inform: Callable[[str], None]) -> None:
    """The caller holds the lock."""
    finish_expiry(home, name)
    remove_folder(rebuild_folder(home, name))
    if rebuild_marker(home, name).exists():
        inform(f"Finishing the interrupted rebuild of {name}.")
        connection = load_connections(home, [name])[name]
        rebuild(home, name, None if isinstance(connection, UsageError) else connection.manifest)
    marker = run_marker(home, name)
    if not marker.exists():
        return
    trace = Trace(home, marker.read_text())
    with open_ledger(home, name) as ledger:
        is_committed = run_at(ledger, sequence_of(trace.run_id)) is not None
    notes = trace.notes() if trace.beside("run.json").exists() else None
    if notes is None or (notes.kind == "import" and notes.ending is None):
        # No connector was started, and the file that was being copied is still the owner's.
        for leftover in home.traces.glob(f"{trace.run_id}.*"):
            leftover.unlink()
    elif not is_committed:
        inform(f"Finishing the interrupted run {trace.run_id} from its trace.")
        if notes.process is not None and notes.ending is None:
            end_orphan(notes.process)
        commit_run(trace, notes)
    close_run(home, name)


def bring_up_to_date(connection: Connection, inform: Callable[[str], None]) -> None:
    """Before a run lands. The caller holds the lock."""
    home, name = connection.home, connection.name
    recover(home, name, inform)
    if reason := _reason_to_rebuild(connection):
        inform(f"Rebuilding {name} from its traces, since {reason}.")
        rebuild(home, name, connection.manifest)


@contextmanager
def ready_for_audit(connection: Connection, inform: Callable[[str], None]) -> Iterator[None]:
    """Meets a changed manifest, but fixes no damage: the audit must report that."""
    tables = Tables(connection.home.lake / connection.name)
    layouts = layouts_of(connection.manifest)
    try:
        if any(_differs(tables.live(stream).layout, new) for stream, new in layouts.items()):
            with locked(connection.home, connection.name, wait=0):
                bring_up_to_date(connection, inform)
    except (BusyError, DamagedTable):
        pass
    with committing(connection.home, connection.name):
        yield


def _differs(stored: Layout | None, new: Layout) -> bool:
    """The order of the fields counts too: files of one table must agree."""
    return stored is not None and stored != new


def _reason_to_rebuild(connection: Connection) -> str | None:
    tables = Tables(connection.home.lake / connection.name)
    with open_ledger(connection.home, connection.name) as ledger:
        known_runs, facts = last_sequence(ledger), stream_facts(ledger)
    if not known_runs and traces_of(connection.home, connection.name):
        return "the ledger does not know its runs"
    for stream, layout in layouts_of(connection.manifest).items():
        table = tables.live(stream)
        if _differs(table.layout, layout):
            return f"the manifest changed how {stream} is stored"
        if table.last_landed > known_runs:
            return "the ledger is behind its tables"
        if not table.exists and stream in facts and facts[stream].lost:
            return f"the manifest now declares {stream}"
        if not table.exists and stream in facts and facts[stream].total.growth:
            return f"the table of {stream} is gone"
    return None
