"""Taking records out of a trace at equal length, so that every offset and count still holds."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pdpp_pipeline.home.durable import move_into_place
from pdpp_pipeline.protocol.keys import UnusableKey, key_of
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.store.traces.store import Trace, file_chunks


def keys_claimed(message: Json, primary_key: Sequence[str]) -> set[str]:
    """A RECORD's key. One that is rejected may claim two: in `key`, and in its data."""
    sent, data = message.get("key"), message.get("data")
    data = data if isinstance(data, dict) else {}
    with suppress(UnusableKey):
        return {key_of(primary_key, sent, data, message.get("op") == "delete")}
    keys = set()
    with suppress(UnusableKey):
        keys.add(key_of(primary_key, None, data, deleted=False))
    with suppress(UnusableKey):
        keys.add(key_of(primary_key, sent, {}, deleted=True))  # Only a delete may lack its data.
    return keys


def record_of_part(data: object) -> tuple[str, str]:
    """The stream and key that a row of `unrecognised` belongs to. Each is empty if it has none."""
    fields = data if isinstance(data, dict) else {}
    return str(fields.get("record_stream") or ""), str(fields.get("record_key") or "")


def minified(message: object) -> bytes:
    text = json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=str)
    return text.encode(errors="backslashreplace")  # Which writes a lone surrogate as JSON does.


def forgotten_line(stream: str) -> bytes:
    return minified({"type": "FORGOTTEN", "stream": stream})


def forget_lines(trace: Trace, streams_by_offset: Mapping[int, str]) -> None:
    """Each record becomes a FORGOTTEN message."""
    replace_lines(trace, {at: forgotten_line(stream) for at, stream in streams_by_offset.items()})


def replace_lines(trace: Trace, by_offset: Mapping[int, bytes]) -> None:
    """In the .jsonl and the archive. A line shorter than its marker holds no value, and stays."""
    if not by_offset:
        return
    draft = trace.beside("draft")
    draft.touch(mode=0o600)
    with draft.open("wb") as file:
        file.writelines(trace.chunks())
    with draft.open("r+b") as file:
        for offset, replacement in sorted(by_offset.items()):
            file.seek(offset)
            length = len(file.readline().removesuffix(b"\n"))
            if len(replacement) <= length:
                file.seek(offset)
                file.write(replacement.ljust(length))
    if trace.archive.exists():
        from pdpp_pipeline.store.traces.archive import write_archive

        write_archive(trace.run_id, file_chunks(draft), trace.archive)
    if trace.path.exists():
        move_into_place(draft, trace.path)
    draft.unlink(missing_ok=True)
