"""From a trace's bytes to a plan for the lake. Sync, import, recovery and rebuild all use it."""

from collections.abc import Mapping
from itertools import compress
from pathlib import Path

from pdpp_pipeline.protocol.batch import FORGOTTEN, Batch, Records, Rejection
from pdpp_pipeline.protocol.decoding import decode_line, without_surrogates
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.report import Position
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.store.blobs import BlobStore, is_kept_source
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.kit_index import delete_copies
from pdpp_pipeline.store.lake.landing import Landing
from pdpp_pipeline.store.lake.layout import Layout, layout_of
from pdpp_pipeline.store.lake.plan import Plan
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.evidence import JudgedRun
from pdpp_pipeline.store.traces.redaction import forget_lines, keys_claimed, record_of_part
from pdpp_pipeline.store.traces.store import Trace


def layouts_of(manifest: Manifest) -> dict[str, Layout]:
    return {name: layout_of(stream) for name, stream in manifest.streams.items()}


class Intake:
    def __init__(
        self,
        trace: Trace,
        tables: Tables,
        staging: Path,
        layouts: Mapping[str, Layout],
        sought_keys: Mapping[str, set[str]],
    ) -> None:
        self._trace, self.run_id = trace, trace.run_id
        self._landing = Landing(tables, staging, layouts, trace.run_id, sought_keys)
        self._forgotten = Forgotten.of(trace.home, trace.connection)
        self._layouts, self._max_depth = layouts, trace.notes().limits.max_depth
        declared = trace.manifest.streams
        self._part_streams = {name for name in declared if declared[name].x_pdpp_unrecognised}
        self._to_forget: dict[int, str] = {}
        self._keys_held_back: dict[str, set[str]] = {}
        # Of the streams whose keys nobody has to see, so that a parse worker may take them.
        self.unwatched = {
            stream: layout
            for stream, layout in layouts.items()
            if not (sought_keys.get(stream) or self._may_be_forgotten(stream))
        }

    def add(self, batch: Batch) -> None:
        batch.rejections[:] = map(self._unless_forgotten, batch.rejections)
        for stream in list(filter(self._may_be_forgotten, batch.records)):
            self._hold_back_forgotten(batch, stream)
        self._landing.add(batch)

    def plan(self, run: JudgedRun) -> Plan:
        self._remove_new_copies()
        forget_lines(self._trace, self._to_forget)
        remembering = {
            stream: period
            for stream, period in run.full_within.items()
            if not run.manifest.streams[stream].source_forgets
        }
        needs_key_sets = run.notes.freezes_years and not run.notes.reads_files
        return self._landing.plan(run.notes.sequence, remembering, needs_key_sets)

    def _may_be_forgotten(self, stream: str) -> bool:
        forgotten = self._forgotten
        has_any = bool(forgotten.streams or forgotten.key_digests)
        return forgotten.touches(stream) or (has_any and stream in self._part_streams)

    def _is_forgotten(self, stream: str, key: str, data: Json | None) -> bool:
        """An unrecognised part goes with the record that it belongs to."""
        covers = self._forgotten.covers
        return covers(stream, key) or (
            stream in self._part_streams and covers(*record_of_part(data))
        )

    def _hold_back_forgotten(self, batch: Batch, stream: str) -> None:
        records = batch.records.pop(stream)
        rows = zip(records.keys, records.data, strict=True)
        kept = [not self._is_forgotten(stream, key, data) for key, data in rows]
        for key, offset, is_kept in zip(records.keys, records.offsets, kept, strict=True):
            if not is_kept:
                batch.rejections.append(self._forget(stream, {key}, offset))
        if any(kept):
            batch.records[stream] = Records(
                list(compress(records.keys, kept)),
                list(compress(records.offsets, kept)),
                list(compress(records.emitted_at, kept)),
                list(compress(records.data, kept)),
            )

    def _unless_forgotten(self, rejection: Rejection) -> Rejection:
        """A rejected line is kept whole, so it would bring a forgotten record back."""
        stream = rejection.stream
        if rejection.reason == FORGOTTEN:
            return _forgotten_at(stream, rejection.at.offset)
        if not self._forgotten.touches(stream):
            return rejection
        keys: set[str] = set()
        if stream in self._layouts:
            message = decode_line(rejection.record, self._max_depth)
            keys = keys_claimed(without_surrogates(message), self._layouts[stream].primary_key)
        keys = {key for key in keys if self._forgotten.covers(stream, key)}
        is_forgotten = keys or stream in self._forgotten.streams
        return self._forget(stream, keys, rejection.at.offset) if is_forgotten else rejection

    def _forget(self, stream: str, keys: set[str], offset: int) -> Rejection:
        self._to_forget[offset] = stream
        if stream not in self._forgotten.streams:
            self._keys_held_back.setdefault(stream, set()).update(keys)
        return _forgotten_at(stream, offset)

    def _remove_new_copies(self) -> None:
        """The connector knows nothing of what is forgotten, and has stored it again."""
        home, name, forgotten = self._trace.home, self._trace.connection, self._forgotten
        for stream in {*self._keys_held_back, *forgotten.streams}:
            delete_copies(home, name, stream, self._keys_held_back.get(stream))
        if self._to_forget:
            BlobStore(home, name).drop_uses(
                lambda _, of, key: not is_kept_source(key) and forgotten.covers(of or "", key or "")
            )


def _forgotten_at(stream: str, offset: int) -> Rejection:
    """Without a line number, which a live run does not know: a rebuild must give the same row."""
    return Rejection(stream, Position(0, offset), FORGOTTEN, "the owner forgot it", b"", {})
