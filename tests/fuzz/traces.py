"""A trace with every kind of message and column, and a plain reading of any trace."""

import json
import math
import re
from decimal import Decimal, InvalidOperation

from pdpp_pipeline.protocol.report import Limits

LIMITS = Limits(max_line_bytes=150_000)
_FIELDS = {
    "text": {"type": ["string", "null"]},
    "whole": {"type": "integer"},
    "real": {"type": "number"},
    "flag": {"type": "boolean"},
    "day": {"type": "string", "format": "date"},
    "at": {"type": "string", "format": "date-time"},
    "tags": {"type": "array", "items": {"type": "string"}},
    "sizes": {"type": "array", "items": {"type": "number"}},
    "any": {"type": "object"},
}


def _stream(name, key, **more):
    schema = {"type": "object", "properties": {"id": {"type": "string"}, **_FIELDS}}
    return {"name": name, "primary_key": key, "schema": schema, "consent_time_field": "at", **more}


STREAMS = [
    _stream("items", ["id"], semantics="mutable_state"),
    _stream("events", ["id", "whole"], semantics="append_only"),
]


def _records(n):
    data = {"id": f"k{n}", "text": "é\n", "whole": n, "real": 1.5, "flag": True}
    data |= {"day": "2025-01-31", "at": f"202{n % 3}-12-31T23:30:00-01:00", "tags": ["a", "b"]}
    data |= {"sizes": [1, 2.5], "any": {"a": [{"b": None}]}}
    record = {"type": "RECORD", "stream": "items", "key": f"k{n}", "data": data}
    yield record | {"emitted_at": "2026-01-01T00:00:00Z"}
    yield record | {"stream": "events", "key": [f"k{n}", str(n)]}
    if n % 4 == 3:
        yield record | {"key": f"k{n - 1}", "data": {"id": f"k{n - 1}"}, "op": "delete"}


def trace(keys):
    records = [record for n in range(keys) for record in _records(n)]
    period = {"since": "2025-01-01", "until": "2026-01-01T00:00:00Z"}
    total = {"stream": "items", "value": 3, "measure": "sum", "field": "whole", "period": period}
    details = {"stream": "events", "state_stream": "items", "required_keys": ["a", 1]}
    messages = [
        *records,
        {"type": "PROGRESS", "message": "m", "source_totals": [total | {"where": {"flag": True}}]},
        {"type": "PROGRESS", "covered": [{"ground": "g"}], "left_out": [{"reason": "r"}]},
        {"type": "SKIP_RESULT", "stream": "items", "reason": "r", "time_range": period}
        | {"record_key": 7, "locator": 3, "diagnostics": {"n": 1}, "message": "m"},
        {"type": "DETAIL_GAP", "stream": "events", "record_key": "a", "detail_locator": {"n": 1}},
        {"type": "DETAIL_COVERAGE", **details, "hydrated_keys": [1], "considered": 2},
        {"type": "STATE", "stream": "items", "cursor": {"page": 2}},
        {"type": "DONE", "status": "succeeded", "records_emitted": len(records)},
    ]
    return "".join(json.dumps(message) + "\n" for message in messages).encode()


WORDS = [
    *(b"null", b"true", b"false", b"[]", b"{}", b'""', b"[null]", b'[[1],{"a":1}]', b"NaN"),
    *(b"-0", b"-0.0", b"1.0", b"1e400", b"1e-400", b"1E99999999999999999999", b"1.5e300"),
    *(b"9007199254740993", b"9223372036854775808", b"-9223372036854775809"),
    *(b'"\\ud800"', b'"\\udc00\\ud83d"', b'"\\u0000"', b"\\u", b'\\"', b'"[1"', b'"[\\"k1\\",1]"'),
    *(b'"0000-01-01"', b'"0001-01-01T00:00:00+23:59"', b'"9999-12-31T23:59:59-23:59"'),
    *(b'"2025-02-30"', b'"2016-12-31T23:59:60Z"', b'"2025-01-01T00:00:00.123456789Z"'),
    *(b'"RECORD"', b'"STATE"', b'"DONE"', b'"INTERACTION"', b'"FORGOTTEN"', b'"delete"', b'"op"'),
    *(b'"id"', b'"ID"', b'"_key"', b'"data"', b'"key"', b'"k1"', b'"events"', b'"failed"'),
    *(b"[" * depth + b"]" * depth for depth in (150, 199, 250, 3000)),
]


def _refuse(_):
    raise ValueError


def _real(text):
    """An exponent that even a Decimal cannot hold makes the line unreadable."""
    return Decimal(text) if math.isinf(float(text)) else float(text)


def _depth(line):
    depth = deepest = 0
    for mark in re.findall(rb'"(?:[^"\\]|\\.)*+"|[][{}]', line):
        depth += (mark in b"[{") - (mark in b"]}")
        deepest = max(deepest, depth)
    return deepest


def plain_lines(data):
    """Each line that is not blank: its number, its offset, and its message or None."""
    offset = 0
    for number, line in enumerate(data.split(b"\n"), 1):
        try:
            text = line.decode("utf-8-sig")
            message = json.loads(text, parse_constant=_refuse, parse_int=Decimal, parse_float=_real)
        except (ValueError, RecursionError, InvalidOperation):
            message = None
        fits = len(line) <= LIMITS.max_line_bytes and isinstance(message, dict)
        if line.removeprefix(b"\xef\xbb\xbf").strip():
            yield number, offset, message if fits and _depth(line) <= LIMITS.max_depth else None
        offset += len(line) + 1


def is_record(message):
    if message and message.get("type") == "RECORD":
        return message.get("op") in (None, "upsert", "delete")
    return bool(message) and message.get("type") == "FORGOTTEN"
