"""Column charts over time. Places are percentages, so one fits any width with sharp text."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from pdpp_pipeline.joins.gaps import OpenGap
from pdpp_pipeline.web import periods

Values = Mapping[str, Mapping[str, int]]  # By period, then by series.
_MOST_MONTHS = 150
_MOST_YEARS = 40
_MOST_LABELS = 13


@dataclass(frozen=True)
class Block:
    series: str
    top: float
    height: float


@dataclass(frozen=True)
class Column:
    left: float
    blocks: list[Block]
    description: str
    link: str
    label: str | None  # On the axis.
    has_gap: bool
    is_chosen: bool


@dataclass(frozen=True)
class Chart:
    columns: list[Column]
    width: float  # Of a column.
    lines: list[tuple[float, str]]  # Each one's place from the top, and its label.
    series: list[str]


def column_chart(
    shown: Sequence[str],
    values: Values,
    gaps: Sequence[OpenGap],
    link_to: Callable[[str], str],
    *,
    describe: Callable[[int], str],
    on_axis: Callable[[int], str] = "{:,}".format,
    chosen: str | None = None,
) -> Chart:
    totals = [sum(values.get(period, {}).values()) for period in shown]
    ticks = _ticks(min(0, *totals), max(1, *totals))

    def from_top(value: int) -> float:
        return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 2)

    columns, labels = [], _labels(shown)
    for number, (period, total) in enumerate(zip(shown, totals, strict=True)):
        blocks, level = [], 0
        for series, value in sorted(values.get(period, {}).items()):
            top, bottom = sorted((from_top(level), from_top(level + value)))
            blocks.append(Block(series, top, max(round(bottom - top, 2), 0.5)))
            level += value
        lacks = [str(gap) for gap in gaps if periods.touches(gap, period)]
        columns.append(
            Column(
                left=round(100 * number / len(shown), 3),
                blocks=blocks,
                description=" ".join([f"{periods.title_of(period)}: {describe(total)}.", *lacks]),
                link=link_to(period),
                label=labels.get(period),
                has_gap=bool(lacks),
                is_chosen=period == chosen,
            )
        )
    series_shown = sorted({block.series for column in columns for block in column.blocks})
    lines = [(from_top(tick), on_axis(tick)) for tick in ticks]
    return Chart(columns, round(100 / len(shown), 3), lines, series_shown)


def over_all_time(by_month: Values) -> tuple[list[str], Values]:
    """By month, or by year where months would be too thin. Stray dates stretch no axis."""
    first, last = min(by_month), max(by_month)
    years = periods.between(first[: periods.YEAR], last[: periods.YEAR])
    if len(years) * 12 <= _MOST_MONTHS:
        return periods.between(first, last), by_month
    by_year: dict[str, Counter[str]] = {}
    for month, counts in by_month.items():
        by_year.setdefault(month[: periods.YEAR], Counter()).update(counts)
    return years if len(years) <= _MOST_YEARS else sorted(by_year), by_year


def _ticks(low: int, high: int) -> list[int]:
    """Round numbers that enclose both."""
    power = 10 ** max(floor(log10((high - low) / 4)), 0)
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 4 >= high - low)
    return [step * n for n in range(floor(low / step), ceil(high / step) + 1)]


def _labels(shown: Sequence[str]) -> dict[str, str]:
    is_monthly = len(shown[0]) == periods.MONTH
    if is_monthly and len(shown) > 3 * _MOST_LABELS:
        return {month: month[: periods.YEAR] for month in shown if month.endswith("-01")}
    return {period: _label(period) for period in _spread(shown, is_monthly)}


def _spread(shown: Sequence[str], is_monthly: bool) -> Iterable[str]:
    step = ceil(len(shown) / _MOST_LABELS)
    if is_monthly:  # Every January is among them, since it names the year.
        return (month for month in shown if (int(month[-2:]) - 1) % step == 0)
    return shown[::step]


def _label(period: str) -> str:
    day = periods.first_day(period)
    if len(period) == periods.DAY:
        return str(day.day)
    return str(day.year) if day.month == 1 else f"{day:%b}"
