"""Foreign keys, from the manifest's relationships, whichever side declares them."""

import os
from dataclasses import dataclass

import msgspec

from pdpp_pipeline.checks.findings import FIRST_PLACES, Outcome, Problem, first_places
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.names import quoted
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.protocol.manifest import Relationship, Stream
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import DataFile
from pdpp_pipeline.store.lake.digests import file_stamp
from pdpp_pipeline.store.lake.layout import Column
from pdpp_pipeline.store.ledger.streams import Place
from pdpp_pipeline.store.ledger.summaries import remembered

_MOST_VALUES = 500


@dataclass(frozen=True)
class Link:
    child: str
    field: str
    parent: str


class _Dangling(msgspec.Struct, array_like=True):
    """In one file of the child."""

    count: int = 0
    places: list[Place] = []
    sent_early: int = 0
    values: list[str] = []  # The parents that it lacks, unless there are too many to list.
    parents_inserted: int = 0  # When this was counted.


def links_of(connection: Connection, child: str) -> dict[Link, str | bool]:
    """The stream's links, each with the manifest's reason, if any, why it may rightly dangle."""
    streams, links = connection.streams, dict[Link, str | bool]()
    for stream in streams.values():
        for relationship in stream.relationships:
            other = streams.get(relationship.stream)
            link = _link(stream, other, relationship) if other else None
            if link and link.child == child:
                links[link] = links.get(link) or relationship.partial
    return links


def _link(own: Stream, other: Stream, relationship: Relationship) -> Link | None:
    field = relationship.foreign_key
    # Both streams may have the field, as with a mail's own Message-ID. Then `message_id`
    # points at `messages`.
    stem = field.removesuffix("_id")
    points_here = own.name in (stem, f"{stem}s") or relationship.cardinality == "has_many"
    if field in other.fields and (points_here or field not in own.fields):
        return Link(other.name, field, own.name)
    return Link(own.name, field, other.name) if field in own.fields else None


def references_resolve(stream: StoredStream) -> Outcome | None:
    links, outcome = links_of(stream.connection, stream.name), Outcome()
    for link, may_dangle in links.items():
        by_file = _dangling_by_file(stream, stream.owner.streams[link.parent], link)
        if left := _take_left_by_forgetting(stream, link, by_file):
            rows = counted(left, "row")
            outcome.notes.append(f"{link.field} names a forgotten record in {rows}.")
        count = sum(found.count for found in by_file.values())
        message = f"{link.field} points at no row of {link.parent} in {counted(count, 'row')}"
        if count and may_dangle:
            outcome.notes.append(f"{message}, as the manifest allows.")
        elif count:
            places = first_places(place for found in by_file.values() for place in found.places)
            problem = Problem("dangling", message, count, link.field, places)
            for file, found in by_file.items():
                if found.count:
                    year = file.year or 0
                    problem.by_year[year] = problem.by_year.get(year, 0) + found.count
            outcome.problems.append(problem)
        if early := sum(found.sent_early for found in by_file.values()):
            outcome.notes.append(
                f"{counted(early, 'row')} came before their parent in {link.parent}."
            )
    return outcome if links else None


def _take_left_by_forgetting(
    child: StoredStream, link: Link, by_file: dict[DataFile, _Dangling]
) -> int:
    """Clears the files that lack only parents which the owner forgot, and counts their rows."""
    rows = 0
    for file, found in by_file.items():
        is_listed = 0 < len(found.values) < _MOST_VALUES
        if is_listed and all(child.owner.forgotten.covers(link.parent, v) for v in found.values):
            rows += found.count
            by_file[file] = _Dangling(sent_early=found.sent_early)
    return rows


def _dangling_by_file(
    child: StoredStream, parent: StoredStream, link: Link
) -> dict[DataFile, _Dangling]:
    """A sound file stays sound until a parent goes. Only a new parent fixes one that dangles."""
    home, name = child.connection.home, child.connection.name
    files = {file.path: file for file in child.table.files}
    account, targets = parent.facts.total, _targets(child, parent, link)
    on_key_alone = all(set(target) <= set(parent.layout.primary_key) for target, _ in targets)
    losses = (
        f"{account.deleted} {0 if on_key_alone else account.updated} {account.growth - parent.rows}"
    )
    gains = account.inserted + (0 if on_key_alone else account.updated)

    def count(paths: list[str]) -> dict[str, _Dangling]:
        found = _count(child, parent, targets, [files[path] for path in paths])
        return {
            p: msgspec.structs.replace(d, parents_inserted=gains)
            for p, d in zip(paths, found, strict=True)
        }

    topic = f"references {child.table.path.name} {link.field} {parent.table.path.name}"
    marks = {path: f"{file_stamp(child.table, file)} {losses}" for path, file in files.items()}
    known = remembered(home, name, topic, marks, _Dangling, count)
    waiting = {p: d for p, d in known.items() if d.count and d.parents_inserted != gains}
    arrived = _arrived(parent, targets, {value for d in waiting.values() for value in d.values})
    doubtful = {}
    for path, dangling in waiting.items():
        is_listed = len(dangling.values) < _MOST_VALUES
        if news := len(arrived.intersection(dangling.values)) if is_listed else gains:
            doubtful[path] = f"{marks[path]} {news}"
    known |= remembered(home, name, f"{topic} again", doubtful, _Dangling, count)
    return {files[path]: found for path, found in known.items()}


_Target = tuple[tuple[str, ...], tuple[str, ...]]  # The parent's fields, and the child's for them.


def _targets(child: StoredStream, parent: StoredStream, link: Link) -> list[_Target]:
    """The ways in which a value may name a parent. No fields stands for the canonical key."""
    key, own = parent.layout.primary_key, child.layout.by_field
    targets: list[_Target] = [((), (link.field,))]
    if link.field in parent.layout.by_field and link.child != link.parent:
        targets.append(((link.field,), (link.field,)))
    elif len(key) > 1:
        # Such as parent_id, within the same conversation_id.
        named = "id" if "id" in key else next((f for f in key if f not in own), key[-1])
        fields = tuple(field for field in key if field == named or field in own)
        targets.append((fields, tuple(link.field if f == named else f for f in fields)))
    return targets


def _value(stream: StoredStream, fields: tuple[str, ...]) -> str:
    """SQL for the fields as one text, so that 7 names the parent "7"."""

    def text(column: Column) -> str:
        name = quoted(column.name)
        if column.is_list:
            return f"unnest({name})::VARCHAR"
        return f"({name}->>'$')" if column.kind == "json" else f"{name}::VARCHAR"

    return " || chr(31) || ".join(text(stream.layout.by_field[f]) for f in fields) or "_key"


def _arrived(parent: StoredStream, targets: list[_Target], values: set[str]) -> set[str]:
    """Those of the values that name a parent now."""
    if not values or not parent.table.files:
        return set()
    parents = duck.parquet(parent.table.paths)
    names = " UNION ALL ".join(
        f"SELECT {_value(parent, f)} AS v FROM {parents}" for f, _ in targets
    )
    with duck.scratch() as database:
        query = f"SELECT DISTINCT v FROM ({names}) WHERE v IN (SELECT unnest(?))"
        return {value for (value,) in database.execute(query, [list(values)]).fetchall()}


def _count(
    child: StoredStream, parent: StoredStream, targets: list[_Target], files: list[DataFile]
) -> list[_Dangling]:
    numbers, parents = range(len(targets)), duck.parquet(parent.table.paths)
    values, joins = [], []
    # Memory goes to the smaller side: a few new children need only their own parents.
    are_few = sum(file.rows for file in files) < parent.table.rows
    for n, (theirs, ours) in enumerate(targets):
        values.append(f"{_value(child, ours)} AS v{n}")
        named = f"""
            SELECT v, max(_run_id) AS run, min(_offset) AS at_offset
            FROM (SELECT {_value(parent, theirs)} AS v, _run_id, _offset FROM {parents})
            {f"WHERE v IN (SELECT v{n} FROM children)" if are_few else ""} GROUP BY v"""
        nothing = "SELECT '' AS v, '' AS run, 0 AS at_offset WHERE false"
        joins.append(
            f"LEFT JOIN ({named if parent.table.files else nothing}) p{n} ON v{n} = p{n}.v"
        )
    dangles = " AND ".join(f"p{n}.v IS NULL" for n in numbers)
    early = " OR ".join(f"(p{n}.run = _run_id AND p{n}.at_offset > _offset)" for n in numbers)
    lacked = (f"min(DISTINCT v{n}, {_MOST_VALUES}) FILTER ({dangles})" for n in numbers)
    children = duck.parquet(child.table.path / file.path for file in files)
    query = f"""
        WITH children AS NOT MATERIALIZED (
            SELECT file_index AS file, _run_id, _offset, {", ".join(values)} FROM {children})
        SELECT file, count(*) FILTER ({dangles}), count(*) FILTER ({early}),
               min((_run_id, _offset), {FIRST_PLACES}) FILTER ({dangles}),
               {", ".join(lacked)}
        FROM children {" ".join(joins)}
        WHERE v0 IS NOT NULL AND (({dangles}) OR {early}) GROUP BY file"""
    found = [_Dangling() for _ in files]
    with duck.scratch(child.connection.home.staging / f"sql-{os.getpid()}") as database:
        database.execute("SET threads = 1")  # A second would hold its own copy of the parents.
        for index, count, sent_early, places, *lists in database.execute(query).fetchall():
            first = [Place(*place) for place in places or ()]
            sought = [value for own in lists for value in own or ()]
            found[index] = _Dangling(count, first, sent_early, sought)
    return found
