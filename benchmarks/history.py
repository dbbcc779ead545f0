"""An empty `pdpp sync` after 1,000 earlier runs, against the first.

Every earlier run is real: a connector process, a trace, a landing, a ledger entry and an archive.
One in ten brings a new record. A run through Dagster costs seconds, so only the first goes through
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
from contextlib import closing
from pathlib import Path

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
_RUNS_PER_RECORD = 10
_REPEATS = 3
_CONNECTOR = r"""
read -r start
read -r key < next
count=0
if [ "$key" != none ]; then
  count=1
  printf '{"type":"RECORD","stream":"items","key":"%s","data":{"id":"%s","at":"%s"}}\n' \
    "$key" "$key" 2024-05-01T00:00:00Z
fi
echo '{"type":"STATE","stream":"items","cursor":{"seen":true}}'
printf '{"type":"DONE","status":"succeeded","records_emitted":%s}\n' "$count"
"""
_FIELDS = {"id": {"type": "string"}, "at": {"type": "string", "format": "date-time"}}
_STREAM = {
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
        manifest.write_text(json.dumps({"connector_key": "history", "streams": [_STREAM]}))
        settings = {"manifest": str(manifest), "command": ["sh", "-c", _CONNECTOR]}
        add_connection(self.home, "history", settings, {}, {})
        self.next_record("first")
        self.pdpp("sync")
        self.next_record("none")

    def next_record(self, key: str) -> None:
        (self.folder / "next").write_text(f"{key}\n")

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
        for number, dagster_id in enumerate(dagster_ids, 1):
            self.next_record("none" if number % _RUNS_PER_RECORD else f"key{number}")
            if (result := sync(connection, RunRequest(dagster_run_id=dagster_id))).failed:
                sys.exit(result.cause)
        self.next_record("none")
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


def _whole_sync(subject: Subject) -> float:
    return subject.pdpp("sync")


def _ratio(fresh: Subject, aged: Subject) -> float:
    """They take turns, so that a busy machine slows both alike."""
    for what, measure in ("the engine's part", Subject.engine_alone), ("all of it", _whole_sync):
        pairs = [(measure(fresh), measure(aged)) for _ in range(_REPEATS)]
        first, later = map(min, zip(*pairs, strict=True))
        print(f"an empty sync, {what}: {first:.3f} s CPU in a new home, {later:.3f} s in the old")
    return later / first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOME"] = scratch
        fresh, aged = Subject(Path(scratch, "fresh")), Subject(Path(scratch, "aged"))
        aged.age(runs - 1)
        holds = within(f"after {runs:,} runs, never pruned", _ratio(fresh, aged), LIMIT)
        print(f"pruning them: {aged.pdpp('prune', '--keep-days', '0'):.1f} s CPU")
        print((aged.folder / "stdout").read_text(), end="")
        holds &= within(f"after {runs:,} runs, pruned", _ratio(fresh, aged), LIMIT)
    sys.exit(not holds)


if __name__ == "__main__":
    main()
