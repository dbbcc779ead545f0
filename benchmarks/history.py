"""A one-row `pdpp sync` after 250 earlier runs, against the first.

Every earlier run is real: a connector process, a trace, a landing, a ledger entry and an archive.
Each brings a new record. A run through Dagster costs seconds, so only the first goes through
it, and what it left in Dagster's storage is copied under a new id for each of the others.
"""

import argparse
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import mean

from benchmarks.connectors.measure import measure_command, within
from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync

LIMIT = 1.3
_REPEATS = 10  # Some runs join files or write a checkpoint, so the mean counts.
_CONNECTOR = r"""
read -r start
key=$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')
printf '{"type":"RECORD","stream":"items","key":"%s","data":{"id":"%s","at":"%s"}}\n' \
  "$key" "$key" 2024-05-01T00:00:00Z
printf '{"type":"STATE","stream":"items","cursor":{"last":"%s"}}\n' "$key"
echo '{"type":"DONE","status":"succeeded","records_emitted":1}'
"""
_FIELDS = {"id": {"type": "string"}, "at": {"type": "string", "format": "date-time"}}
STREAM = {
    "name": "items",
    "semantics": "mutable_state",
    "primary_key": ["id"],
    "consent_time_field": "at",
    "schema": {"type": "object", "properties": _FIELDS, "required": ["id"]},
    "coverage_statement": {"kind": "full", "included": "Everything."},
}
_ROWS_OF_A_RUN = {
    "runs.db": ("runs", "run_tags"),
    "runs/index.db": ("event_logs", "asset_check_executions"),
}


class Subject:
    """A home with one connection, which has synced once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.home = folder, Home.locate(folder / "home").open()
        manifest = folder / "manifest.json"
        manifest.write_text(json.dumps({"connector_key": "history", "streams": [STREAM]}))
        settings = {"manifest": str(manifest), "command": ["sh", "-c", _CONNECTOR]}
        add_connection(self.home, "history", settings, {}, {})
        self.pdpp("sync")

    def pdpp(self, command: str, *more: str) -> float:
        """Its CPU seconds, the connector's included."""
        argv = [sys.executable, "-m", "pdpp_pipeline", "--home", str(self.home.root), command]
        return measure_command([*argv, *more], self.folder).cpu_seconds

    def engine_alone(self) -> float:
        """The CPU seconds of a sync and its checks, without imports or Dagster."""
        connection, began = load_connection(self.home, "history"), time.process_time()
        sync(connection)
        audit(connection)
        return time.process_time() - began

    def age(self, runs: int) -> None:
        connection = load_connection(self.home, "history")
        dagster_ids = [str(uuid.uuid4()) for _ in range(runs)]
        for dagster_id in dagster_ids:
            if (result := sync(connection, RunRequest(dagster_run_id=dagster_id))).failed:
                sys.exit(result.cause)
        with locked(self.home, "history"):
            archive_runs(self.home, "history")
        _copy_dagster_run(self.home.dagster / "history", dagster_ids)


def _copy_dagster_run(storage: Path, new_ids: list[str]) -> None:
    (events,) = storage.glob("runs/*-*.db")
    for file, tables in _ROWS_OF_A_RUN.items():
        with closing(sqlite3.connect(storage / file)) as db, db:
            for table in tables:
                names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")][1:]
                values = [
                    f'iif(typeof("{n}") = \'text\', replace("{n}", :old, :new), "{n}")'
                    for n in names
                ]
                db.executemany(
                    f"INSERT INTO {table} ({json.dumps(names)[1:-1]})"
                    f" SELECT {', '.join(values)} FROM {table} WHERE run_id = :old",
                    [{"old": events.stem, "new": new} for new in new_ids],
                )
    for new in new_ids:
        shutil.copy(events, events.with_stem(new))


def _ratio(what: str, measure: Callable[[Subject], float], fresh: Subject, aged: Subject) -> bool:
    """They take turns, so that a busy machine slows both alike."""
    pairs = [(measure(fresh), measure(aged)) for _ in range(_REPEATS)]
    first, later = map(mean, zip(*pairs, strict=True))
    print(f"{what}: {first:.3f} s CPU in a new home, {later:.3f} s in the old")
    return within(what, later / first, LIMIT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=250)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOME"] = scratch
        fresh, aged = Subject(Path(scratch, "fresh")), Subject(Path(scratch, "aged"))
        aged.age(runs - 1)
        fresh.engine_alone()  # Which pays for late imports.
        holds = _ratio("the engine alone", Subject.engine_alone, fresh, aged)
        holds &= _ratio("the whole command", lambda subject: subject.pdpp("sync"), fresh, aged)
    sys.exit(not holds)


if __name__ == "__main__":
    main()
