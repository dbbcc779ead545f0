"""`pdpp diff`, `pdpp show` and `pdpp shrink`."""

import json
import random
from functools import partial

import pytest

from pdpp_pipeline.debugging.comparison import compare_records, first_parting
from pdpp_pipeline.debugging.provenance import lines_behind
from pdpp_pipeline.debugging.scrubbing import Scrubber
from pdpp_pipeline.protocol.manifest import manifest_from
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.store.traces.store import traces_of
from tests.in_process import pdpp
from tests.support import INTEGER, delete, done, manifest, record, state, stream, whole_run, wire

PRIVATE = [record(f"private{n}", text="private é", n=987654) for n in range(300)]


def reader(content):
    return partial(lambda data, offset: iter([data[offset:]]), content)


@pytest.mark.parametrize("seed", range(20))
def test_the_first_differing_byte_is_found(seed):
    rng, sent = random.Random(seed), whole_run(*PRIVATE[:9])
    offset = rng.randrange(len(sent))
    received = rng.choice([sent[:offset], sent[:offset] + b"\xff" + sent[offset + 1 :]])
    parting = first_parting(reader(sent), reader(received))
    assert (parting.byte_offset, parting.line) == (offset, sent.count(b"\n", 0, offset) + 1)
    assert parting.received.has_ended == (len(received) == offset)
    assert first_parting(reader(sent), reader(sent)) is None


def test_runs_are_compared_by_record_whatever_the_order():
    first = whole_run(record("a", n=1), record("b", n=1, m=1), record("c"))
    second = whole_run(
        record("d"), record("b", n=True, m=1), {**record("a", n=1), "emitted_at": "now"}
    )
    difference = compare_records(reader(first), reader(second))
    assert difference.counts == {
        "items": {"same": 1, "changed": 1, "only_first": 1, "only_second": 1}
    }
    assert (difference.first[0].key, difference.first[0].fields) == ("b", ["n"])


def test_diff_exits_with_1_on_a_difference(bench):
    result = bench.add().send(record("a"), record("b"))
    assert bench.pdpp("diff", "c/output", result.run_id, "--json") == {"identical": True}
    (bench.folder / "sent").write_bytes(whole_run(record("a"), record("x")))
    assert "on line 2, at record 2" in pdpp(bench, "diff", "sent", result.trace, status=1)


def test_the_lines_behind_a_row_are_read_from_the_archive_too(bench):
    source = bench.add()
    messages = [record("a", text="1"), delete("a"), record("a", text="2")]
    for message in messages:
        source.send(record("other"), message)
    archive_runs(bench.home, "c")
    for trace in traces_of(bench.home, "c"):
        trace.path.unlink()
    found = lines_behind(source.connection, "items", "a")
    assert [entry.state for entry in found] == ["live", "tombstone", "deleted"]
    assert [json.loads(entry.line) for entry in found] == messages[::-1]
    assert '"text": "2"' in bench.pdpp("show", "c.items", "a")


BAD_LINE = json.dumps(record("private", text="private @")).encode() + b"\n"
FAULTS = {
    "bad byte": (wire(*PRIVATE, BAD_LINE.replace(b"@", b"\xff"), *PRIVATE, done(601)), 1, "UTF-8"),
    "cut off": (wire(*PRIVATE, state("private"), BAD_LINE[:-9]), 1, "middle of a line"),
    "wrong count": (wire(*PRIVATE, done(7)), 1, "records_emitted"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_failing_trace_shrinks_to_scrubbed_lines_that_still_fail(bench, case):
    output, lines, words = FAULTS[case]
    pdpp(bench, "shrink", bench.add().plays(output).sync().run_id, "--out", "small")
    small = (bench.folder / "small").read_bytes()
    assert (len(small.splitlines()), b"private" in small, b"987654" in small) == (
        lines,
        False,
        False,
    )
    replayed = pdpp(bench, "replay", "small", "--manifest", "c/manifest.json", "--json", status=1)
    assert words in replayed["error"]["message"]


def test_a_run_that_succeeded_shrinks_to_its_schema_problems(bench):
    source = bench.add(stream(fields={"text": {}, "n": INTEGER}))
    result = source.send(*PRIVATE, record("private", n="private", extra=1), *PRIVATE)
    first, last = map(json.loads, bench.pdpp("shrink", result.run_id).splitlines())
    assert (first["data"], last) == ({"id": "v1", "n": "v1", "extra": 2}, done(1))


@pytest.mark.parametrize("seed", range(20))
def test_no_value_survives_scrubbing_however_the_line_is_broken(seed):
    rng = random.Random(seed)
    line = wire(
        record("secret", secret={"secret": ['sec"ret\\', 987654.25]}, text="2019-07-04T10:11:12Z")
    )
    first, second = sorted(rng.sample(range(len(line)), 2))
    broken = line[:first] + rng.choice([b"", b'"', b"\\", b"\xff"]) + line[second:]
    scrubbed = Scrubber(manifest_from(manifest(), "m")).scrub(broken)
    assert not [word for word in (b"secret", b"9876", b"2019", b"07-04") if word in scrubbed]
