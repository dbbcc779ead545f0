"""Which files are Amazon's "Your Orders". No export names its account, but its orders tell."""

import re

from ..kit import Entry
from ..kit.recognition import Recogniser, Sign, beginning, depth_below
from ..kit.tables import Form, find_header
from . import layout

_ORDER_FORMS = (layout.RETAIL, layout.DIGITAL, layout.DIGITAL_ITEMS)
_SAMPLE_CHARS = 8 << 20
_COMPANIONS = (
    r"(?i)(Retail\.|Digital[-.](Order|Borrows)|Digital (Items|Orders|Content|Returns)|YourOrders\."
    r"|Your Amazon Orders/|Your Returns|Additional Data/|FileDescriptions|Refund Details"
    r"|Returns? (Status|Requests)).*"
)
_ORDER_ID = re.compile(r"\b[\dD]\d\d-\d{7}-\d{7}\b")
_JSON_KEY = re.compile(r'"([^"\\]{1,60})"\s*:')


def look(entry: Entry) -> Sign | None:
    start = beginning(entry)
    if not re.search(r"(?i)order\W?id", start) or layout.is_additional(entry.name):
        return None
    form = _form_of(entry, start)
    if form in layout.OTHER_FORMATS:
        return Sign(problem=f'it is {form.name}. Ask Amazon for the export "Your Orders".')
    if form is None and layout.must_be_read(entry.base_name):
        return Sign(problem="it lacks one of Amazon's columns. Use the file as it was downloaded.")
    if form not in _ORDER_FORMS:
        return None
    orders = set(_ORDER_ID.findall(entry.text().read(_SAMPLE_CHARS)))
    sign = Sign(what="Amazon orders", keys={"orders": sorted(orders)})
    sign.depth = depth_below(entry, layout.root_of(entry.name))
    sign.keys_are_complete = form is layout.RETAIL and sign.depth > 0
    sign.companions = _COMPANIONS if sign.depth else None
    return sign


def _form_of(entry: Entry, start: str) -> Form | None:
    if start.lstrip().startswith("["):
        keys = _JSON_KEY.findall(start)
        return next((f for f in layout.FORMS if f.positions(keys).keys() >= {*f.required}), None)
    header = find_header(entry.head, layout.FORMS)
    if header is None and _ORDER_ID.search(start):
        header = find_header(entry.head, layout.OTHER_FORMATS)
    return header.form if header else None


RECOGNISER = Recogniser(
    look, promising=r"Your Orders|Retail\.OrderHistory|Order History", skip=layout.never_opened
)
