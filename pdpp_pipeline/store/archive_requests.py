"""The archives that the owner has asked providers for. It holds times and digests, no records."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import msgspec
from filelock import FileLock

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.versions import decode_versioned
from pdpp_pipeline.store.kit_index import index_path

_VERSION = 1


class StoredRequest(msgspec.Struct, frozen=True):
    asked_at: datetime
    exports_before: frozenset[str]  # Any other export is the answer.


class _File(msgspec.Struct):
    version: int
    requests: dict[str, StoredRequest]  # By the name of a connection, or of a built-in connector.


def stored_requests(home: Home) -> dict[str, StoredRequest]:
    path = _path(home)
    if not path.exists():
        return {}
    return decode_versioned(path.read_bytes(), _File, _VERSION, path).requests


def store_request(home: Home, name: str, request: StoredRequest | None) -> None:
    """None removes it."""
    home.require_writable()
    with FileLock(home.live / "requests.lock"):
        requests = {n: r for n, r in (stored_requests(home) | {name: request}).items() if r}
        write_file(_path(home), msgspec.json.encode(_File(_VERSION, requests)))


def exports_read(home: Home, connections: Iterable[str]) -> frozenset[str]:
    """The fingerprints of the sources that their connectors have recognised and read whole."""
    query = "SELECT DISTINCT value FROM kit_marks WHERE name LIKE 'source %'"
    marks = []
    for name in connections:
        address = f"{index_path(home, name).absolute().as_uri()}?mode=ro"
        # There is no index before the first sync, and a sync may be writing it.
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, 1, uri=True)) as db:
            marks += [msgspec.json.decode(value) for (value,) in db.execute(query)]
    return frozenset(mark[0] for mark in marks if mark and mark[2])


def _path(home: Home) -> Path:
    return home.root / "requests.json"
