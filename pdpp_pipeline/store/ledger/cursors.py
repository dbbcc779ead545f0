"""Each stream's committed cursor."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from pdpp_pipeline.store.ledger.database import Ledger
from pdpp_pipeline.store.ledger.schema import cursors


class StoredCursor(msgspec.Struct):
    stream: str
    run_id: str
    json: str  # As text, since a cursor may hold what UTF-8 cannot.

    @property
    def value(self) -> Any:
        return json.loads(self.json)


def stored_cursors(ledger: Ledger) -> dict[str, StoredCursor]:
    return {c.stream: c for c in ledger.documents(ledger.select(cursors), StoredCursor)}


def store_cursors(ledger: Ledger, run_id: str, by_stream: Mapping[str, str]) -> None:
    rows = [
        {"stream": s, "document": StoredCursor(s, run_id, text)} for s, text in by_stream.items()
    ]
    ledger.put(cursors, rows)


def clear_cursor(ledger: Ledger, stream: str) -> None:
    ledger.clear(cursors, stream=stream)
