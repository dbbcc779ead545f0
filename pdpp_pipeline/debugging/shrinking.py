"""The few lines of a trace that still fail in the same way."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pdpp_pipeline.debugging.lines import message_on
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.protocol.report import Ending, Limits

Lines = list[bytes]
_COUNT = re.compile(rb'("records_emitted"\s*:\s*)\d+')


@dataclass(frozen=True)
class Symptom:
    """What is wrong with a run, in words that do not depend on its values."""

    words: str
    line: int


@dataclass(frozen=True)
class Trial:
    manifest: Manifest
    start: Start
    exit_code: int | None
    limits: Limits

    def symptoms(self, chunks: Iterable[bytes]) -> list[Symptom]:
        judge, found = Judge(self.manifest, self.start, self.limits), dict[str, int]()

        def note(batch: Batch) -> None:
            for rejection in batch.rejections:
                if rejection.is_loss:
                    found.setdefault(f"a rejected record ({rejection.reason})", rejection.at.line)

        for chunk in chunks:
            note(judge.feed(chunk))
        note(judge.flush())
        verdict = judge.verdict(Ending(self.exit_code))
        for gap in verdict.gaps:
            found.setdefault(f"a gap ({gap.kind})", gap.at.line)
        if fault := verdict.fault:
            code = "its own report" if fault.kind == "connector" else fault.code
            cause = fault.message.partition(" (")[0] if fault.kind == "unreadable" else ""
            found = {f"a failure ({code}) {cause}".strip(): fault.line or 1, **found}
        return [Symptom(words, line) for words, line in found.items()]


def with_true_count(lines: Lines, miscount: int = 0) -> Lines:
    """DONE must go on counting right, or as wrongly as it did, while records are taken away."""
    records, fixed = 0, []
    for line in lines:
        kind = (message_on(line) or {}).get("type")
        records += kind == "RECORD"
        count = str(max(records + miscount, 0)).encode()
        fixed.append(_COUNT.sub(rb"\g<1>" + count, line) if kind == "DONE" else line)
    return fixed


def shrink(lines: Lines, still_fails: Callable[[Lines], bool]) -> Lines:
    """Takes away ever smaller spans, until no single line can go."""
    size = max(len(lines) // 2, 1)
    while True:
        before, first = len(lines), 0
        while first < len(lines):
            rest = lines[:first] + lines[first + size :]
            if rest and still_fails(rest):
                lines = rest
            else:
                first += size
        if size == 1 and len(lines) == before:
            return lines
        size = max(min(size, len(lines)) // 2, 1)
