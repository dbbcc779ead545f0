"""A connection's schedule."""

import random
from datetime import datetime, timedelta
from functools import cache
from itertools import islice, pairwise

from cronsim import CronSim, CronSimError

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import Connection

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
_LONGEST_JITTER = timedelta(minutes=5)
_A_MONDAY = datetime.fromisoformat("2024-01-01T00:00:00+00:00")


def ticks(schedule: str, after: datetime, count: int) -> list[datetime]:
    expression = _SHORTHANDS.get(schedule, schedule)
    try:
        found = list(islice(CronSim(expression, after), count))
        problem = "it needs five fields" if len(expression.split()) != 5 else "it never comes"
        if found and len(expression.split()) == 5:
            return found
    except CronSimError as error:
        problem = str(error).lower()
    raise UsageError(
        f"{schedule!r} is no schedule: {problem}. Use cron's form, such as '0 6 * * *'."
    )


def check_schedule(connection: Connection) -> None:
    _intervals(connection.settings.schedule)


def longest_interval(connection: Connection) -> timedelta | None:
    return max(_intervals(connection.settings.schedule), default=None)


def shortest_interval(connection: Connection) -> timedelta | None:
    return min(_intervals(connection.settings.schedule), default=None)


def jitter_seconds(connection: Connection) -> float:
    """Up to a tenth of the interval, so that a source never sees us come on the minute."""
    longest = min((shortest_interval(connection) or timedelta()) / 10, _LONGEST_JITTER)
    return random.uniform(0, longest.total_seconds())


@cache
def _intervals(schedule: str | None) -> frozenset[timedelta]:
    moments = ticks(schedule, _A_MONDAY, 200) if schedule else []
    return frozenset(later - earlier for earlier, later in pairwise(moments))
