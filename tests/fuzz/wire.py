"""The protocol core, fed whole and in pieces."""

from pdpp_pipeline.protocol.judge import Judge, start_for_all
from pdpp_pipeline.protocol.manifest import manifest_from
from pdpp_pipeline.protocol.report import Ending
from tests.fuzz.driver import Target
from tests.fuzz.mutation import pieces
from tests.fuzz.traces import LIMITS, STREAMS, WORDS, is_record, plain_lines, trace

_MANIFEST = manifest_from({"connector_key": "fuzz", "streams": STREAMS}, "fuzz")


def verdict_on(chunks):
    judge = Judge(_MANIFEST, start_for_all(_MANIFEST, "run"), LIMITS)
    for chunk in chunks:
        judge.feed(chunk)
    judge.flush()
    return judge.verdict(Ending(0))


def check(data, rng, _):
    verdict = verdict_on([data])
    assert verdict == verdict_on(pieces(rng, data)), "the verdict depends on the chunks"
    report, lines = verdict.report, list(plain_lines(data))
    assert report.end.offset == len(data), "bytes are not accounted for"
    assert report.received.total() == sum(is_record(message) for *_, message in lines)
    unreadable = {number for number, _, message in lines if message is None}
    assert not unreadable or verdict.status == "failed"
    if len(report.faults) < LIMITS.max_bad_lines:
        assert unreadable <= {fault.line for fault in report.faults}, "a bad line has no fault"
    for fault in report.faults:
        assert data.count(b"\n", 0, fault.byte_offset) + 1 == fault.line, "a fault is misplaced"


JUDGE = Target(check, [trace(1), trace(4)], WORDS)
