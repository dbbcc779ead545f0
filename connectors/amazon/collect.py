"""One run: read the new exports, merge them into the history, and send what changed."""

from ..kit import InputError, Run, open_index, read_sources
from .exports import Reader
from .history import SCHEMA, History
from .layout import never_opened, source_of
from .proofs import prove

_EXPECTED = 'Amazon\'s "Your Orders" export: its zip, its unpacked folder or its order history'


def collect(run: Run) -> None:
    path = run.options["path"]
    with open_index(run, SCHEMA) as index:
        history = History(index)
        read_sources(
            index,
            path,
            lambda source: Reader(history, source).read(),
            expected=_EXPECTED,
            skip=never_opened,
            group=source_of,
        )
        if not run.failures and not history.has_order_file():
            problem = (
                f"it has refunds or returns but no orders. Point the connection at {_EXPECTED}."
            )
            run.fail_later(InputError("no_input", path, problem))
        history.derive_records()
        prove(history)
        history.rows.publish()
