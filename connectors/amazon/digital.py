"""Joins the three digital files of the older layout into rows like those of the newer."""

from collections import defaultdict
from collections.abc import Iterator

from ..kit.tables import Form
from .cells import Cells
from .files import RawRow
from .layout import DIGITAL_ITEMS, DIGITAL_MONEY, DIGITAL_PACKETS

PARTS = (DIGITAL_ITEMS, DIGITAL_MONEY, DIGITAL_PACKETS)
_ITEM_ID = "Digital Order Item ID"


class DigitalJoin:
    def __init__(self) -> None:
        self._packets: dict[str, dict[str, list[RawRow]]] = defaultdict(lambda: defaultdict(list))

    def add(self, form: Form, row: RawRow) -> None:
        cells = Cells(row.cells, row.spelling)
        stated = {column: text for column in row.cells if (text := cells.text(column))}
        packet = stated.get("Delivery Packet Id") or row.place
        self._packets[packet][form.name].append(row._replace(cells=stated))

    def lacks_payments(self) -> RawRow | None:
        """The first row, if there are rows and not one payment."""
        if any(packet[DIGITAL_MONEY.name] for packet in self._packets.values()):
            return None
        return next(self.rows(), None)

    def rows(self) -> Iterator[RawRow]:
        for packet in self._packets.values():
            items, payments, deliveries = (packet[form.name] for form in PARTS)
            order = deliveries[0].cells if deliveries else {}
            of_order = (
                [part for delivery in deliveries for part in delivery.unknown] if items else []
            )
            by_id = {item.cells[_ITEM_ID]: item for item in items if _ITEM_ID in item.cells}
            unpaid = {item.place: item for item in items or deliveries[:1]}
            first = next(iter(unpaid.values()), None)
            for payment in payments:
                # A payment that names no item of its packet still counts toward the order.
                item = by_id.get(payment.cells.get(_ITEM_ID, ""), first)
                if item is None:
                    yield payment._replace(problem="no digital item or order has its packet's id")
                    continue
                unpaid.pop(item.place, None)
                cells = order | item.cells | payment.cells | _identity(item)
                unknown = [*of_order, *item.unknown, *payment.unknown]
                yield payment._replace(cells=cells, unknown=unknown)
            for item in unpaid.values():
                cells = order | item.cells | _identity(item)
                yield item._replace(cells=cells, unknown=[*of_order, *item.unknown])


def _identity(item: RawRow) -> dict[str, str]:
    return {_ITEM_ID: item.cells.get(_ITEM_ID) or item.place.rpartition("/")[2]}
