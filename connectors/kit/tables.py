"""CSV as people and spreadsheets save it. `docs/kit-tables.md` is the guide."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .archives import Entry
from .errors import InputError, cut_off
from .shapes import Unknown
from .text import decode_text, open_text
from .unrecognised import Owner, Reading

_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 50
_MAX_CELL_CHARS = 64 << 20
_SEP_LINE = re.compile(r'"?sep=(.)', re.IGNORECASE)
_PLAIN_HEADING = re.compile(r"(?!.*\d{4})[\w#&/()-]{1,30}(?: [\w#&/()-]{1,30}){0,5}")
_WORD = re.compile(r"[a-z][a-z.-]+")
_FLAGS = ("yes", "no", "true", "false")
_TOTAL = re.compile(r"(grand |sub ?)?(totals?|sum):?", re.IGNORECASE)


def fold(name: str) -> str:
    """A heading or keyword without its case, spaces and punctuation: `Order ID` is `orderid`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


@dataclass(frozen=True)
class Form:
    """A kind of table. A file has this form when its header has every `required` column."""

    name: str
    required: Sequence[str]
    optional: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)  # Another heading, to ours.
    # For a form with no header: accepts a row of data. The columns are then in the order given.
    first_row: Callable[[list[str]], bool] | None = None
    left_out: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Columns, by reason.

    def positions(self, headings: Iterable[str]) -> dict[str, int]:
        """Where the columns that this form knows are. Of two with one name, the first counts."""
        known = {fold(name): name for name in (*self.required, *self.optional)}
        known |= {fold(alias): name for alias, name in self.aliases.items()}
        found: dict[str, int] = {}
        for position, heading in enumerate(headings):
            if name := known.get(fold(heading)):
                found.setdefault(name, position)
        return found

    def unknown(self, headings: Sequence[str]) -> dict[int, str]:
        """The headings that are neither read nor left out, by position."""
        read = set(self.positions(headings).values())
        left_out = {fold(name) for names in self.left_out.values() for name in names}
        return {
            position: heading
            for position, heading in enumerate(headings)
            if position not in read and fold(heading) not in left_out
        }


def unknown_cell(heading: str, value: object) -> Unknown:
    """Paths are shown in Dagster, so a heading that may be content goes with the value."""
    if _PLAIN_HEADING.fullmatch(heading):
        return Unknown(f"column.{heading}", value)
    return Unknown("column.*", {heading: value} if heading else value)


def report_cell(reading: Reading, part: Unknown, place: str, row: Owner) -> None:
    """People type single words into spreadsheets, which `note` would take for codes."""
    text = part.value.lower() if isinstance(part.value, str) else ""
    is_word = _WORD.fullmatch(text) and text not in _FLAGS
    (reading.keep if is_word else reading.note)(*part, place, row)


class Header(NamedTuple):
    form: Form
    delimiter: str
    positions: dict[str, int]
    width: int
    lines_before_data: int
    headings: Sequence[str] = ()


class Line(NamedTuple):
    """One record, which may run over several lines of the file."""

    number: int  # Of its first line, from 1, as an editor shows it.
    cells: dict[str, str]  # Every column of the form, trimmed. One that the file lacks is "".
    values: list[str]  # As written, for repairs.
    problem: str | None  # Why the cells cannot be trusted.


def find_header(head: bytes, forms: Sequence[Form]) -> Header | None:
    """The first line near the top that fits a form. Earlier forms win."""
    for number, delimiter, values in _candidates(head):
        for form in forms:
            if form.first_row is None:
                positions = form.positions(values)
                if all(name in positions for name in form.required):
                    width = _width(values)
                    return Header(form, delimiter, positions, width, number, values[:width])
            elif len(values) >= len(form.required) and form.first_row(values):
                names = (*form.required, *form.optional)
                positions = {name: position for position, name in enumerate(names)}
                return Header(form, delimiter, positions, len(names), number - 1)
    return None


def missing_columns(head: bytes, forms: Sequence[Form]) -> tuple[Form, list[str]] | None:
    """For a file that fits no form: the form of which it has most columns, and what it lacks."""
    best, most = None, 0
    for _, _, values in _candidates(head):
        for form in forms:
            found = {} if form.first_row else form.positions(values)
            lacking = [name for name in form.required if name not in found]
            if lacking and len(found) > max(most, 2 * len(lacking)):
                best, most = (form, lacking), len(found)
    return best


def _candidates(head: bytes) -> Iterator[tuple[int, str, list[str]]]:
    delimiters = _DELIMITERS
    lines = islice(io.StringIO(decode_text(head), newline=""), _LINES_SEARCHED)
    for number, line in enumerate(lines, 1):
        if declared := _SEP_LINE.match(line):
            delimiters = declared[1] + _DELIMITERS
            continue
        for delimiter in delimiters:
            if delimiter in line and delimiter not in '"\r ':
                yield number, delimiter, [value.strip() for value in _split(line, delimiter)]


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _width(values: list[str]) -> int:
    """The number of values, without empty ones at the end."""
    width = len(values)
    while width and not values[width - 1].strip():
        width -= 1
    return width


class Table:
    """The records under a header. It can be gone through any number of times."""

    def __init__(self, path: Path, place: str, header: Header) -> None:
        self.place, self.header, self.form = place, header, header.form
        self.total_rows = 0  # Rows of sums that someone added, seen in the last pass.
        self._path = path
        self._unknown = self.form.unknown(header.headings)

    def has(self, column: str) -> bool:
        return column in self.header.positions

    def unknown(self, line: Line) -> list[Unknown]:
        """Its filled cells under a heading that the form does not name, or under none."""
        width, values = self.header.width, line.values
        if not (self._unknown or any(values[width:])):
            return []
        positions = (*self._unknown, *range(width, len(values)))
        return [
            unknown_cell(self._unknown.get(at, ""), values[at].strip())
            for at in positions
            if at < len(values) and values[at].strip()
        ]

    def text(self, line: Line) -> str:
        """The record as one text, for keeping one that cannot be read."""
        return self.header.delimiter.join(line.values[: _width(line.values)]).strip()

    def above_header(self) -> Iterator[Line]:
        """Titles and notes. One that looks like a row of data has a `problem`."""
        count = self.header.lines_before_data - bool(self.header.headings)
        with self._path.open("rb") as file:
            lines = list(islice(open_text(file), count))
        for number, text in enumerate(lines, 1):
            values = _split(text, self.header.delimiter)
            filled = [value for value in values if value.strip()]
            if filled and not (_SEP_LINE.match(text) or text.startswith("```")):
                is_row = len(filled) >= len(self.form.required) and re.search(r"\d\.\d", text)
                yield Line(number, {}, values, "it stands above the header" if is_row else None)

    def __iter__(self) -> Iterator[Line]:
        header = self.header
        absent = dict.fromkeys((*self.form.required, *self.form.optional), "")
        needed = 1 + max(header.positions[name] for name in self.form.required)
        first_column, first_position = next(iter(header.positions.items()))
        first_heading = fold(first_column)
        self.total_rows = 0
        for number, values, problem in self._records():
            trimmed = [value.strip() for value in values]
            first = next(filter(None, trimmed), "")
            if not problem and (not first or (first.startswith("```") and len(values) == 1)):
                continue
            if _TOTAL.fullmatch(first) and not any(map(_is_words, trimmed)):
                self.total_rows += 1
                continue
            if len(values) < needed or (len(values) > header.width < _width(values)):
                problem = problem or f"it has {len(values)} fields under {header.width} headings"
            trimmed += [""] * (header.width - len(trimmed))
            if self._repeats_header(trimmed, trimmed[first_position], first_heading):
                continue
            cells = absent | {name: trimmed[at] for name, at in header.positions.items()}
            yield Line(number, cells, values, problem)

    def _repeats_header(self, values: list[str], first: str, first_heading: str) -> bool:
        """Files that were pasted together have a header each."""
        return (
            first[:1].lower() in (first_heading[:1], "\ufeff")
            and self.form.positions(values) == self.header.positions
        )

    def _records(self) -> Iterator[tuple[int, list[str], str | None]]:
        csv.field_size_limit(_MAX_CELL_CHARS)
        delimiter = self.header.delimiter
        number = self.header.lines_before_data + 1
        taken: list[str] = []
        ended = False

        def lines(text: Iterable[str]) -> Iterator[str]:
            nonlocal ended
            for line in islice(text, self.header.lines_before_data, None):
                taken.append(line)
                yield line
            ended = True

        with self._path.open("rb") as file:
            # Strict, because a stray quote would otherwise join two records without a sign.
            reader = csv.reader(
                lines(open_text(file)), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            while True:
                try:
                    yield number, next(reader), None
                except StopIteration:
                    return
                except csv.Error:
                    if ended:
                        where = f"inside the quotes opened in the record at line {number}"
                        raise cut_off(self.place, where) from None
                    if len(taken) == 1 and len(taken[0]) < _MAX_CELL_CHARS:
                        yield number, _split(taken[0], delimiter), None
                    else:
                        last = number + len(taken) - 1
                        problem = f"a quote is not closed, which spoils it to line {last}"
                        yield number, ["".join(taken)], problem
                number += len(taken)
                taken.clear()


def _is_words(cell: str) -> bool:
    return sum(map(str.isalpha, cell)) > len("USD") and not _TOTAL.fullmatch(cell)


@contextmanager
def open_table(entry: Entry, header: Header, scratch: Path | None = None) -> Iterator[Table]:
    """A member of an archive is copied to `scratch`, as spellings are decided in a first pass."""
    with entry.on_disk(scratch) as path:
        yield Table(path, entry.name, header)


def lacks_columns(place: str, form: Form, lacking: list[str]) -> InputError:
    return InputError(
        "missing_column",
        place,
        f"it looks like {form.name}, but has no column {' or '.join(map(repr, lacking))}. "
        "Use the file as it was downloaded.",
    )
