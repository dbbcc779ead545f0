"""Which field failed. It gives names only, and is a lead: the audit has the whole account."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from pdpp_pipeline.protocol.decoding import decode_json
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.protocol.report import Fault
from pdpp_pipeline.runs.spans.log import word
from pdpp_pipeline.store.traces.store import Trace

MOST_ROWS = 2000
_BYTES_BEFORE = 2**16
_NAMED = re.compile(r"missing required field `(\w+)`|at `\$\.(\w+)")
_MEMBER = re.compile(rb'[{,]\s*"(\w+)"\s*:\s*(?:"(\w+)")?')


@dataclass
class Misfits:
    """By field: the offset of a line that shows it."""

    mistyped: dict[str, int] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)
    undeclared: dict[str, int] = field(default_factory=dict)


def misfits_in(files: Iterable[Path], stream: Stream, run_id: str) -> Misfits:
    """Among the first rows of this run that had something rescued, or lacked a field."""
    found, room = Misfits(), {"_rescued": MOST_ROWS, "_absent": MOST_ROWS}
    for path in files:
        with pq.ParquetFile(path) as file:
            for column in [name for name in room if room[name] and _has_values(file, name)]:
                rows = file.read([column, "_run_id", "_offset"], use_threads=False)
                rows = rows.filter(
                    pc.and_(rows[column].is_valid(), pc.equal(rows["_run_id"], run_id))
                )
                rows = rows.slice(0, room[column])
                room[column] -= rows.num_rows
                for text, offset in zip(rows[column], rows["_offset"].to_pylist(), strict=True):
                    _sort_out(found, stream, column, decode_json(text.as_py()), offset)
    return found


def _has_values(file: pq.ParquetFile, column: str) -> bool:
    index = [part.path for part in file.schema].index(column)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return any(group.column(index).statistics.null_count < group.num_rows for group in groups)


def _sort_out(found: Misfits, stream: Stream, column: str, names: list[str], offset: int) -> None:
    for name in names:
        if column == "_absent":
            if name in stream.required:
                found.missing.setdefault(name, offset)
        elif name in stream.fields:
            found.mistyped.setdefault(name, offset)
        else:
            found.undeclared.setdefault(word(name), offset)


def place_of(fault: Fault, trace: Trace) -> tuple[str | None, str | None]:
    """The stream and the field at which a line went wrong, where they can be told."""
    if fault.code == "malformed_message" and (named := _NAMED.search(fault.message)):
        return None, named[1] or named[2]
    if fault.kind != "unreadable" or not fault.byte_offset:
        return None, None
    first = max(fault.byte_offset - _BYTES_BEFORE, 0)
    before = next(trace.chunks(first), b"")[: fault.byte_offset - first].rpartition(b"\n")[2]
    members = [(name.decode(), value.decode()) for name, value in _MEMBER.findall(before)]
    stream = trace.manifest.streams.get(next((v for n, v in members if n == "stream"), ""))
    if stream is None:
        return None, None
    return stream.name, next((name for name, _ in members[::-1] if name in stream.fields), None)
