"""What must hold after any disturbance. Every kind of trial is judged here, and only here."""

import json
import re
import signal
from collections import Counter

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.home.locks import is_locked
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.store.ledger.cursors import stored_cursors
from pdpp_pipeline.store.ledger.database import open_ledger
from tests.durability.commands import captured

_NEXT_STEP = re.compile(r"again|make room|Run `pdpp", re.IGNORECASE)
_CAUSES = {
    "error": re.compile(r"input/output error|i/o error", re.IGNORECASE),
    "full": re.compile(r"no space left|disk is full", re.IGNORECASE),
}


def check_ending(scene, outcome, kind):
    """How the disturbed command itself ended. `kind` is that of its fault."""
    assert not outcome.survivors, f"it left processes behind: {outcome.survivors}"
    assert "Traceback" not in outcome.output, f"it shows a traceback:\n{outcome.output[-1500:]}"
    if outcome.status == 0 or (kind == "death" and outcome.status == -signal.SIGKILL):
        return
    said = f"it exits with {outcome.status}, and says:\n{outcome.output}"
    assert outcome.status == 1, said
    error = outcome.output.partition("Error: ")[2]
    assert kind not in _CAUSES or _CAUSES[kind].search(error), f"the cause is missing: {said}"
    assert kind not in _CAUSES or str(scene.home.root) in error, f"the place is missing: {said}"
    assert _NEXT_STEP.search(error), f"the next step is missing: {said}"


def check_recovery(scene, undisturbed, dagster, detour=False):
    """From the state that the disturbance left, to the end of the next sync."""
    for name in scene.feeds:
        assert not is_locked(scene.home, name), f"the lock of {name} is stuck"
    check_tables(scene)
    opened = scene.pdpp("runs")
    assert "unfinished" not in opened, f"the next command does not finish the work:\n{opened}"
    check_tables(scene)
    ended = carry_on(scene, dagster, detour)
    for part, expected in undisturbed.items():
        odd = sorted(ended[part] ^ expected, key=str)
        assert not odd, f"{part} differ from an undisturbed run's: {odd[:9]}"
    check_health(scene, dagster)


def carry_on(scene, dagster, detour=False):
    """The owner finishes the job, and then the next sync comes. Returns all that is stored.

    On a detour the command is repeated even if it need not be, and a sync gets in before that.
    """
    if detour:
        scene.pdpp("sync", *scene.feeds)
    if detour or scene.must_be_repeated:
        status, output = captured(scene.arguments(*scene.command), dagster)
        is_done = status == 0 or (scene.erased and "There is no connection" in output)
        assert is_done, f"run again, it exits with {status}:\n{output}"
    check_erased(scene)
    for feed in scene.feeds.values():
        feed.advance()
    scene.pdpp("sync", dagster=dagster)
    check_tables(scene)
    return contents(scene)


def check_tables(scene):
    """No key has two rows, and no cursor is ahead of its data. It sets off no recovery."""
    for name, feed in scene.feeds.items():
        for stream, mark in feed.marks.items():
            cursor = cursors_of(scene, name).get(stream, 0)
            rows = read_table(scene.home.lake / name / stream, "_key", mark)
            twice = [key for key, count in Counter(key for key, _ in rows).items() if count > 1]
            assert not twice, f"keys of {name}.{stream} have two rows: {twice[:9]}"
            stored = dict(rows)
            behind = [
                key
                for key, allowed in _values_from(feed, stream, cursor).items()
                if stored.get(key) not in allowed and key not in scene.erased
            ]
            assert not behind, f"the cursor of {name}.{stream} is ahead of its data: {behind[:9]}"


def check_health(scene, dagster):
    scene.pdpp("doctor", "--deep")
    if dagster:
        with open_instance(scene.home) as instance:
            runs = instance.get_runs()
            hanging = [run.status for run in runs if not run.is_finished]
            assert not hanging, f"Dagster runs hang: {hanging}"
            assert runs[0].status == dg.DagsterRunStatus.SUCCESS
            for run in runs:
                instance.all_logs(run.run_id)  # As the UI does.


def check_erased(scene):
    for path in scene.home.root.rglob("*") if scene.erased else ():
        content = path.read_bytes() if path.is_file() else b""
        if content.startswith(b"PAR1"):
            try:
                content = repr(pq.ParquetFile(path).read().to_pydict()).encode()
            except (OSError, pa.ArrowException):
                raise AssertionError(f"{path} is part of a file, and may hold it") from None
        left = [text for text in scene.erased if text.encode() in content or text in path.name]
        assert not left, f"{path} still holds {left}"


def contents(scene):
    """Apart from which run brought each row. A change that is sent twice counts once."""
    found = {}
    for name, feed in scene.feeds.items():
        lake = scene.home.lake / name
        for stream, mark in feed.marks.items():
            live = set(read_table(lake / stream, "_key", mark))
            earlier = set(read_table(lake / "_versions" / stream, "_key", mark))
            deleted = set(read_table(lake / "_tombstones" / stream, "_key"))
            found[f"the rows of {name}.{stream}"] = live
            found[f"the versions of {name}.{stream}"] = live | earlier
            found[f"the deletes of {name}.{stream}"] = deleted
        findings = audit(load_connection(scene.home, name))
        found[f"the cursors of {name}"] = set(cursors_of(scene, name).items())
        found[f"the failing checks of {name}"] = {f.check for f in findings if not f.passed}
        found[f"the emptied values of {name}"] = {
            (f.stream, p.field, p.count)
            for f in findings
            for p in f.problems
            if p.kind == "emptied"
        }
    return found


def cursors_of(scene, name):
    if not scene.home.ledger.exists():
        return {}
    with open_ledger(scene.home, name) as ledger:
        return {stream: cursor.value for stream, cursor in stored_cursors(ledger).items()}


def read_table(path, *columns):
    """As any program would, with none of our code."""
    if not any(path.glob("_delta_log/*.json")):
        return []
    rows = DeltaTable(path).to_pyarrow_table(columns=list(columns), engine="datafusion")
    return list(zip(*(rows[column].to_pylist() for column in columns), strict=True))


def _values_from(feed, stream, cursor):
    """For each key that has changed before the cursor: its value there, and its later ones."""
    allowed = {}
    for place, change in enumerate(feed.changes):
        if change["stream"] == stream:
            key, value = change["key"], change["data"].get(feed.marks[stream])
            key = key if isinstance(key, str) else json.dumps(key, separators=(",", ":"))
            if place < cursor:
                allowed[key] = {value}
            elif key in allowed:
                allowed[key].add(value)
    return allowed
