"""Numbers whose scale jumps between runs, as when cents become dollars."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain

import msgspec

from pdpp_pipeline.checks.field_names import has_word
from pdpp_pipeline.checks.findings import Outcome, Problem
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.names import quoted
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.layout import Column, Layout
from pdpp_pipeline.store.ledger.streams import Place
from pdpp_pipeline.store.traces.store import sequence_of

_BINS_A_DECADE = 5
_SMALLEST_FACTOR = 40  # Seconds to minutes is 60. A dear month is rarely 40 times a usual one.
_SMALLEST_FOR_SIZES = 300  # A batch of photos rightly is 100 times as large as usual files.
_FEWEST_VALUES = 8
_APART = 0.85  # The share of pairs, one value from each side, that must be in the jump's order.
_STANDARD_ERRORS = 3.3  # Chance does that once in 1,000 times.
# Counts and positions have no unit, and rightly grow by any factor.
_UNITLESS = """
    id ids number num no n index idx seq sequence ordinal position rank offset line page version
    revision count counts comments likes views followers stars additions deletions"""
_UNIT = re.compile(r"[Cc]urrency|(^u|_u|U)nits?$")  # Not `unit_price`, which is a value.


class _Sizes(msgspec.Struct, array_like=True):
    """The sizes of one field's values, in one unit, from one run, in one file."""

    field: str
    unit: int  # A hash of the row's currency or unit.
    run_id: str
    first_offset: int
    bins: dict[int, int]  # By the logarithm of the size.


def measured_columns(layout: Layout) -> list[Column]:
    return [
        column
        for column in layout.columns
        if column.kind in ("integer", "number")
        and not column.is_list
        and column.field not in layout.primary_key
        and not has_word(column.field, _UNITLESS)
    ]


def values_steady(stream: StoredStream) -> Outcome:
    """Each run against those before it. A finding stays while that run's rows are live."""
    count = partial(_sizes, stream.layout)
    live, earlier = (
        list(chain(*stream.per_file("sizes 2", table, list[_Sizes], count)))
        if measured_columns(stream.layout)
        else []
        for table in (stream.table, stream.versions)
    )
    series: dict[tuple[str, int], dict[str, Counter[int]]] = defaultdict(dict)
    # Earlier versions count, or a run that rewrote every row would have nothing to differ from.
    for sizes in (*earlier, *live):
        series[sizes.field, sizes.unit].setdefault(sizes.run_id, Counter()).update(sizes.bins)
    outcome = Outcome()
    for (field, unit), by_run in sorted(series.items()):
        smallest = _SMALLEST_FOR_SIZES if has_word(field, "size bytes") else _SMALLEST_FACTOR
        if not (factors := dict(_jumps(by_run, smallest))):
            continue
        rows = [s for s in live if (s.field, s.unit) == (field, unit) and s.run_id in factors]
        if rows:
            # It began where the unbroken series of jumped runs that holds these rows did.
            runs = sorted(by_run, key=sequence_of)
            first = min(runs.index(sizes.run_id) for sizes in rows)
            while first and runs[first - 1] in factors:
                first -= 1
            outcome.problems.append(_problem(field, runs[first], factors[runs[first]], rows))
    return outcome


def _problem(field: str, first: str, factor: float, rows: list[_Sizes]) -> Problem:
    count = sum(sum(sizes.bins.values()) for sizes in rows)
    change = "larger" if factor > 1 else "smaller"
    times = 10 ** round(abs(math.log10(factor)))
    message = (
        f"{field} became roughly {times:,} times {change} in {first} ({counted(count, 'row')})"
    )
    places = [min(Place(sizes.run_id, sizes.first_offset) for sizes in rows)]
    return Problem("scale_jump", message, count, field, places, id=first)


def _jumps(by_run: dict[str, Counter[int]], smallest: float) -> Iterator[tuple[str, float]]:
    """The runs that jumped, and by what factor. Small runs are judged together."""
    usual, pooled, pool = Counter[int](), Counter[int](), list[str]()
    for run_id in sorted(by_run, key=sequence_of):
        if by_run[run_id].total() >= _FEWEST_VALUES:
            usual, pooled, pool = usual + pooled, Counter(), []
        pooled.update(by_run[run_id])
        pool.append(run_id)
        if pooled.total() < _FEWEST_VALUES:
            continue
        if factor := _factor(usual, pooled, smallest):
            yield from ((run, factor) for run in pool)
        else:
            usual.update(pooled)
        pooled, pool = Counter(), []


def _factor(usual: Counter[int], now: Counter[int], smallest: float) -> float | None:
    """How far the median has moved, if that is a jump by the Mann-Whitney test too."""
    m, n = usual.total(), now.total()
    if m < _FEWEST_VALUES:
        return None
    decades = (_median(now) - _median(usual)) / _BINS_A_DECADE
    if abs(decades) < math.log10(smallest):
        return None
    pairs = ((a, b, i * j) for a, i in usual.items() for b, j in now.items())
    larger = sum(count * ((b > a) + (b == a) / 2) for a, b, count in pairs) / (m * n)
    noise = _STANDARD_ERRORS * math.sqrt((m + n + 1) / (12 * m * n))
    is_jump = abs(larger - 0.5) >= max(_APART - 0.5, noise)
    return 10 ** max(-300, min(decades, 300)) if is_jump else None


def _median(bins: Counter[int]) -> float:
    below, half = 0, bins.total() / 2
    for number in sorted(bins):
        if below + bins[number] >= half:
            return number + (half - below) / bins[number]
        below += bins[number]
    raise ValueError("there are no values")


def _sizes(layout: Layout, files: str) -> dict[int, list[_Sizes]]:
    columns = measured_columns(layout)
    units = [c for c in layout.columns if c.kind == "string" and _UNIT.search(c.field)]
    unit = f"concat_ws('|', '', {', '.join(quoted(c.name) for c in units)})" if units else None
    # A zero has no size, and a histogram leaves out the null that stands for it.
    bins = (
        f"histogram(floor({_BINS_A_DECADE} * log10(nullif(abs({quoted(c.name)}::DOUBLE), 0)))::INT)"
        for c in columns
    )
    query = f"""
        SELECT file_index, {f"md5_number_lower({unit})" if unit else "0::INT"}, _run_id,
               min(_offset), {", ".join(bins)}
        FROM {files} GROUP BY 1, 2, 3"""
    found: dict[int, list[_Sizes]] = defaultdict(list)
    with duck.scratch() as database:
        for file, digest, run_id, offset, *histograms in database.execute(query).fetchall():
            found[file] += [
                _Sizes(column.field, digest, run_id, offset, histogram)
                for column, histogram in zip(columns, histograms, strict=True)
                if histogram
            ]
    return found
