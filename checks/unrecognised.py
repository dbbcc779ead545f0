"""The parts of the input that a connector has no rule for, from its stream `unrecognised`."""

import msgspec

from pdpp_pipeline.checks.findings import FIRST_PLACES, Outcome, Problem, first_places
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.ledger.streams import Place

_FIELDS = {"path", "file", "place", "counted_only", "count"}
_MOST_NOTED = 20


class _Parts(msgspec.Struct, array_like=True):
    """Those of one path, in one Parquet file."""

    path: str
    counted_only: bool
    count: int
    places: list[Place]
    example: str


def input_understood(stream: StoredStream) -> Outcome:
    """One problem for each path. No rows is the healthy state."""
    if lacking := sorted(_FIELDS - stream.layout.by_field.keys()):
        message = f"the stream lacks the fields {', '.join(lacking)}, so it cannot be judged"
        step = "Copy the stream from the kit's unrecognised.json into the manifest."
        return Outcome([Problem("unknown", message, 1, next_step=step)])
    by_path: dict[tuple[bool, str], list[_Parts]] = {}
    for in_file in stream.per_file("unrecognised 1", stream.table, list[_Parts], _parts_in):
        for parts in in_file:
            by_path.setdefault((parts.counted_only, parts.path), []).append(parts)
    outcome, only_counted = Outcome(), {}
    for (counted_only, path), group in sorted(by_path.items()):
        count = sum(parts.count for parts in group)
        if counted_only:
            only_counted[path] = count
            continue
        places = first_places(place for parts in group for place in parts.places)
        example = min(group, key=lambda parts: parts.places).example or None
        message = f"{path}, seen {counted(count, 'time')}"
        outcome.problems.append(
            Problem("unrecognised", message, count, path, places, example=example)
        )
    outcome.problems.sort(key=lambda problem: -problem.count)
    if only_counted:
        named = [f"{path} ({count:,})" for path, count in only_counted.items()]
        more = f", and {len(named) - _MOST_NOTED:,} more" * (len(named) > _MOST_NOTED)
        outcome.notes = [
            f"New ids and flags, only counted: {', '.join(named[:_MOST_NOTED])}{more}."
        ]
        outcome.details = {"counted_only": only_counted}
    return outcome


def _parts_in(files: str) -> dict[int, list[_Parts]]:
    query = f"""
        SELECT file_index, coalesce(path::VARCHAR, '(no path)'),
               coalesce(TRY_CAST(counted_only AS BOOLEAN), false),
               sum(coalesce(TRY_CAST("count" AS BIGINT), 1)),
               min((_run_id, _offset), {FIRST_PLACES}),
               arg_min(concat_ws(', ', file, place), (_run_id, _offset))
        FROM {files} GROUP BY 1, 2, 3"""
    found: dict[int, list[_Parts]] = {}
    with duck.scratch() as database:
        for file, path, counted_only, count, places, example in database.execute(query).fetchall():
            parts = _Parts(path, counted_only, count, [Place(*at) for at in places], example)
            found.setdefault(file, []).append(parts)
    return found
