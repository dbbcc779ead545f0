"""A whole import, from a damaged trace to the tables."""

import json
from pathlib import Path

from pdpp_pipeline.protocol.judge import start_for_all
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.importing import import_trace
from tests.fuzz.driver import Target
from tests.fuzz.traces import LIMITS, STREAMS, WORDS, is_record, plain_lines, trace
from tests.support import Bench


def check(data, _, folder):
    bench = Bench(folder)
    connection = bench.add(*STREAMS, max_line_bytes=LIMITS.max_line_bytes).connection
    (folder / "trace").write_bytes(data)
    start = start_for_all(connection.manifest, "run")
    result = import_trace(connection, folder / "trace", start, Ending(), lambda _: None)
    assert not result.error or result.error.kind != "storage", result.error
    assert Path(result.trace).read_bytes() == data
    result.document()

    sent = {offset: message for _, offset, message in plain_lines(data) if is_record(message)}
    assert sum(counts["received"] for counts in result.streams.values()) == len(sent)
    for name in ("items", "events"):
        if not result.streams.get(name, {}).get("inserted"):
            continue
        rows = bench.sql(
            f"SELECT _key, _offset, text, whole, _rescued::TEXT AS rescued FROM c.{name}"
        )
        assert len({row["_key"] for row in rows}) == len(rows), "a key has two rows"
        assert len(rows) <= result.streams[name]["inserted"]
        for row in rows:
            _check_row(row, sent[row["_offset"]]["data"])


def _check_row(row, sent):
    """A value is in its column as it was sent, or else it is rescued."""
    for field in ("text", "whole"):
        value = sent.get(field)
        if isinstance(value, str):
            value = "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in value)
        if row[field] is None and value is not None:
            assert field in json.loads(row["rescued"], parse_int=str), f"{field} is lost"
        else:
            assert row[field] == value, f"{field} has changed"


LANDING = Target(check, [trace(4), trace(24)], WORDS, changes=40, seconds=20, memory=6 << 30)
