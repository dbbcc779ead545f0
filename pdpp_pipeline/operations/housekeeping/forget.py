"""Removing a connection, a stream or one record for good."""

import shlex
from collections.abc import Callable, Iterator, Sequence

import msgspec

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection, load_connections, suggestion
from pdpp_pipeline.home.settings.file import check_name, editing, read_config
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.home.versions import decode_versioned
from pdpp_pipeline.operations.housekeeping import holders, search
from pdpp_pipeline.operations.housekeeping.erasure import ERASURE_VERSION, Erasure, Holding
from pdpp_pipeline.operations.housekeeping.holders import Holder
from pdpp_pipeline.operations.housekeeping.leftovers import remove_leftovers
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.messages import Total
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.times import moment_of
from pdpp_pipeline.runs.actions import perform
from pdpp_pipeline.runs.inputs import input_paths
from pdpp_pipeline.runs.rebuild import refuse_newer_tables
from pdpp_pipeline.runs.recovery import recover
from pdpp_pipeline.store.inventory import (
    compact_ledger,
    forget_marker,
    manifest_of,
    stored_connections,
)
from pdpp_pipeline.store.journal import Forgotten, key_digest
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import all_gaps
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.store.ledger.status import status_of
from pdpp_pipeline.store.ledger.streams import stream_facts
from pdpp_pipeline.store.ledger.totals import stored_totals
from pdpp_pipeline.store.traces.store import traces_of

_REASON = "The source counts a record that was forgotten."
_MOST_COMMANDS = 3


def interrupted_erasure(home: Home, name: str) -> Erasure | None:
    marker = forget_marker(home, name)
    if not marker.exists():
        return None
    return decode_versioned(marker.read_bytes(), Erasure, ERASURE_VERSION, marker)


def plan_erasure(
    home: Home,
    name: str,
    stream: str | None = None,
    key: str | None = None,
    inform: Callable[[str], None] = lambda _: None,
) -> Erasure:
    """It removes nothing. The caller holds the lock from here until it has erased."""
    check_name(name)
    unfinished = interrupted_erasure(home, name)
    if unfinished and (unfinished.stream, unfinished.key) == (stream, key):
        return unfinished
    known = {*read_config(home).connections, *stored_connections(home)}
    if name not in known and not unfinished:
        raise UsageError(f"There is no connection {name!r}. {suggestion(name, known)}")
    if stream is None:
        return Erasure(name)
    if unfinished:
        raise UsageError(
            f"An earlier `pdpp forget` on {name} was interrupted. Run that one again first;"
            f" {forget_marker(home, name)} says what it was for."
        )
    recover(home, name, inform)
    refuse_newer_tables(home, name)
    _require_all_traces(home, name)
    manifest = manifest_of(home, name)
    with open_ledger(home, name) as ledger:
        status, streams = status_of(ledger), {*manifest.streams, *stream_facts(ledger)}
    if stream not in (streams if key is None else manifest.streams):
        raise UsageError(f"{name} has no stream {stream!r}. {suggestion(stream, manifest.streams)}")
    erasure = Erasure(name, stream, key, was_paused=bool(status.needs_owner), told=status.told)
    if key is not None:
        _study_record(home, erasure, manifest, stream, key)
    return erasure


def holdings(home: Home, erasure: Erasure, more: Sequence[Holder] = ()) -> Iterator[Holding]:
    """Lazily, so that each holder is asked once those before it have erased."""
    own = holders.OF_A_CONNECTION if erasure.stream is None else holders.OF_A_STREAM_OR_RECORD
    for holder in (_beyond_reach, *own, *more, _totals):
        yield from holder(home, erasure)


def erase(home: Home, erasure: Erasure, more: Sequence[Holder] = ()) -> list[Holding]:
    """Returns what stays. After a crash, planning and erasing again finishes it."""
    name, stream, stays = erasure.connection, erasure.stream, []
    with locked(home, name):
        # The traces will soon no longer say what to look for.
        write_file(forget_marker(home, name), msgspec.json.encode(erasure))
        if stream is not None:
            if not _is_in_journal(home, name, stream, erasure.key):
                digest = None if erasure.key is None else key_digest(home, erasure.key)
                perform(home, name, action="forget", stream=stream, key_digest=digest)
            recover(home, name, lambda _: None)
        remove_leftovers(home, name)
        for holding in holdings(home, erasure, more):
            if holding.erase is None:
                stays.append(holding)
            else:
                holding.erase()
        compact_ledger(home)
        forget_marker(home, name).unlink()
    return stays


def _is_in_journal(home: Home, name: str, stream: str, key: str | None) -> bool:
    forgotten = Forgotten.of(home, name)
    return stream in forgotten.streams if key is None else forgotten.covers(stream, key)


def _require_all_traces(home: Home, name: str) -> None:
    traces = traces_of(home, name)
    with open_ledger(home, name) as ledger:
        needed = {run.run_id for run in latest_runs(ledger) if run.changed_the_lake}
    needed |= {trace.notes().run_id for trace in traces}  # Notes that cannot be read stop it now.
    if lost := sorted(needed - {trace.run_id for trace in traces if trace.exists}):
        raise PdppError(
            f"Forgetting rebuilds the tables of {name}, but the trace of {lost[0]} is gone from"
            f" {home.traces}. Restore it from a backup, or forget the whole connection."
        )


def _study_record(home: Home, erasure: Erasure, manifest: Manifest, stream: str, key: str) -> None:
    name = erasure.connection
    traces, matcher = traces_of(home, name), search.RecordMatcher(manifest, stream, key)
    versions: list[Json] = []
    parts: list[object] = []
    for message in search.versions_of(traces, matcher):
        if matcher.is_part(message):
            parts.append(message["data"].get("value"))
        elif (data := message.get("data")) not in versions:
            versions.append(data if isinstance(data, dict) else {})
    with open_ledger(home, name) as ledger:
        totals = stored_totals(ledger, stream)
        has_gap = any((g.gap.stream, g.gap.record_key) == (stream, key) for g in all_gaps(ledger))
    if not (versions or parts or has_gap or _is_in_journal(home, name, stream, key)):
        raise UsageError(
            f"{name}.{stream} has never had a record with that key. Give it as the column _key"
            " shows it."
        )
    texts = search.telling_texts(manifest, key, [versions, parts])
    own, erasure.quoting_keys = search.without_shared(traces, matcher, key, texts)
    erasure.texts = sorted(own)
    time_field = manifest.streams[stream].consent_time_field
    erasure.totals = [
        stored.id
        for stored in totals
        if any(_counts(stored.total, data, time_field) for data in versions)
    ]


def _counts(total: Total, data: Json, time_field: str | None) -> bool:
    if total.basis != "lake" or any(data.get(f) != value for f, value in total.where.items()):
        return False
    if total.period is None:
        return True
    moment = moment_of(data.get(total.period.field or time_field or ""))
    return moment is not None and total.period.holds(moment)


def _totals(home: Home, erasure: Erasure) -> Iterator[Holding]:
    name, stream = erasure.connection, erasure.stream
    settings = read_config(home).connections.get(name)
    if not isinstance(settings, ConnectionSettings):
        return
    ids = [i for i in erasure.totals if not settings.acceptance("source_totals", stream, id=i)]

    def accept() -> None:
        entry = {"check": "source_totals", "stream": stream, "reason": _REASON}
        with editing(home) as connections:
            earlier = list(connections[name].unwrap().get("accept", []))
            connections[name]["accept"] = [*earlier, *(entry | {"id": i} for i in ids)]

    if ids:
        what = f"its part in {counted(len(ids), 'source total')}: pdpp.toml will accept a shortfall"
        yield Holding(what, accept)


def _beyond_reach(home: Home, erasure: Erasure) -> Iterator[Holding]:
    connection = load_connections(home, [erasure.connection])[erasure.connection]
    for path in input_paths(connection) if isinstance(connection, Connection) else ():
        yield Holding(f"your own files in {path}")
    if isinstance(connection, Connection) and connection.settings.imported:
        yield Holding("your own files that you imported")
    for stream, keys in erasure.quoting_keys.items():
        target = f"{erasure.connection}.{stream}"
        commands = (f"`{shlex.join(['pdpp', 'forget', target, k])}`" for k in keys[:_MOST_COMMANDS])
        yield Holding(
            f"{counted(len(keys), 'other record')} in {stream} with its key, and maybe its words:"
            f" {', '.join(commands)}{', ...' if len(keys) > _MOST_COMMANDS else ''}"
        )
    if erasure.key is not None and erasure.key not in erasure.texts:
        yield Holding("its key in cursors and messages: it cannot be told from other text there")
    if erasure.key is None and erasure.stream is not None:
        yield Holding("whatever the records, cursors and messages of other streams say of it")
