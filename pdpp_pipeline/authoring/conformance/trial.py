"""One run of a connector under test, on the recorder, judge and blob endpoint that a sync uses."""

import json
import os
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from pdpp_pipeline.authoring.conformance.bundle import Bundle
from pdpp_pipeline.authoring.conformance.findings import Place
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.declared import properties
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.batch import Batch, Rejection
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.report import Ending, Fault, Position, Report, Said
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.verdict import Verdict
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.process.blob_endpoint import BlobEndpoint
from pdpp_pipeline.runs.process.child import Process
from pdpp_pipeline.runs.process.dialogue import Dialogue
from pdpp_pipeline.runs.process.masking import Secrets
from pdpp_pipeline.runs.process.prompts import Prompt
from pdpp_pipeline.runs.process.recorder import Recorder
from pdpp_pipeline.store.traces.store import Trace

RUN_SECONDS = 120
Answer = Callable[[wire.Interaction], Json | None]  # None declines.
_MOST_BYTES = 256 * 2**20
_INHERITED = ("PATH", "PYTHONPATH", "SYSTEMROOT")


class SentRecord(NamedTuple):
    stream: str
    key: str
    data: Json | None  # None for a delete.
    place: Place


@dataclass
class Trial:
    trace: str  # Where findings say that the output is kept.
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
    def messages(self) -> list[Json]:
        """The lines that are JSON objects. The verdict tells of any other."""
        messages = []
        for _, line in self.lines:
            with suppress(ValueError, RecursionError):
                messages.append(json.loads(line))
        return [message for message in messages if isinstance(message, dict)]

    @cached_property
    def records(self) -> list[SentRecord]:
        sent = [
            SentRecord(stream, key, data, self.place_of(offset))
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
        return Place(self.trace, at)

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
    def faults(self) -> list[Fault]:
        """How it broke the protocol. To report its own failure is a connector's right."""
        faults = dict.fromkeys([*self.verdict.report.faults, self.verdict.fault])
        return [fault for fault in faults if fault and fault.kind != "connector"]

    @property
    def why_it_failed(self) -> str:
        return self.verdict.fault.message[:400] if self.verdict.fault else ""

    @property
    def cursors(self) -> Json:
        """Those that a sync would store."""
        return {name: json.loads(cursor.json) for name, cursor in self.verdict.cursors.items()}


def scratch_connection(
    folder: Path, manifest: Manifest, command: list[str], cwd: Path, timeout: float = RUN_SECONDS
) -> Connection:
    """Its home is `folder`, of which only the parts that a run writes to are ever made."""
    settings = ConnectionSettings(manifest="", idle_timeout=timeout, run_timeout=timeout)
    return Connection(Home(folder, alone=True), "trial", settings, manifest, command, cwd)


def scratch_environment(scratch: Path) -> dict[str, str]:
    """An environment in which nothing of the real user's can be found by default."""
    folders = {"HOME": "home", "PDPP_WORK_DIR": "work", "TMPDIR": "tmp"}
    for folder in folders.values():
        (scratch / folder).mkdir(parents=True, exist_ok=True)
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **{name: str(scratch / folder) for name, folder in folders.items()},
        "TZ": "UTC",
        "LANG": "C.UTF-8",
    }


def start_message(
    bundle: Bundle, options: Json, state: Json | None = None, scope: list[Json] | None = None
) -> Json:
    """START, with the options' defaults. The scope is every stream, unless one is given."""
    manifest = bundle.parsed.for_options(options)
    declared = properties(manifest.options_schema)
    defaults = {name: spec["default"] for name, spec in declared.items() if "default" in spec}
    return {
        "type": "START",
        "run_id": "trial",
        "collection_mode": "incremental" if state else "full_refresh",
        "scope": {"streams": scope or [{"name": name} for name in manifest.streams]},
        "state": state or None,
        "bindings": {name: {} for name in manifest.requirements.bindings},
        "connector_options": defaults | options,
    }


def run_trial(
    connection: Connection,
    start: Json,
    environment: Mapping[str, str],
    blobs: BlobEndpoint,
    answer: Answer = lambda _: None,
    trace_name: str = "",
) -> Trial:
    """Nothing is masked, so that a secret which the connector leaks can be found."""
    collector, settings = _Collector(), connection.settings
    dialogue = _ScriptedDialogue(connection, collector, answer)
    judge = Judge(
        connection.manifest,
        msgspec.convert(start, wire.Start),
        settings.limits,
        dialogue.answered_at,
    )
    try:
        process = Process(connection.command, connection.cwd, environment)
    except OSError as error:
        raise UsageError(
            f"Cannot start {connection.command[0]} in {connection.cwd}: {error.strerror}."
            " Install it, or correct the command."
        ) from None
    with closing(process), tempfile.TemporaryDirectory(prefix="pdpp-trial-") as folder:
        trace = Trace(Home(Path(folder), alone=True), start["run_id"])
        trace.path.parent.mkdir()
        recorder = Recorder(
            process,
            trace,
            judge,
            dialogue,
            blobs,
            Secrets(),
            settings,
            collector.is_full,
            [collector],
        )
        ending = recorder.record(json.dumps(start).encode() + b"\n")
        if collector.is_full.is_set():
            raise UsageError(
                f"The connector sent over {_MOST_BYTES // 2**20} MiB, and it is run many times."
                " Give it a small sample."
            )
        output, stderr = trace.path.read_bytes(), trace.stderr.read_bytes()
    ending.unanswered = None  # Its advice is for a real connection.
    if ending.stop == "timeout" and judge.report.done is None:
        ending.detail = (
            f"The connector did not end within {settings.run_timeout:g} s."
            " If it is slow, give `pdpp verify` a longer --timeout."
        )
    return Trial(trace_name, output, stderr, collector.batches, ending, judge.verdict(ending))


class _Collector(Observer):
    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.is_full = threading.Event()
        self._size = 0

    def progress(self, batch: Batch, report: Report) -> None:
        self.batches.append(batch)
        self._size += batch.size
        if self._size > _MOST_BYTES:
            self.is_full.set()

    def warn(self, text: str) -> None:
        """There is no owner to warn."""


class _ScriptedDialogue(Dialogue):
    def __init__(self, connection: Connection, observer: Observer, answer: Answer) -> None:
        super().__init__(connection, "trial", [], Secrets(), observer, observer.warn)
        self._answer = answer

    def ask(self, prompt: Prompt, text: str) -> None:
        data = self._answer(prompt.interaction)
        self.prompts.respond(prompt, "cancelled" if data is None else "success", data)
