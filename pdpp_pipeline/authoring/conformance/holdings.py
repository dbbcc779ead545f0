"""What the lake would hold after some runs, by the landing rules, in memory."""

from collections.abc import Iterable, Iterator, Mapping

from pdpp_pipeline.protocol.manifest import Manifest

from .trial import Sent

Volatile = Mapping[str, set[str]]  # By stream: the fields that differ from run to run.


class Holdings:
    def __init__(self, manifest: Manifest, *runs: Iterable[Sent]) -> None:
        self._manifest = manifest
        self.live: dict[tuple[str, str], Sent] = {}
        self.deleted: dict[tuple[str, str], Sent] = {}
        for records in runs:
            self.land(records)

    def land(self, records: Iterable[Sent]) -> None:
        for record in records:
            identity = record.stream, record.key
            if record.data is None:
                self.live.pop(identity, None)
                self.deleted[identity] = record
            elif not (self._manifest.streams[record.stream].append_only and identity in self.live):
                self.live[identity] = record
                self.deleted.pop(identity, None)

    def rows(self, stream: str) -> list[Sent]:
        return [record for record in self.live.values() if record.stream == stream]

    def lacking(self, other: "Holdings", volatile: Volatile) -> Iterator[Sent]:
        """The rows of `other` that are missing here, or different."""
        for identity, record in other.live.items():
            if identity not in self.live or differences(self.live[identity], record, volatile):
                yield record


def differences(one: Sent, other: Sent, volatile: Volatile) -> set[str]:
    """The fields that differ. In the lake, one that is absent is null."""
    ours, theirs = one.data or {}, other.data or {}
    fields = {*ours, *theirs} - volatile.get(one.stream, set())
    return {field for field in fields if ours.get(field) != theirs.get(field)}
