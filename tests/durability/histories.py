"""Random histories against a dictionary, and a rebuild against the live tables."""

import random
from collections import Counter

from pdpp_pipeline.runs.rebuild import rebuild
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.database import open_ledger
from tests.support import INTEGER, MAYBE_TEXT, delete, record, state, stream, whole_run, wire

_STREAMS = ("items", "log")
_TABLES = [name + side for name in _STREAMS for side in ("", "__versions", "__tombstones")]
_BOUNDED = {**INTEGER, "maximum": 2}
# Between any two, a field comes or goes, or changes its type or its place.
_FIELDS = [
    {"n": _BOUNDED},
    {"n": _BOUNDED, "note": MAYBE_TEXT},
    {"note": MAYBE_TEXT, "n": _BOUNDED},
    {"n": MAYBE_TEXT, "note": MAYBE_TEXT},
    {"note": INTEGER},
]


def play_history(bench, seed, runs):
    rng, model, cursor = random.Random(seed), {}, None
    source = bench.add(*_declared(rng.choice(_FIELDS)))
    for number in range(runs):
        is_last = number == runs - 1
        if is_last or rng.random() < 0.25:
            source.declare(*_declared(_FIELDS[1] if is_last else rng.choice(_FIELDS)))
        messages = [_random_record(rng) for _ in range(rng.randrange(25))]
        fails = rng.random() < 0.35
        result = _run(source, rng, [*messages, state(number)], fails)
        expected = Counter((m["stream"], _apply(model, m)) for m in messages)
        counts = {
            (s, o): n for s, by in result.streams.items() for o, n in by.items() if o != "received"
        }
        assert (result.failed, +Counter(counts)) == (fails, expected)
        cursor = cursor if fails else number
        assert source.cursors().get("items") == cursor
        for name in _STREAMS:
            _compare_rows(source, name, _live(model, name))
        findings = source.audit()  # Leaves summaries behind for the next round to build on.

    for name in _STREAMS:
        _compare_findings(findings, name, _live(model, name))
    with open_ledger(bench.home, "c", write=True) as ledger:
        ledger.clear(schema.summaries)
    assert source.audit() == findings, "the summaries must equal a recount"
    before = [source.rows(table=table) for table in _TABLES]
    rebuild(bench.home, "c", source.connection.manifest)
    assert [source.rows(table=table) for table in _TABLES] == before
    assert source.audit() == findings


def _declared(fields):
    timed = stream(when="at", fields=dict(fields))
    return timed, stream("log", semantics="append_only", fields=fields)


def _random_record(rng):
    name, key = rng.choice(_STREAMS), f"k{rng.randrange(8)}"
    if name == "items" and rng.random() < 0.2:
        return delete(key)
    data = {"n": rng.choice([1, 3, None, "x"]), "note": rng.choice(["a", None])}
    data["at"] = rng.choice(["2019-05-01T00:00:00Z", "2020-05-01T00:00:00Z", "soon"])
    return record(key, name, **{f: value for f, value in data.items() if rng.random() < 0.9})


def _run(source, rng, messages, fails):
    """The connector may say that it failed, die in mid-line, or send a line that is no JSON."""
    if not fails:
        return source.send(*messages)
    at = rng.randrange(len(messages))
    output, exit_code = rng.choice(
        [
            (whole_run(*messages, error={"message": "no"}), 1),
            (wire(*messages, b'{"type": "RECORD", "str'), 137),
            (whole_run(*messages[:at], b"rubbish\n", *messages[at:]), 0),
        ]
    )
    return source.plays(output, exit_code).sync()


def _apply(model, message):
    """What one record does to a dictionary. None is a tombstone."""
    place = message["stream"], message["key"]
    new = None if message.get("op") else message["data"]
    if place in model and (model[place] == new or message["stream"] == "log"):
        return "unchanged"
    outcome = "deleted" if new is None else "updated" if model.get(place) else "inserted"
    model[place] = new
    return outcome


def _live(model, name):
    return {key: data for (of, key), data in model.items() if of == name and data}


def _compare_rows(source, name, live):
    def values(data):
        return [data.get(field) for field in ("id", "n", "at", "note")]

    rows = [values(row | (row["_rescued"] or {})) for row in source.rows(table=name)]
    assert sorted(rows, key=str) == sorted(map(values, live.values()), key=str)


def _compare_findings(findings, name, live):
    by_check = {finding.check: finding for finding in findings if finding.stream == name}
    assert by_check["records_accounted"].passed
    problems = by_check["values_match_schema"].problems
    too_large = sum(data.get("n") == 3 for data in live.values())
    assert sum(p.count for p in problems if p.kind == "out_of_range") == too_large
    filled = sum(data.get("n") is not None for data in live.values())
    assert by_check["fields_populated"].details["fill_rates"]["n"] == round(filled / len(live), 4)
