"""One run: read the new exports and the site, merge them, and send what changed."""

from ..kit import InputError, Run, open_index, read_sources
from ..kit.browser import exports_optional
from .exports import Reader
from .history import SCHEMA, History
from .layout import never_opened, source_of
from .live.merge import merge
from .live.seen import has_seen_pages
from .live.visit import visit
from .proofs import FromPages, prove

_EXPECTED = 'Amazon\'s "Your Orders" export: its zip, its unpacked folder or its order history'


def collect(run: Run) -> None:
    path, is_live = run.options.get("path"), run.options.get("live")
    with open_index(run, SCHEMA) as index:
        history = History(index)
        with exports_optional(run):
            sources = read_sources(
                index,
                path,
                lambda source: Reader(history, source).read(),
                expected=_EXPECTED,
                skip=never_opened,
                group=source_of,
            )
        if not (is_live or run.failures or history.has_order_file()):
            problem = (
                f"it has refunds or returns but no orders. Point the connection at {_EXPECTED}."
            )
            run.fail_later(InputError("no_input", path or "the imported export", problem))
        history.derive_records()
        if is_live and not visit(index, history) and not sources:
            return
        prove(history, merge(index, history) if has_seen_pages(index) else FromPages())
        history.rows.publish()
