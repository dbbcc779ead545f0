import csv
import io
import random
from datetime import date

import pytest

from pdpp_pipeline.connectors.kit import InputError, walk
from pdpp_pipeline.connectors.kit.money import Amounts, BadValue, Dates, cents
from pdpp_pipeline.connectors.kit.tables import Form, find_header, missing_columns, open_table

FORM = Form("a ledger", ["Post Date", "Text", "Amount"], ["Memo"], {"Posted": "Post Date"})
BARE = Form("a bare ledger", FORM.required, first_row=lambda values: values[0][:1].isdigit())


@pytest.fixture
def read(tmp_path):
    def lines(text, encoding="utf-8", forms=(FORM,)):
        path = tmp_path / "a.csv"
        path.write_bytes(text.encode(encoding))
        for entry in walk(path):
            with open_table(entry, find_header(entry.head, forms)) as table:
                assert list(table) == list(table)
                return list(table)
        return None

    return lines


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ('Post Date,Text,Amount\n1/2/25,"é, b",-4.5,\n', 2),
        ("\ufeffsep=;\r\nPOST_DATE ;text;Amount\r\n1/2/25;é, b;-4.5\r\n;;\r\n", 3),
        ("My bank, 2025\r\rAmount\tText\tNote\tPosted\r \r-4.5\té, b\tx\t1/2/25", 5),
        ('```\nPost Date, Text, Amount\n1/2/25, "é, b" , -4.5\nTotal,,-4.5\n```\n', 3),
        ('Post Date,Text,Amount\nPost Date,Text,Amount\n1/2/25,"é, b",-4.5\n', 3),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_saved_table_reads_like_a_clean_one(read, text, number, encoding):
    (line,) = read(text, encoding)
    assert line.cells == {"Post Date": "1/2/25", "Text": "é, b", "Amount": "-4.5", "Memo": ""}
    assert (line.number, line.problem) == (number, None)


def test_a_table_without_a_header_keeps_its_first_row(read):
    assert [line.number for line in read("Title\n1/2/25,a,1\n1/3/25,b,2", forms=[BARE])] == [2, 3]


def test_bad_records_are_marked_and_the_rest_is_read(read):
    lines = read('Post Date,Text,Amount\n1,"a\nb",1\n2,a\n3,a,b,3\n4,"a,4\n5,"b",5\n6,Total,6\n')
    assert [(line.number, line.problem) for line in lines] == [
        (2, None),
        (4, "it has 2 fields under 3 headings"),
        (5, "it has 4 fields under 3 headings"),
        (6, "a quote is not closed, which spoils it to line 7"),
        (8, None),
    ]


def test_an_end_inside_quotes_is_a_cut_off_file(read):
    with pytest.raises(InputError, match=r"cut off.*line 2"):
        read('Post Date,Text,Amount\n1,"a')


def test_a_missing_column_is_named():
    assert missing_columns(b"Post Date,Text,Memo\n", [FORM]) == (FORM, ["Amount"])
    assert missing_columns(b"Name,Amount\n", [FORM]) is None


def test_any_text_survives_any_delimiter(read):
    rng = random.Random(1)
    for delimiter in ",;\t|":
        texts = ["<" + "".join(rng.choices('a,;\t|"\r\n é', k=9)) + ">" for _ in range(50)]
        out = io.StringIO()
        rows = [FORM.required, *(["1", text, "2"] for text in texts)]
        csv.writer(out, delimiter=delimiter).writerows(rows)
        assert [line.cells["Text"] for line in read(out.getvalue())] == texts


@pytest.mark.parametrize(
    ("value", "spellings"),
    [
        (-450, "-4.5|(4.50)|($4.50)|$4.50-|-$4.50|−4,5|'-4.5'|-4.5 USD|-4.5E+00|-4.4999999999999"),
        (123450, "1,234.5|1.234,50|1\xa0234,5|1'234.50|+1234.5|--1234.50|１２３４.５|USD 1234.5"),
        (123400, "1,234|1234.|1.234E+03"),
        (-4, "-.04|-0.04"),
        (12345600, "1,23,456.00"),
    ],
)
def test_amounts(value, spellings):
    assert {cents(text, currency="USD") for text in spellings.split("|")} == {value}


@pytest.mark.parametrize(
    "text", ["", "NaN", "n/a", "about 5", "1.2.3", "12,34.5", "(5", "-5-", "0.125", "1e30", "€5"]
)
def test_what_is_no_amount_is_refused(text):
    with pytest.raises(BadValue):
        cents(text, currency="USD")


def test_the_file_decides_what_a_point_means():
    amounts = Amounts()
    with pytest.raises(BadValue, match="ambiguous"):
        amounts.cents("1.234")
    amounts.see("4,5")
    assert amounts.cents("1.234") == 123400
    assert cents("1,200", places=0) == 1200


def read_dates(*texts, **settings):
    dates = Dates("a.csv", **settings)
    for line, text in enumerate(texts, 2):
        dates.see(text, line, in_order=True)
    return [dates.date(text) for text in texts]


def test_dates():
    texts = "2025-01-31|2025/1/31|20250131|1/31/25 0:00|31-Jan-25|January 31, 2025|45688"
    assert set(read_dates(*texts.split("|"))) == {date(2025, 1, 31)}
    assert read_dates("1/2/25", "31/1/25", usual="month_first")[0] == date(2025, 2, 1)
    assert read_dates("1/2/25", usual="month_first") == [date(2025, 1, 2)]
    assert read_dates("1.2.25", order="day_first") == [date(2025, 2, 1)]
    with pytest.raises(BadValue):
        read_dates("2/30/25")


@pytest.mark.parametrize(
    "texts", [["1.2.25"], ["13/1/25", "1/13/25"], ["3/2/25", "1/2/25", "9/1/25"]]
)
def test_ambiguous_dates_name_their_line(texts):
    with pytest.raises(InputError, match="line 2"):
        read_dates(*texts, usual="month_first")
