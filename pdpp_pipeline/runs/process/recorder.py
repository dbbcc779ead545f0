"""Watching over one connector process. Its stdout reaches the trace before it is parsed."""

import json
import re
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.feeding import Feeder
from pdpp_pipeline.runs.intake import Intake
from pdpp_pipeline.runs.listeners import Listener, notify
from pdpp_pipeline.runs.process.blob_endpoint import BlobEndpoint
from pdpp_pipeline.runs.process.child import Process
from pdpp_pipeline.runs.process.dialogue import Dialogue
from pdpp_pipeline.runs.process.interrupts import reason_of
from pdpp_pipeline.runs.process.masking import Masker, Secrets
from pdpp_pipeline.store.traces.store import Trace
from pdpp_pipeline.store.traces.writer import TraceWriter, appending_to

_TICK_SECONDS = 0.05
_PAUSE_SECONDS = 0.005  # After which the connector may be waiting for us.
_BACKLOG_BYTES = 2**19  # So much in one read means that it is ahead of us.
_SECONDS_TO_EXIT_AFTER_DONE = 30
_STDERR_HEAD_BYTES = 16 * 2**20
_STDERR_TAIL_BYTES = 2**20
_UNTERMINATED_DONE = re.compile(rb'\{.*"type"\s*:\s*"DONE".*\}\s*', re.DOTALL)


class _StderrLog:
    """The start and the end of a flood; the end usually has the cause."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.masker = Masker(secrets, _STDERR_TAIL_BYTES, is_protocol=False)
        self._file = path.open("wb")
        self._tail = bytearray()
        self._dropped = 0

    def write(self, chunk: bytes) -> None:
        self._keep(self.masker.feed(chunk))

    def close(self) -> None:
        self._keep(self.masker.flush())
        if self._dropped:
            self._file.write(f"\n[pdpp left out {self._dropped} bytes here]\n".encode())
        self._file.write(self._tail)
        self._file.close()

    def _keep(self, block: bytes) -> None:
        if self._file.tell() < _STDERR_HEAD_BYTES:
            self._file.write(block)
            self._file.flush()
            return
        self._tail += block
        excess = max(len(self._tail) - _STDERR_TAIL_BYTES, 0)
        del self._tail[:excess]
        self._dropped += excess


@dataclass
class Recorder:
    process: Process
    trace: Trace
    judge: Judge
    dialogue: Dialogue
    blobs: BlobEndpoint
    secrets: Secrets
    settings: ConnectionSettings
    interrupted: threading.Event
    listeners: Sequence[Listener]
    intake: Intake | None = None  # With it, a parse worker helps when the connector outruns us.
    _ending: Ending = field(default_factory=Ending)
    _heard_at: float = field(default_factory=time.monotonic)
    _deadline: float = 0.0
    _done_at: float | None = None

    def __post_init__(self) -> None:
        self._feeder = Feeder(self.judge, self._deliver, self.intake)

    def record(self, start: bytes) -> Ending:
        """Returns when the process is gone and the trace is durable."""
        masker = Masker(self.secrets, self.settings.max_line_bytes, is_protocol=True)
        stderr = _StderrLog(self.trace.stderr, self.secrets)
        self._deadline = time.monotonic() + self.settings.run_timeout
        self.process.send(start)
        with appending_to(self.trace.path) as file, closing(self._feeder):
            try:
                while not self.process.finished:
                    self._read(file, masker, stderr)
                    for reply in self.dialogue.replies(file.size):
                        self._reply(reply)
                    self._release_after_done(file, masker)
                    self._supervise()
                self._take(file, masker.flush())
                file.sync()
                self._feeder.catch_up()
            finally:
                self.process.close()
                self.dialogue.close()
                stderr.close()
        self._feeder.finish()
        ending = self._ending
        ending.exit_code, ending.answered_at = self.process.exit_code, self.dialogue.answered_at
        ending.unanswered, ending.secret_in_cursor_at = (
            self.dialogue.unanswered,
            masker.in_cursor_at,
        )
        ending.masked_secrets = masker.count + stderr.masker.count
        return ending

    def _read(self, file: TraceWriter, masker: Masker, stderr: _StderrLog) -> None:
        seconds = _PAUSE_SECONDS if self._feeder.is_behind else _TICK_SECONDS
        chunks = dict(self.process.read(seconds))
        if "stderr" in chunks:
            stderr.write(chunks["stderr"])
        if "stdout" in chunks:
            self._take(file, masker.feed(chunks["stdout"]))
        else:
            self._feeder.catch_up()

    def _take(self, file: TraceWriter, block: bytes) -> None:
        notify(self.listeners, lambda listener: listener.recorded(block))
        file.write(block)
        self._feeder.feed(block, is_backlog=len(block) >= _BACKLOG_BYTES)
        self._heard_at = time.monotonic()  # Our own work is not the connector's silence.

    def _deliver(self, batch: Batch) -> None:
        for said in batch.messages:
            self.dialogue.hear(said, self.judge.report)
        notify(self.listeners, lambda listener: listener.progress(batch, self.judge.report))

    def _reply(self, reply: Json) -> None:
        self.process.send(json.dumps(reply, default=str).encode() + b"\n")
        notify(self.listeners, lambda listener: listener.replied(reply))

    def _release_after_done(self, file: TraceWriter, masker: Masker) -> None:
        """Connectors wait for stdin to close, and some then delete their own copy of the data."""
        if self._done_at is not None:
            return
        is_quiet = time.monotonic() - self._heard_at > 4 * _TICK_SECONDS
        if is_quiet and len(masker.held) < 2**16 and _UNTERMINATED_DONE.fullmatch(masker.held):
            self._take(file, masker.flush())
            self._feeder.catch_up()
        elif self.judge.report.done is None:
            return
        file.sync()
        self.process.close_stdin()
        self._done_at = time.monotonic()

    def _supervise(self) -> None:
        if self._ending.stop is not None or self.process.exit_code is not None:
            return
        now, settings, ending = time.monotonic(), self.settings, self._ending
        if self.dialogue.waits_for_owner:
            self._heard_at = now
        patience = min(settings.idle_timeout, _SECONDS_TO_EXIT_AFTER_DONE)
        if self.interrupted.is_set():
            ending.stop, ending.detail = "cancelled", reason_of(self.interrupted)
        elif self.judge.must_stop:
            ending.stop = "fault"
        elif self._done_at is not None and now - self._done_at > patience:
            ending.stop = "timeout"
            ending.detail = (
                f"The connector was still running {patience:g} seconds after DONE, and was stopped."
                " It must exit once its stdin closes."
            )
        elif now - max(self._heard_at, self.blobs.active_at) > settings.idle_timeout:
            ending.stop = "timeout"
            ending.detail = (
                f"The connector was silent for {settings.idle_timeout:g} seconds, and was stopped."
                " Look at its stderr; if it is only slow, raise idle_timeout."
            )
        elif now > self._deadline:
            ending.stop = "timeout"
            ending.detail = (
                f"The run passed its limit of {settings.run_timeout:g} seconds, and was stopped."
                " Raise run_timeout if it needs longer."
            )
        if ending.stop is not None:
            self.process.stop()
