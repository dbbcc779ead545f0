"""A run as attached tools see it. Nothing here does I/O, and nothing is done for each record."""

import json
from typing import Any

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.batch import Batch, Records
from pdpp_pipeline.protocol.report import Ending, Report, Said
from pdpp_pipeline.runs.listeners import Listener
from pdpp_pipeline.runs.process.attach_contract import (
    Phase,
    Snapshot,
    StagedCursor,
    Timers,
    WaitingPrompt,
)
from pdpp_pipeline.runs.process.attach_policy import Policy
from pdpp_pipeline.runs.process.event_ring import EventRing
from pdpp_pipeline.runs.process.prompts import PromptSlot
from pdpp_pipeline.store.results import RunResult

# For each message: its event's kind, the fields that are names, and those that may be values.
_MESSAGES: dict[type, tuple[str, tuple[str, ...], tuple[str, ...]]] = {
    wire.State: ("cursor.staged", (), ("cursor",)),
    wire.Progress: ("progress", (), ("message",)),
    wire.Skip: ("gap.opened", ("reason",), ("message",)),
    wire.DetailGap: ("gap.opened", ("reason",), ("record_key",)),
    wire.GapRecovered: ("gap.recovered", (), ("record_key",)),
    wire.Interaction: ("prompt.opened", ("kind",), ("message",)),
    wire.Assistance: ("assistance", ("status",), ("message",)),
    wire.Done: ("connector.done", ("status",), ()),
}
_COUNTS = ("count", "total", "records_emitted")


class AttachEvents(Listener):
    def __init__(
        self,
        connection: Connection,
        run_id: str,
        policy: Policy,
        report: Report,
        prompts: PromptSlot,
    ) -> None:
        self.ring, self.policy = EventRing(), policy
        self.connection, self.run_id = connection, run_id
        self._report, self._prompts = report, prompts
        self._phase: Phase = "starting"
        self._heard_at = 0.0
        self._bytes = self._rejected = self._faults = 0
        self.ring.add("run.started", None, {"run_id": run_id})

    def connector_started(self) -> None:
        self._phase = "collecting"
        self.ring.add("connector.started", None, {})

    def progress(self, batch: Batch, report: Report) -> None:
        if batch.size:
            self._bytes, self._heard_at = self._bytes + batch.size, self.ring.elapsed
        found = [self._records(stream, records) for stream, records in batch.sampled.items()]
        found += [self._message(said) for said in batch.messages if type(said[1]) in _MESSAGES]
        self._rejected += len(batch.rejections)
        for rejection in batch.rejections:
            payload = {"reason": rejection.reason, **rejection.at._asdict()}
            found.append(("record.rejected", self._stream(rejection.stream), payload))
        for fault in self._report.faults[self._faults :]:
            payload = {"code": fault.code, "line": fault.line, "offset": fault.byte_offset}
            found.append(("fault", None, payload))
        self._faults = len(self._report.faults)
        for event in sorted(found, key=lambda event: event[2]["offset"]):
            self.ring.add(*event)

    def replied(self, reply: dict[str, Any]) -> None:
        if reply["type"] == "INTERACTION_RESPONSE":
            self.ring.add("prompt.closed", None, {"status": reply["status"]})

    def connector_ended(self, ending: Ending) -> None:
        self._phase = "landing"
        self.ring.add("connector.exited", None, {"code": ending.exit_code, "stop": ending.stop})

    def finished(self, result: RunResult | None) -> None:
        payload: dict[str, Any] = {"status": "failed", "code": "storage"}
        if result is not None:
            for stream, counts in result.streams.items():
                self.ring.add("stream.landed", self._stream(stream), dict(counts))
            for stream in result.state_committed:
                self.ring.add("cursor.committed", self._stream(stream), {})
            for stream, reason in result.state_withheld.items():
                self.ring.add("cursor.withheld", self._stream(stream), {"reason": reason})
            payload = {"status": result.status, "code": result.error and result.error.code}
        self._phase = "finished"
        self.ring.add("run.finished", None, payload, is_last=True)

    def snapshot(self) -> Snapshot:
        """From another thread, so each of the run's dictionaries is copied before it is read."""
        report, settings, prompt = self._report, self.connection.settings, self._prompt()
        (dropped, latest), now, phase = self.ring.extent, self.ring.elapsed, self._phase
        if phase == "collecting":
            phase = "waiting" if prompt else "exiting" if report.done else phase
        received: dict[str, int] = {}
        for stream, count in dict(report.received).items():
            name = self._stream(stream)
            received[name] = received.get(name, 0) + count
        cursors = {
            self._stream(stream): StagedCursor(*at, self.policy.value(json.loads(text)))
            for stream, (at, text) in dict(report.cursors).items()
        }
        silent = round(now - self._heard_at, 3)
        return Snapshot(
            connection=self.connection.name,
            run_id=self.run_id,
            phase=phase,
            received=received,
            rejected=self._rejected,
            faults=self._faults,
            trace_bytes=self._bytes,
            staged_cursors=cursors,
            prompt=prompt,
            timers=Timers(round(now, 3), silent, settings.idle_timeout, settings.run_timeout),
            oldest_seq=dropped + 1,
            latest_seq=latest,
            dropped=dropped,
        )

    def _prompt(self) -> WaitingPrompt | None:
        prompt = self._prompts.prompt
        if prompt is None or prompt.response is not None:
            return None
        return WaitingPrompt(
            self.policy.name(prompt.interaction.kind),
            self.policy.value(prompt.interaction.message),
            [self.policy.name(field) for field in prompt.fields],
            prompt.describe()["seconds_left"],
        )

    def _records(self, stream: str, records: Records) -> tuple[str, str | None, dict[str, Any]]:
        data, declared = records.data[-1], self.connection.manifest.streams[stream].fields
        payload = {
            "count": len(records.offsets),
            "offset": records.offsets[-1],
            "key": self.policy.value(records.keys[-1]),
            "data": None if data is None else self.policy.record(data, declared),
        }
        return "records", stream, payload

    def _message(self, said: Said[Any]) -> tuple[str, str | None, dict[str, Any]]:
        kind, names, values = _MESSAGES[type(said.message)]
        payload: dict[str, Any] = said.at._asdict()
        for field in (*names, *values, *_COUNTS):
            if (value := getattr(said.message, field, None)) is None:
                continue
            if field in _COUNTS and type(value) is int:
                payload[field] = value
            else:
                payload[field] = (self.policy.name if field in names else self.policy.value)(value)
        stream = getattr(said.message, "stream", None)
        return kind, None if stream is None else self._stream(stream), payload

    def _stream(self, name: object) -> str:
        is_declared = isinstance(name, str) and name in self.connection.manifest.streams
        return str(name) if is_declared else self.policy.name(name)
