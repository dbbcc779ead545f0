"""Tables and ledger are functions of the traces, so they forget by being made again from them."""

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.locks import committing
from pdpp_pipeline.operations.housekeeping.compaction import vacuum_tables
from pdpp_pipeline.operations.housekeeping.erasure import Erasure
from pdpp_pipeline.runs.pending import rebuild_marker
from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.store.inventory import manifest_of
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.cursors import clear_cursor
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import all_gaps
from pdpp_pipeline.store.ledger.runs import mark_archived
from pdpp_pipeline.store.ledger.status import status_of, store_status
from pdpp_pipeline.store.traces.store import sequence_of, traces_of

_DERIVED = (schema.runs, schema.cursors, schema.streams, schema.gaps, schema.totals, schema.years)


def rederive(home: Home, erasure: Erasure) -> None:
    """The caller holds the lock, and has taken it out of the traces."""
    name = erasure.connection
    with committing(home, name):  # An audit would otherwise meet a ledger that is half entered.
        write_file(rebuild_marker(home, name), b"")
        with open_ledger(home, name, write=True) as ledger:
            for table in (*_DERIVED, schema.summaries):
                ledger.clear(table)
            for fact in ("standing", "totals"):
                ledger.clear(schema.facts, name=fact)
        rebuild(home, name, manifest_of(home, name))
    with open_ledger(home, name, write=True) as ledger:
        for trace in traces_of(home, name):
            if trace.archive.exists():
                mark_archived(ledger, sequence_of(trace.run_id))
        status = status_of(ledger)  # No trace says that the owner resumed it, or was told.
        status.needs_owner = status.needs_owner if erasure.was_paused else None
        status.told = erasure.told
        store_status(ledger, status)
        if erasure.key is None and erasure.stream is not None:
            clear_cursor(ledger, erasure.stream)
            gaps = [gap for gap in all_gaps(ledger) if gap.gap.stream == erasure.stream]
            ledger.remove(schema.gaps, [{"id": gap.id} for gap in gaps])
    vacuum_tables(home, name, removed_before=None)
