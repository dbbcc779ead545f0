"""Taking records out of a trace at equal length, so that every offset and count still holds."""

import json
from collections.abc import Mapping

from pdpp_pipeline.durable import move_into_place
from pdpp_pipeline.traces.store import Trace, file_chunks


def forget_lines(trace: Trace, streams_by_offset: Mapping[int, str]) -> None:
    """Each record becomes a FORGOTTEN message."""
    markers = {}
    for offset, stream in streams_by_offset.items():
        marker = {"type": "FORGOTTEN", "stream": stream}
        markers[offset] = json.dumps(marker, ensure_ascii=False, separators=(",", ":")).encode()
    replace_lines(trace, markers)


def replace_lines(trace: Trace, by_offset: Mapping[int, bytes]) -> None:
    """In the .jsonl and in the archive. No new line may be longer than the old."""
    if not by_offset:
        return
    draft = trace.beside("draft")
    with draft.open("wb") as file:
        file.writelines(trace.chunks())
    with draft.open("r+b") as file:
        for offset, replacement in sorted(by_offset.items()):
            file.seek(offset)
            length = len(file.readline().removesuffix(b"\n"))
            assert len(replacement) <= length
            file.seek(offset)
            file.write(replacement.ljust(length))
    if trace.archive.exists():
        from pdpp_pipeline.traces.archive import write_archive

        write_archive(trace.run_id, file_chunks(draft), trace.archive)
    if trace.path.exists():
        move_into_place(draft, trace.path)
    draft.unlink(missing_ok=True)
