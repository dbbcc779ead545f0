"""One run of a connector under test, kept byte for byte and judged by the protocol core."""

import json
import os
import select
import subprocess
import time
from bisect import bisect_right
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.batch import Batch, Rejection
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.report import Ending, Limits, Position, Said
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.verdict import Verdict

from .children import end_group, start_group
from .findings import Place
from .subject import Subject

Answer = Callable[[wire.Interaction], Json | None]
_POLL_SECONDS = 0.1  # Also how long a prompt stays open, so that a second one is seen to overlap.
_MOST_BYTES = 256 * 2**20


class Sent(NamedTuple):
    stream: str
    key: str
    data: Json | None  # None for a delete.
    place: Place


@dataclass
class Trial:
    trace: Path
    start: wire.Start
    output: bytes
    stderr: bytes
    batches: list[Batch]
    ending: Ending
    verdict: Verdict

    @cached_property
    def lines(self) -> list[tuple[Position, bytes]]:
        lines = self.output.removesuffix(b"\n").split(b"\n") if self.output else []
        offsets = accumulate((len(line) + 1 for line in lines), initial=0)
        numbered = enumerate(zip(offsets, lines, strict=False), 1)
        return [(Position(number, offset), line) for number, (offset, line) in numbered]

    @cached_property
    def records(self) -> list[Sent]:
        sent = [
            Sent(stream, key, data, self.place_of(offset))
            for batch in self.batches
            for stream, records in batch.records.items()
            for key, data, offset in zip(records.keys, records.data, records.offsets, strict=True)
        ]
        return sorted(sent, key=lambda record: record.place.at)

    @property
    def rejections(self) -> list[Rejection]:
        return [rejection for batch in self.batches for rejection in batch.rejections]

    def said(self, kind: type) -> list[Said[Any]]:
        return [s for batch in self.batches for s in batch.messages if isinstance(s.message, kind)]

    def place(self, at: Position) -> Place:
        return Place(str(self.trace), at)

    def place_of(self, offset: int) -> Place:
        line = bisect_right(self.lines, offset, key=lambda entry: entry[0].offset)
        return self.place(Position(max(line, 1), offset))

    @property
    def end(self) -> Place:
        report = self.verdict.report
        return self.place(report.done.at if report.done else report.end)

    @property
    def succeeded(self) -> bool:
        return self.verdict.fault is None

    @property
    def why_it_failed(self) -> str:
        return self.verdict.fault.message[:400] if self.verdict.fault else ""

    @property
    def cursors(self) -> Json:
        """Those that a sync would store."""
        return {name: json.loads(cursor.json) for name, cursor in self.verdict.cursors.items()}


def run_trial(
    subject: Subject,
    start: wire.Start,
    environment: Mapping[str, str],
    trace: Path,
    answer: Answer,
    timeout: float,
) -> Trial:
    answered_at: dict[int, int] = {}
    judge = Judge(subject.manifest, start, Limits(), answered_at)
    errors = trace.with_suffix(".stderr")
    with errors.open("wb") as stderr, ThreadPoolExecutor(1) as writer:
        try:
            process = start_group(subject.command, subject.cwd, environment, stderr, bufsize=0)
        except OSError as error:
            raise UsageError(
                f"Cannot start {subject.command[0]} in {subject.cwd}: {error.strerror}."
                " Install it, or correct the command."
            ) from None
        assert process.stdin and process.stdout
        conversation = _Conversation(process, judge, writer, answer, answered_at)
        try:
            ending = conversation.hold(start, timeout)
        finally:
            end_group(process)
            writer.submit(process.stdin.close)
            process.stdout.close()
    output, batches = bytes(conversation.output), [*conversation.batches, judge.flush()]
    trace.write_bytes(output)
    return Trial(trace, start, output, errors.read_bytes(), batches, ending, judge.verdict(ending))


class _Conversation:
    def __init__(
        self,
        process: "subprocess.Popen[bytes]",
        judge: Judge,
        writer: ThreadPoolExecutor,  # A connector that reads nothing must not block the harness.
        answer: Answer,
        answered_at: dict[int, int],
    ) -> None:
        assert process.stdin and process.stdout
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._judge, self._writer = judge, writer
        self._answer, self._answered_at = answer, answered_at
        self._open_prompts: list[Said[wire.Interaction]] = []
        self.output = bytearray()
        self.batches: list[Batch] = []

    def hold(self, start: wire.Start, timeout: float) -> Ending:
        deadline = time.monotonic() + timeout
        self._send(start)
        while time.monotonic() < deadline:
            if self._judge.must_stop:
                return Ending(stop="fault")
            if len(self.output) > _MOST_BYTES:
                raise UsageError(
                    f"The connector sent over {_MOST_BYTES // 2**20} MiB, and verify runs it many"
                    " times. Give it a small sample."
                )
            has_ended = self._process.poll() is not None  # A child of its may hold the pipe.
            if select.select([self._stdout], [], [], _POLL_SECONDS)[0]:
                if not self._read():
                    break
            elif has_ended:
                break
            else:
                self._answer_prompts()
        self._writer.submit(self._stdin.close)
        with suppress(subprocess.TimeoutExpired):
            return Ending(self._process.wait(max(deadline - time.monotonic(), 0)))
        detail = f"The connector did not end within {timeout:g} s. If it is slow, raise --timeout."
        return Ending(stop="timeout", detail=detail)

    def _read(self) -> bool:
        chunk = os.read(self._stdout.fileno(), 1 << 20)
        self.output += chunk
        self.batches.append(self._judge.feed(chunk))
        for said in self.batches[-1].messages:
            match said.message:
                case wire.Interaction():
                    self._open_prompts.append(said)
                case wire.GapsPageRequest(request_id=request_id):
                    page = {"request_id": request_id, "reference_only": True, "detail_gaps": []}
                    self._send({"type": "DETAIL_GAPS_PAGE_RESPONSE", **page})
                case wire.Done():
                    self._writer.submit(self._stdin.close)
        return bool(chunk)

    def _answer_prompts(self) -> None:
        for at, prompt in self._open_prompts:
            self._answered_at[at.line] = len(self.output)
            data = self._answer(prompt)
            outcome = (
                {"status": "cancelled"} if data is None else {"status": "success", "data": data}
            )
            self._send({"type": "INTERACTION_RESPONSE", "request_id": prompt.request_id, **outcome})
        self._open_prompts.clear()

    def _send(self, message: object) -> None:
        self._writer.submit(_write, self._stdin, json.dumps(msgspec.to_builtins(message)) + "\n")


def _write(stdin: IO[bytes], text: str) -> None:
    rest = memoryview(text.encode())
    with suppress(OSError, ValueError):  # It has ended, and its output shows how.
        while rest:
            rest = rest[stdin.write(rest) :]
