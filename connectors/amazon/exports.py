"""Reads a source into batches of rows, and hands each order to the history with its rank."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

import msgspec

from ..kit import Entry, InputError, Source, encode
from ..kit.money import BadValue
from ..kit.shapes import Unknown
from ..kit.tables import Form, report_cell, unknown_cell
from ..kit.unrecognised import Owner
from . import layout
from .cells import Cells, Part
from .digital import PARTS, DigitalJoin
from .files import RawRow, open_rows
from .history import ORIGIN, History
from .lines import (
    Line,
    Refund,
    UnknownStatus,
    completed_refund,
    digital_line,
    retail_line,
    shipments_that_differ,
    whole_items,
)
from .records import keyed_items, refund_record

_ROWS_PER_PROGRESS = 50_000
_STAGING = "CREATE TEMP TABLE IF NOT EXISTS staged (batch TEXT, order_id TEXT, line BLOB)"
_decode_line = msgspec.json.Decoder(Line).decode


@dataclass
class Batch:
    """Files of one export whose rows add up, such as the numbered parts of its order history."""

    name: str
    root: str
    latest: str = ""
    final_rows: int = 0  # Those that are no longer in flight.
    damaged: bool = False
    short_orders: set[str] = field(default_factory=set)  # Those with a rejected row.
    refunds: dict[str, list[Refund]] = field(default_factory=lambda: defaultdict(list))
    digital: DigitalJoin = field(default_factory=DigitalJoin)


class Reader:
    def __init__(self, history: History, source: Source) -> None:
        self._history, self._source = history, source
        self._run, self._db = history.run, history.db
        self._batches: dict[str, Batch] = {}
        self._unrecognised = source.unrecognised

    def read(self) -> bool:
        self._db.execute(_STAGING)
        for entry in self._source.entries():
            try:
                self._read_file(entry)
            except InputError as error:
                self._source.problem(error)
        for batch in self._batches.values():
            self._take(batch, layout.DIGITAL, batch.digital.rows())
            if item := batch.digital.lacks_payments():
                problem = "no Digital Orders Monetary.csv is beside it, so its orders have no total"
                self._gap("orders", "missing_file", item, problem)
        self._merge()
        self._db.execute("DELETE FROM staged")
        return bool(self._batches)

    def _read_file(self, entry: Entry) -> None:
        is_additional = layout.is_additional(entry.name)
        opened = None if is_additional else open_rows(self._run, entry, self._unrecognised)
        if opened is None:
            self._report_file(entry)
            return
        form, rows = opened
        if form is layout.DIGITAL_RETURNS or (
            form in (layout.DIGITAL, *PARTS) and "return" in entry.base_name.lower()
        ):
            self._run.left_out("refunds", "digital_return", sum(1 for _ in rows))
            return
        name = layout.batch_of(entry.name)
        batch = self._batches.setdefault(name, Batch(name, layout.root_of(entry.name)))
        if form not in (layout.REFUNDS, layout.RETURNS):
            self._history.note_order_file(name)
        (before,) = self._db.execute("SELECT coalesce(max(rowid), 0) FROM staged").fetchone()
        try:
            read, rejected = self._take(batch, form, rows)
        except InputError as error:
            batch.damaged = True
            if error.code == "damaged_archive":  # Its checksum speaks against every row.
                self._db.execute("DELETE FROM staged WHERE rowid > ?", (before,))
            raise
        self._run.progress(f"{entry.name}: {read} rows read, {rejected} of them rejected")

    def _report_file(self, entry: Entry) -> None:
        if reason := layout.why_left_out(entry.name):
            self._run.left_out("orders", f"{reason}_file")
        elif self._batches or layout.is_in_an_export(entry.name):
            self._unrecognised.keep_file(entry)
        else:
            self._unrecognised.name_file(entry.name, self._source.name)

    def _report(self, parts: Iterable[Part], owner: Owner) -> None:
        for path, value, place in parts:
            self._unrecognised.file, _, line = place.rpartition(", ")
            report_cell(self._unrecognised, Unknown(path, value), line, owner)

    def _take(self, batch: Batch, form: Form, rows: Iterable[RawRow]) -> tuple[int, int]:
        stream = "refunds" if form is layout.REFUNDS else "order_items"
        read = rejected = 0
        for read, row in enumerate(rows, 1):
            cells = Cells(row.cells, row.spelling)
            try:
                if row.problem:
                    raise BadValue(row.problem)
                self._take_row(batch, form, row, cells)
            except BadValue as error:
                rejected += 1
                batch.short_orders.add(cells.code("Order ID") or "")
                reason = "unknown_status" if isinstance(error, UnknownStatus) else "malformed_row"
                self._gap(stream, reason, row, f"{error}. The row was not stored")
                self._report([Part("row", row.content, row.place)], (stream, {}))
            else:
                if cells.faults:
                    problem = f"{'; '.join(cells.faults)}. The row was stored without it"
                    self._gap(stream, "unreadable_value", row, problem)
            if read % _ROWS_PER_PROGRESS == 0:
                self._run.progress(f"Reading {batch.name}", count=read)
        return read, rejected

    def _gap(self, stream: str, reason: str, row: RawRow, problem: str) -> None:
        message = f"{row.place}: {problem}. Use the file as it was downloaded, or correct it."
        self._run.skip(stream, reason, message, ground=self._source.name, locator=row.place)

    def _take_row(self, batch: Batch, form: Form, row: RawRow, cells: Cells) -> None:
        if form in PARTS:
            batch.digital.add(form, row)
        elif form is layout.RETURNS:
            if asin := cells.asin():
                self._history.add_return(cells.order_id(), asin)
                self._report(row.unknown, ("orders", {"id": cells.order_id()}))
            else:
                self._run.left_out("order_items", "return_without_asin")
        elif form is layout.REFUNDS:
            if refund := completed_refund(cells):
                batch.refunds[refund.order_id].append(refund)
                batch.latest = max(batch.latest, refund.refunded)
                self._report(row.unknown, ("refunds", refund_record(refund)))
            else:
                self._run.left_out("refunds", "not_completed")
        else:
            line = retail_line(cells) if form is layout.RETAIL else digital_line(cells)
            unreadable = (unknown_cell(*cell) for cell in cells.unreadable.items())
            line.unknown = [*row.unknown, *(Part(*cell, row.place) for cell in unreadable)]
            batch.latest = max(batch.latest, line.ordered or "", line.shipped or "")
            batch.final_rows += line.status != "Authorized"
            staged = (batch.name, line.order_id, encode(line))
            self._db.execute("INSERT INTO staged VALUES (?, ?, ?)", staged)

    def _rank(self, batch: Batch) -> str:
        """Dates inside the export decide. File times mislead, so they only break a full tie."""
        export = max(b.latest for b in self._batches.values() if b.root == batch.root)
        saved = max(0, *(file.modified for file in self._source.files))
        return (
            f"{batch.latest:20} {export:20} {batch.final_rows:09} {saved:016.3f} "
            f"{ORIGIN}{self._source.fingerprint[:16]} {batch.name}"
        )

    def _orders(self) -> Iterator[tuple[Batch, list[Line]]]:
        staged = self._db.execute("SELECT * FROM staged ORDER BY batch, order_id, rowid")
        for (name, _), rows in groupby(staged, itemgetter(0, 1)):
            yield self._batches[name], whole_items([_decode_line(row[2]) for row in rows])

    def _merge(self) -> None:
        ranks = {name: self._rank(batch) for name, batch in self._batches.items()}
        differing: dict[str, int] = defaultdict(int)
        for batch, lines in self._orders():
            if any(line.unknown for line in lines):
                for key, line in list(keyed_items(lines)):
                    self._report(line.unknown, ("order_items", {"id": key}))
                    line.unknown = []
            row_lost = lines[0].order_id in batch.short_orders
            # What may lack rows never replaces an order that was read whole.
            rank = f"{not (row_lost or batch.damaged):d} {ranks[batch.name]}"
            self._history.add_order(lines, rank, batch.name, row_lost=row_lost)
            differing[batch.name] += shipments_that_differ(lines)
        for name, count in differing.items():
            if count:
                self._run.progress(
                    f"{name}: the items of {count} shipments do not add up to their Shipment "
                    "Item Subtotal. If the file was edited, rows may be missing."
                )
        for batch in self._batches.values():
            for order_id, refunds in batch.refunds.items():
                whole = not batch.damaged and order_id not in batch.short_orders
                self._history.add_refunds(refunds, f"{whole:d} {ranks[batch.name]}")
