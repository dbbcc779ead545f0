"""A scratch home, and a connector that does what a test tells it to, as a real process."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.home.settings.file import editing
from pdpp_pipeline.reading.output import json_pieces
from pdpp_pipeline.reading.views import open_database
from pdpp_pipeline.runs.recovery import ready_for_audit
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.store.ledger.cursors import stored_cursors
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import open_gaps

ROOT = Path(__file__).resolve().parents[1]
PDPP = [sys.executable, "-m", "pdpp_pipeline"]
TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
MAYBE_TEXT, INSTANT = {"type": ["string", "null"]}, {"type": "string", "format": "date-time"}

# What every scripted connector starts with. A script calls `start()` to read START.
_PRELUDE = """
import json, os, signal, subprocess, sys, time
def send(*messages):
    for m in messages:
        sys.stdout.buffer.write(m if isinstance(m, bytes) else json.dumps(m).encode() + b"\\n")
    sys.stdout.buffer.flush()
def hear():
    return json.loads(sys.stdin.readline())
def start():
    message = hear()
    with open("starts.jsonl", "a") as log:
        log.write(json.dumps(message) + "\\n")
    return message
def record(key, stream="items", **data):
    return {"type": "RECORD", "stream": stream, "key": key, "data": {"id": key, **data}}
def state(cursor, stream="items"):
    return {"type": "STATE", "stream": stream, "cursor": cursor}
def done(count, status="succeeded", **more):
    return {"type": "DONE", "status": status, "records_emitted": count, **more}
"""


def _missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(relative):
    """Test data that is not ours to distribute. CI has it, so there its absence is a failure."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        _missing(f"needs the third-party test data {relative}")
    return path


def program(name):
    """The path of a system program. CI installs it, so there its absence is a failure."""
    path = shutil.which(name)
    if path is None:
        _missing(f"needs {name} on the PATH")
    return path


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def stream(name="items", key=("id",), required=None, when=None, fields=None, **more):
    properties = {"id": TEXT, **({"text": MAYBE_TEXT} if fields is None else fields)}
    declared = {
        "name": name,
        "semantics": "mutable_state",
        "primary_key": list(key),
        "schema": {"type": "object", "properties": properties, "required": required or list(key)},
        "coverage_statement": {"kind": "full", "included": "Everything."},
    }
    if when:
        properties.setdefault(when, INSTANT)
        declared["consent_time_field"] = when
    return declared | more


def manifest(*streams, **more):
    return {"connector_key": "test", "streams": list(streams) or [stream()], **more}


def record(key, stream="items", **data):
    return {"type": "RECORD", "stream": stream, "key": key, "data": {"id": key, **data}}


def delete(key, stream="items"):
    return {**record(key, stream), "op": "delete"}


def state(cursor, stream="items"):
    return {"type": "STATE", "stream": stream, "cursor": cursor}


def skip(reason="rate_limited", stream="items", **more):
    return {"type": "SKIP_RESULT", "stream": stream, "reason": reason, **more}


def progress(**more):
    return {"type": "PROGRESS", "message": "working", **more}


def done(count, status="succeeded", **more):
    return {"type": "DONE", "status": status, "records_emitted": count, **more}


def wire(*messages):
    return b"".join(m if isinstance(m, bytes) else json.dumps(m).encode() + b"\n" for m in messages)


def whole_run(*messages, error=None):
    """The messages, and the DONE that goes with them."""
    count = sum(isinstance(m, dict) and m["type"] == "RECORD" for m in messages)
    return wire(*messages, done(count, "failed", error=error) if error else done(count))


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.home = Home.locate(folder / "home").open()
        self.now = datetime(2026, 6, 1, tzinfo=UTC)

    def add(self, *streams, name="c", env=None, values=None, top=None, **settings):
        source = Source(self, name)
        source.declare(*streams, **(top or {}))
        table = {
            "manifest": str(source.folder / "manifest.json"),
            "command": [sys.executable, "-S", "connector.py"],
            "cwd": str(source.folder),
            "timezone": "UTC",
            **settings,
        }
        add_connection(self.home, name, table, values or {}, env or {})
        return source

    def sql(self, query):
        with open_database(self.home, query) as database:
            return json.loads(b"".join(json_pieces(database.sql(query))))

    def column(self, query):
        return [next(iter(row.values())) for row in self.sql(query)]

    def start(self, *arguments, **options):
        """`pdpp` in the background."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        env = os.environ | {"PDPP_HOME": str(self.home.root)} | options.pop("env", {})
        command = [*PDPP, *map(str, arguments)]
        return subprocess.Popen(command, text=True, env=env, cwd=self.folder, **pipes | options)

    def pdpp(self, *arguments, status=0, stdin=None, **options):
        """Returns stdout, parsed if it is JSON. What went to stderr is in `self.stderr`."""
        process = self.start(*arguments, stdin=subprocess.PIPE, **options)
        stdout, self.stderr = process.communicate(stdin or "", timeout=600)
        assert "Traceback" not in self.stderr, self.stderr
        assert process.returncode == status, (stdout, self.stderr)
        return json.loads(stdout) if {"--json", "json"} & set(arguments) else stdout

    def files_with(self, text):
        needle = text.encode()
        return [p for p in self.home.root.rglob("*") if p.is_file() and needle in p.read_bytes()]


class Source:
    """One connection, whose connector is rewritten for each run."""

    def __init__(self, bench, name):
        self.bench, self.name, self.folder = bench, name, bench.folder / name
        self.folder.mkdir()

    @property
    def connection(self):
        return load_connection(self.bench.home, self.name)

    def declare(self, *streams, **top):
        (self.folder / "manifest.json").write_text(json.dumps(manifest(*streams, **top)))

    def configure(self, **settings):
        with editing(self.bench.home) as connections:
            connections[self.name].update(settings)

    def script(self, code):
        (self.folder / "connector.py").write_text(_PRELUDE + textwrap.dedent(code))
        return self

    def plays(self, output, exit_code=0):
        (self.folder / "output").write_bytes(output)
        return self.script(f"start(); send(open('output', 'rb').read()); sys.exit({exit_code})")

    def sync(self, observer=None, **request):
        """Each run is a minute after the last, by the bench's own clock."""
        self.bench.now += timedelta(minutes=1)
        return sync(self.connection, RunRequest(**request), observer, lambda: self.bench.now)

    def send(self, *messages, error=None, **request):
        """A run that sends these messages, and succeeds unless it is given an error."""
        return self.plays(whole_run(*messages, error=error), 1 if error else 0).sync(**request)

    @property
    def starts(self):
        log = self.folder / "starts.jsonl"
        return [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []

    def rows(self, columns="*", table="items"):
        return self.bench.sql(f"SELECT {columns} FROM {self.name}.{table} ORDER BY ALL")

    def keys(self, table="items"):
        return [row["_key"] for row in self.rows("_key", table)]

    def cursors(self):
        with open_ledger(self.bench.home, self.name) as ledger:
            return {name: cursor.value for name, cursor in stored_cursors(ledger).items()}

    def gaps(self):
        with open_ledger(self.bench.home, self.name) as ledger:
            return open_gaps(ledger)

    def audit(self):
        with ready_for_audit(self.connection, lambda _: None):
            return audit(self.connection)

    def finding(self, check, stream="items"):
        return next((f for f in self.audit() if (f.check, f.stream) == (check, stream)), None)

    def failing(self):
        return sorted({finding.check for finding in self.audit() if not finding.passed})
