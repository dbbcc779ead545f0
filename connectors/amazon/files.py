"""Recognises one file by its header, and gives its rows, whether it is CSV or JSON."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..kit import Entry, InputError, Reading, Run, decode_text, json_items
from ..kit.errors import cut_off
from ..kit.shapes import Unknown
from ..kit.tables import (
    Form,
    Header,
    find_header,
    lacks_columns,
    missing_columns,
    open_table,
    unknown_cell,
)
from .cells import Part, Spelling, is_null
from .layout import DIGITAL_RETURNS, FORMS, OTHER_FORMATS, RETAIL_SIGN, must_be_read

_JSON_LIST = re.compile(r"\s*\[\s*[{\]]")
_JSON_KEY = re.compile(r'"([^"\\]{1,60})"\s*:')
_NOTHING = re.compile(r"\W*(no (data|records?)\b.{0,80}|\[\s*\])\W*", re.IGNORECASE)


class RawRow(NamedTuple):
    place: str
    cells: dict[str, str]
    spelling: Spelling
    problem: str | None
    content: object = None  # As written, to be kept if the row cannot be read.
    unknown: Sequence[Part] = ()


def open_rows(
    run: Run, entry: Entry, unrecognised: Reading
) -> tuple[Form, Iterator[RawRow]] | None:
    """None for a file that holds nothing of ours."""
    head = decode_text(entry.head)
    spelling = Spelling(entry.name, run.options.get("date_order"))
    by_name = must_be_read(entry.base_name) and "return" not in entry.base_name.lower()
    forms = [form for form in FORMS if not (by_name and form is DIGITAL_RETURNS)]
    if _JSON_LIST.match(head):
        keys = list(dict.fromkeys(_JSON_KEY.findall(head)))
        for form in forms:
            if form.positions(keys).keys() >= set(form.required):
                return form, _json_rows(entry, form, spelling)
    elif header := find_header(entry.head, forms):
        return header.form, _csv_rows(run, entry, header, spelling, unrecognised)
    _refuse_if_it_matters(entry, head)
    return None


def _refuse_if_it_matters(entry: Entry, head: str) -> None:
    if other := find_header(entry.head, OTHER_FORMATS):
        raise InputError(
            "wrong_input",
            entry.name,
            f"this is {other.form.name}, which is another format. Move it away, and use the "
            '"Your Orders" export from Amazon\'s Request Your Data page.',
        )
    needed = must_be_read(entry.base_name) or find_header(entry.head, [RETAIL_SIGN])
    if not needed or (len(head) < 200 and _NOTHING.fullmatch(head)):
        return
    if not head.strip():
        raise cut_off(entry.name, "before its header")
    if nearly := missing_columns(entry.head, FORMS):
        raise lacks_columns(entry.name, *nearly)
    raise InputError(
        "unknown_header",
        entry.name,
        "it has no header with Amazon's English column names, such as Order ID. Use the file as "
        "it was downloaded.",
    )


def _csv_rows(
    run: Run, entry: Entry, header: Header, spelling: Spelling, unrecognised: Reading
) -> Iterator[RawRow]:
    with open_table(entry, header, run.work_dir) as table:
        last = 0
        cut = False
        try:
            for line in table:
                spelling.see(line.cells, line.number)
                last = line.number
        except InputError:  # The second pass raises it again, after the rows before the cut.
            cut = True
        spelling.dates.decide()
        for line in table.above_header():
            if line.problem:
                place = f"{entry.name}, line {line.number}"
                yield RawRow(place, {}, spelling, line.problem, line.values)
            else:
                unrecognised.file = entry.name
                unrecognised.keep("line above the header", table.text(line), f"line {line.number}")
        for line in table:
            problem = line.problem
            if 0 < len(line.values) < header.width:  # Amazon fills every cell.
                if line.number == last and not cut:
                    raise cut_off(entry.name, f"in the record at line {last}")
                problem = f"it has {len(line.values)} fields under {header.width} headings"
            place = f"{entry.name}, line {line.number}"
            unknown = _parts(table.unknown(line), place)
            yield RawRow(place, line.cells, spelling, problem, line.values, unknown)
        run.left_out("order_items", "row_of_sums", table.total_rows)


def _json_rows(entry: Entry, form: Form, spelling: Spelling) -> Iterator[RawRow]:
    spelling.amounts.see("0.5")  # JSON has only the decimal point.
    keys: list[str] = []
    positions: dict[str, int] = {}
    unknown_keys: list[str] = []
    for number, item, _ in json_items(entry.text(), entry.name, parse_float=str):
        place = f"{entry.name}, item {number}"
        if not isinstance(item, dict):
            yield RawRow(place, {}, spelling, "it is no JSON object", item)
            continue
        if list(item) != keys:
            keys = list(item)
            positions = form.positions(keys)
            unknown_keys = list(form.unknown(keys).values())
        values = ["" if value is None else str(value).strip() for value in item.values()]
        cells = {name: values[at] for name, at in positions.items()}
        unknown = _parts([unknown_cell(key, item[key]) for key in unknown_keys], place)
        yield RawRow(place, cells, spelling, None, item, unknown)


def _parts(cells: list[Unknown], place: str) -> list[Part]:
    return [
        Part(path, value, place)
        for path, value in cells
        if not (isinstance(value, str) and is_null(value))
    ]
