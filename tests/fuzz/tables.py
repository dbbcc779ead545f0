"""CSV: the kit's table reader, and Amazon's connector on top of it."""

import io
import re

from pdpp_pipeline.connectors.amazon.layout import FORMS
from pdpp_pipeline.connectors.kit import decode_text, tables
from pdpp_pipeline.connectors.kit.archives import HEAD_BYTES
from tests.fuzz.connector import Collected, fixtures
from tests.fuzz.driver import Target

WORDS = [
    *(b'""', b'","', b',"', b'"\n', b",,", b"|", b"sep=;\n", b"sep=", b"Total", b"```", b" and "),
    *(
        b"1.234",
        b"1,234",
        b'"1,234.5"',
        b"(5.00)",
        b"--5",
        b"5-",
        b"1E+99",
        b"USD",
        b"\xe2\x82\xac",
    ),
    *(b"99999999999999.99", b"999999999999999", b"1 ", b"1,", b"111,", b"13/01/2025", b"45000.5"),
    *(b"02/30/2025", b"01/01/1970", b"12/31/2199", b"0001-01-01", b"9999-12-31T23:59:59-23:59"),
    *(b"Jan 5, 2025", b" 25:61", b"PAYMENT ", b"THANK YOU", b"Pending", b"Not Available"),
]


def records_in(path, forms):
    """How many records the table has, having checked that no line with a word in it is dropped."""
    data = path.read_bytes()
    header = tables.find_header(data[:HEAD_BYTES], forms)
    table = tables.Table(path, "fuzz", header)
    records = list(table)
    assert records == list(table), "a second pass differs"
    lines = dict(enumerate(io.StringIO(decode_text(data), newline=""), 1))
    for record in records:
        more = len(re.findall(r"\r\n?|\n", ",".join(record.values).rstrip("\r\n")))
        spoiled = re.search(r"spoils it to line (\d+)", record.problem or "")
        last = int(spoiled[1]) if spoiled else record.number + more
        for number in range(record.number, last + 1):
            del lines[number]
    headings = [tables.fold(name) for name in header.form.required]
    dropped = [
        line
        for number, line in lines.items()
        if number > header.lines_before_data and (words := tables.fold(line)) and "```" not in line
        if not (table.total_rows or any(name in words for name in headings))
    ]
    assert not dropped, "a line is in no record"
    return len(records) + table.total_rows + sum(bool(x.problem) for x in table.above_header())


def check_amazon(data, _, folder):
    run = Collected("amazon", "Order History.csv", data, folder)
    if not run.failures and tables.find_header(data[:HEAD_BYTES], FORMS):
        records = records_in(run.path, FORMS)
        items = len(run.rows("order_items"))
        assert items <= records
        is_retail = b"Total Amount" in data[:1000] or b"Total Owed" in data[:1000]
        if is_retail and not run.skips:
            assert items + run.left_out.total() >= records, "a row is lost"


AMAZON_CSV = Target(check_amazon, fixtures("amazon", "*.csv"), WORDS)
