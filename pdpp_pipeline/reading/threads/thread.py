"""Which messages make a thread, in which order, and on which page."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import groupby
from math import ceil

import duckdb

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.joins.sources import Source
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.reading.threads.locating import Address
from pdpp_pipeline.reading.threads.messages import messages_of
from pdpp_pipeline.reading.threads.model import OTHER_BRANCH, Thread
from pdpp_pipeline.reading.threads.sources import Conversations, Row, in_years, rows_at, select
from pdpp_pipeline.reading.timeline import owners_zone
from pdpp_pipeline.store.lake import duck

_PLACE = f"""key, run_id, position, epoch_us(time) AS microseconds, thread, id, parent, CASE
    WHEN superseded THEN '{OTHER_BRANCH}'
    WHEN tool_use THEN 'tool step'
    WHEN len(file_ids) > 0 OR (format = 'markdown' AND contains(text, '[asset:')) THEN NULL
    WHEN aside OR is_event IS NOT true THEN 'behind the scenes' END AS reason"""


@contextmanager
def conversations_of(joined: Joined, name: str) -> Iterator[Conversations]:
    if name not in joined.connections:
        load_connection(joined.home, name)  # Raises with the cause.
    with duck.scratch() as database:
        try:
            yield Conversations(joined, name, database)
        except duckdb.Error as error:
            if not duck.means_damage(error):
                raise
            raise PdppError(
                f"A table of {name} cannot be read. Try again; if it stays so, run"
                f" `pdpp audit {name}` and `pdpp rebuild {name}`."
            ) from None


def read_thread(
    conversations: Conversations,
    focus: Address,
    *,
    page_size: int | None = None,
    page: int | None = None,
    with_asides: bool = False,
    whole_channel: bool = False,
    years: Collection[int] | None = None,
) -> Thread:
    """The default page is that of `focus`. `years` says where a large lake has the thread."""
    database = conversations.database
    sources = {
        source.stream.name: in_years(source, "time", None if whole_channel else years)
        for source in conversations.messages
    }
    asked = select(database, sources[focus.stream], "channel, thread", "key = $k", k=focus.key)
    if not asked:
        raise UsageError(
            f"{conversations.connection.name}.{focus.stream} has no message with that key. It may"
            " have been deleted; `pdpp show` has a row's earlier versions."
        )
    channel, thread = asked[0]["channel"], asked[0]["thread"]
    whole_channel = whole_channel and channel is not None
    places = _places(database, sources, focus, channel, thread, whole_channel)
    wanted = next(p for p in places if Address(p["stream"], p["key"]) == focus)
    if whole_channel:
        places = _without_replies(places)
        wanted = next((p for p in places if thread and p["thread"] == thread), wanted)
    asides = sum(bool(place["reason"]) for place in places)
    with_asides = with_asides or bool(wanted["reason"])
    shown = [place for place in places if with_asides or not place["reason"]]
    size = page_size or len(shown)
    pages = ceil(len(shown) / size)
    page = min(max(page or shown.index(wanted) // size + 1, 1), pages)
    rows = _rows(database, sources, shown[(page - 1) * size : page * size])
    first = next((place for place in shown if not place["reason"]), shown[0])
    opening = [row for row in rows if row["key"] == first["key"]]
    return Thread(
        connection=conversations.connection.name,
        title=(opening or _rows(database, sources, [first]))[0]["title"],
        messages=messages_of(conversations, rows, owners_zone(conversations.joined)),
        total=len(shown),
        page=page,
        pages=pages,
        asides=asides,
        shows_asides=with_asides,
        has_channel=channel is not None,
        is_channel=whole_channel,
        focus=(wanted["stream"], wanted["key"]),
    )


def _places(
    database: duckdb.DuckDBPyConnection,
    sources: dict[str, Source],
    focus: Address,
    channel: str | None,
    thread: str | None,
    whole_channel: bool,
) -> list[Row]:
    """Each message of the thread in order, without its text."""
    values = {"channel": channel, "thread": thread}
    if whole_channel:
        values = {"channel": channel}
    elif thread is None:
        values, sources = {"key": focus.key}, {focus.stream: sources[focus.stream]}
    where = " AND ".join(f"{role} {'= $' + role if v else 'IS NULL'}" for role, v in values.items())
    given = {role: value for role, value in values.items() if value}
    places = [
        place | {"stream": name, "replies": 0}
        for name, source in sources.items()
        for place in select(database, source, _PLACE, where, **given)
    ]
    places.sort(key=lambda p: (p["microseconds"] or 0, p["run_id"], p["position"]))
    return _by_parents(places) if any(place["parent"] for place in places) else places


def _by_parents(places: list[Row]) -> list[Row]:
    """Each after its parent, whatever their times say. A branch that was left comes first."""
    ids, children = {place["id"] for place in places}, defaultdict(list)
    for place in sorted(places, key=lambda place: place["reason"] != OTHER_BRANCH):
        children[place["parent"] if place["parent"] in ids else None].append(place)
    ordered, waiting = [], children.pop(None, [])[::-1]
    while waiting:
        ordered.append(place := waiting.pop())
        waiting += children.pop(place["id"], [])[::-1]
    return ordered + [place for in_a_cycle in children.values() for place in in_a_cycle]


def _without_replies(places: list[Row]) -> list[Row]:
    sizes, kept = Counter(place["thread"] for place in places), []
    for place in places:
        if place["thread"] is None:
            kept.append(place)
        elif size := sizes.pop(place["thread"], 0):
            kept.append(place | {"replies": size - 1})
    return kept


def _rows(
    database: duckdb.DuckDBPyConnection, sources: dict[str, Source], places: list[Row]
) -> list[Row]:
    found = {}
    for name, group in groupby(sorted(places, key=_stream), _stream):
        own, source = list(group), sources[name]
        positions, keys = [p["position"] for p in own], [p["key"] for p in own]
        for row in rows_at(database, source, positions, "key IN (SELECT unnest($k))", k=keys):
            found[name, row["key"]] = row | {"has_authors": "author" in source.declared}
    return [found[place["stream"], place["key"]] | place for place in places]


def _stream(place: Row) -> str:
    return str(place["stream"])
