"""Different records under one key, found among a stream's earlier versions."""

import json
import os
from collections.abc import Iterator
from functools import partial

import msgspec

from pdpp_pipeline.checks.field_names import has_word, words_of
from pdpp_pipeline.checks.findings import FIRST_PLACES, Outcome, Problem, first_places
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.names import quoted, sql_text
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.layout import Column, Layout
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import StoredRun, latest_runs
from pdpp_pipeline.store.ledger.streams import Place
from pdpp_pipeline.store.traces.store import Trace, sequence_of

_CREATED = "created create creation"
_TIME_WORDS = {*_CREATED.split(), "at", "on", "time", "date", "utc", "ts", "timestamp", "ms"}
_REVISION = "revision rev version"
_MODIFIED = "updated update modified edited changed last synced fetched observed seen mtime"
_MOVES = "first start started starts begin end ended due scheduled"  # Times that an edit may move.
_STATUS = "status state"
_FEWEST_DIFFERING, _SHARE_DIFFERING = 3, 0.8
_MERGED_STEP = (
    "The hidden ones are kept in {name}.{stream}__versions. Put the former primary_key back in the"
    " manifest, and they are rows again. If they were duplicates, run"
    " `pdpp accept {name} keys_distinct --stream {stream} --id {id} --reason WHY`."
)


class _Hidden(msgspec.Struct, array_like=True):
    """The records of one run, in one file of earlier versions, that a different record hides."""

    by_new_key: bool
    run_id: str
    count: int
    places: list[Place]


def keys_distinct(stream: StoredStream) -> Outcome:
    by_file = stream.per_file("keys 1", stream.versions, list[_Hidden], partial(_hidden, stream))
    found = [hidden for in_file in by_file for hidden in in_file]
    merged = [hidden for hidden in found if hidden.by_new_key]
    repeated = [hidden for hidden in found if not hidden.by_new_key]
    if repeated:
        since = _last_recollection(stream)
        repeated = [hidden for hidden in repeated if sequence_of(hidden.run_id) >= since]
    outcome, key = Outcome(), ", ".join(stream.layout.primary_key)
    if repeated:
        count, places = _added_up(repeated)
        message = f"the key ({key}) of {counted(count, 'record')} was also sent for a different one"
        outcome.problems.append(Problem("key_repeated", message, count, None, places))
    if merged:
        count, places = _added_up(merged)
        message = f"the new primary_key ({key}) merged {counted(count, 'record')} into others"
        outcome.problems.append(
            Problem("keys_merged", message, count, None, places, id=key, next_step=_MERGED_STEP)
        )
    return outcome


def _added_up(found: list[_Hidden]) -> tuple[int, list[Place]]:
    return sum(h.count for h in found), first_places(place for h in found for place in h.places)


def _last_recollection(stream: StoredStream) -> int:
    """The last run that sent the whole stream. What earlier runs hid, it has sent again."""
    with open_ledger(stream.connection.home, stream.connection.name) as ledger:
        runs = latest_runs(ledger)
    rows = stream.rows
    for run in runs:
        counts = run.result.streams.get(stream.name, {})
        # An append-only stream keeps a repeat once, so there a run must have sent none.
        is_telling = not stream.layout.append_only or counts.get("received", 0) <= rows
        if counts.get("received") and is_telling and _was_whole(stream, run):
            return sequence_of(run.run_id)
        rows -= counts.get("inserted", 0)
    return 0


def _was_whole(stream: StoredStream, run: StoredRun) -> bool:
    start = stream.owner.start_of(run.run_id)
    is_plain = run.result.kind in ("sync", "full") and stream.name in run.finished
    return is_plain and start is not None and not start.state


def _hidden(stream: StoredStream, files: str) -> dict[int, list[_Hidden]]:
    """Compares each version with the row that its key had when the run that ended it was over."""
    found: dict[int, list[_Hidden]] = {}
    with duck.scratch(stream.connection.home.staging / f"sql-{os.getpid()}") as database:
        query = f"SELECT DISTINCT _run_id, _ended_run_id FROM {files} WHERE _ended_by <> 'deleted'"
        pairs = database.execute(query).fetchall()
        former = {run: key for run in {p[0] for p in pairs} if (key := _former_key(stream, run))}
        endings = {ending for run, ending in pairs if run == ending or run in former}
        rows = database.execute(_query(stream, files, endings, former)) if endings else None
        for file, by_new_key, run_id, count, places in rows.fetchall() if rows else ():
            hidden = _Hidden(by_new_key, run_id, count, [Place(*place) for place in places])
            found.setdefault(file, []).append(hidden)
    return found


def _former_key(stream: StoredStream, run_id: str) -> tuple[str, ...]:
    """The primary_key that the run's manifest gave, if that is no longer the key."""
    try:
        manifest = Trace(stream.connection.home, run_id).beside("manifest.json").read_bytes()
        declared = {
            entry["name"]: entry["primary_key"] for entry in json.loads(manifest)["streams"]
        }
    except (OSError, ValueError):
        return ()
    key = declared.get(stream.name, ())
    return tuple(field for field in key if field not in stream.layout.primary_key)


def _query(
    stream: StoredStream, files: str, endings: set[str], former: dict[str, tuple[str, ...]]
) -> str:
    layout = stream.layout
    # Hashes, so that long texts are not held. Numbers and times stay, to be put in order.
    values = ", ".join(f"{_comparable(c)} AS {quoted(c.name)}" for c in layout.columns)
    columns = f"_key, _run_id, _offset, _rescued, {values}"
    if layout.append_only:
        kept, is_its_row = f"SELECT {columns} FROM {duck.parquet(stream.table.paths)}", "true"
    else:
        live = zip(stream.table.paths, stream.summaries, strict=True)
        sides = ([path for path, found in live if endings & {*found.runs}], stream.versions.paths)
        kept = " UNION ALL ".join(
            f"SELECT {columns} FROM {duck.parquet(paths)} WHERE _run_id IN {_listed(endings)}"
            + " AND (_run_id <> _ended_run_id OR _ended_by = 'deleted')" * is_earlier
            for is_earlier, paths in enumerate(sides)
            if paths
        )
        is_its_row = """new._run_id = old._ended_run_id
            AND (new._run_id <> old._run_id OR new._offset > old._offset)"""
    merged = " OR ".join(["false", *_merges(layout, former)])
    return f"""
        WITH old AS (
            SELECT file_index, _ended_run_id, {columns} FROM {files}
            WHERE _ended_by <> 'deleted'
              AND (_run_id = _ended_run_id OR _run_id IN {_listed({"", *former})}))
        SELECT file_index, by_new_key, _run_id, count(*), min((_run_id, _offset), {FIRST_PLACES})
        FROM (
            SELECT DISTINCT old.file_index, old._run_id, old._offset,
                   coalesce({merged}, false) AS by_new_key
            FROM old JOIN ({kept}) new ON new._key = old._key AND {is_its_row}
            WHERE by_new_key OR (old._run_id = old._ended_run_id AND {_are_different(layout)}))
        GROUP BY 1, 2, 3"""


def _listed(texts: set[str]) -> str:
    return f"({', '.join(map(sql_text, sorted(texts)))})"


def _comparable(column: Column) -> str:
    name = quoted(column.name)
    is_short = not column.is_list and (
        column.kind not in ("string", "json") or has_word(column.field, _MODIFIED)
    )
    return name if is_short else f"CASE WHEN {name} IS NOT NULL THEN hash({name}) END"


def _merges(layout: Layout, former: dict[str, tuple[str, ...]]) -> Iterator[str]:
    """SQL for each former key: the two rows differ in it."""
    for key in set(former.values()):
        runs = _listed({run for run in former if former[run] == key})
        # A field that is no longer declared is among the rescued values.
        names = [
            quoted(layout.by_field[f].name) if f in layout.by_field else "_rescued" for f in key
        ]
        yield f"old._run_id IN {runs} AND ({' OR '.join(f'old.{n} <> new.{n}' for n in names)})"


def _are_different(layout: Layout) -> str:
    """SQL that holds where `old` and `new` are plainly two things, and not one that was edited."""
    columns = [c for c in layout.columns if c.field not in layout.primary_key]

    def any_of(chosen: list[Column], operator: str) -> str:
        tests = (f"old.{quoted(c.name)} {operator} new.{quoted(c.name)}" for c in chosen)
        return f"coalesce({' OR '.join(['false', *tests])}, false)"

    def number_of(operator: str) -> str:
        return " + ".join(["0", *(f"{any_of([c], operator)}::INT" for c in content)])

    revisions = [c for c in columns if c.kind == "integer" and has_word(c.field, _REVISION)]
    revisions = [c for c in revisions if not c.is_list]
    modified = [c for c in columns if has_word(c.field, _MODIFIED)]
    times = [c for c in columns if c.field == layout.time_field or _names_creation(c.field)]
    times = [c for c in times if c not in modified and not has_word(c.field, _MOVES)]
    # A day, such as a payment's, may be corrected. The instant of creation is not.
    births = [c for c in times if c.kind != "date" or _names_creation(c.field)]
    content = [
        c
        for c in columns
        if c not in (*revisions, *modified, *times)
        and c.kind != "boolean"
        and not has_word(c.field, _STATUS)
    ]
    differing, same = f"({number_of('<>')})", f"({number_of('=')})"
    nearly_all = f"greatest({_FEWEST_DIFFERING}, {_SHARE_DIFFERING} * ({differing} + {same}))"
    same_birth = any_of([c for c in births if c.kind != "date"], "=")
    return f"""NOT {any_of(revisions, "<")} AND (
        {any_of(births, "<>")}
        OR ({any_of(times, "<>")} AND {differing} >= greatest({same}, 1))
        OR ({differing} >= {nearly_all} AND NOT {same_birth} AND NOT {any_of(modified, "<")}))"""


def _names_creation(field: str) -> bool:
    return has_word(field, _CREATED) and words_of(field) <= _TIME_WORDS
