"""What the lake would hold after some runs, by the landing rules, in memory."""

from collections.abc import Iterable, Iterator, Mapping

from pdpp_pipeline.authoring.conformance.trial import SentRecord
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.store.landing_rules import KeyStates

Volatile = Mapping[str, set[str]]  # By stream: the fields that differ from run to run.


class MemoryLake:
    def __init__(self, manifest: Manifest, *runs: Iterable[SentRecord]) -> None:
        self._keys = {name: KeyStates(s.append_only) for name, s in manifest.streams.items()}
        self.live: dict[tuple[str, str], SentRecord] = {}
        self.deleted: dict[tuple[str, str], SentRecord] = {}
        for records in runs:
            self.land(records)

    def land(self, records: Iterable[SentRecord]) -> None:
        for record in records:
            identity = record.stream, record.key
            outcome = self._keys[record.stream].land(record.key, record.data)
            if outcome == "deleted":
                self.live.pop(identity, None)
                self.deleted[identity] = record
            elif outcome != "unchanged":
                self.live[identity] = record
                self.deleted.pop(identity, None)

    def rows(self, stream: str) -> list[SentRecord]:
        return [record for record in self.live.values() if record.stream == stream]

    def lacking(self, other: "MemoryLake", volatile: Volatile) -> Iterator[SentRecord]:
        """The rows of `other` that are missing here, or different."""
        for identity, record in other.live.items():
            if identity not in self.live or differences(self.live[identity], record, volatile):
                yield record


def differences(one: SentRecord, other: SentRecord, volatile: Volatile) -> set[str]:
    """The fields that differ. In the lake, one that is absent is null."""
    ours, theirs = one.data or {}, other.data or {}
    fields = {*ours, *theirs} - volatile.get(one.stream, set())
    return {field for field in fields if ours.get(field) != theirs.get(field)}
