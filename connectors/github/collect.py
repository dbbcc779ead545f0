"""One run: a sync of the API, or the deliveries of a webhook."""

from ..kit import Rows, Run, open_index
from .tracker import Tracker

_SCHEMA = """
CREATE TABLE sightings (stream TEXT, id TEXT, reach TEXT NOT NULL, PRIMARY KEY (stream, id));
CREATE TABLE pull_requests (id TEXT PRIMARY KEY, detail_due INTEGER NOT NULL);
CREATE TABLE deliveries (number INTEGER PRIMARY KEY, payload_sha256 BLOB NOT NULL UNIQUE)
"""


def collect(run: Run) -> None:
    with open_index(run, _SCHEMA) as index:
        rows = Rows(index)
        tracker = Tracker(index, rows)
        if run.webhook_deliveries is None:
            from .sync import sync  # A webhook run does not even load the HTTP client.

            sync(index, rows, tracker)
        else:
            from .webhooks import apply_deliveries

            apply_deliveries(index, tracker, run.webhook_deliveries)
            rows.publish()
