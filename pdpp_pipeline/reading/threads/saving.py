"""A thread's attachments as files in a folder."""

import filecmp
import mimetypes
import shutil
from itertools import count
from pathlib import Path

from pathvalidate import sanitize_filename

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.text import printable

_MOST_STEM_BYTES, _MOST_SUFFIX_CHARACTERS = 180, 12
_OPTION = "store_attachments"


def why_not_stored(connection: Connection) -> str:
    offered = (connection.manifest.options_schema or {}).get("properties", {})
    if _OPTION in offered and not connection.settings.options.get(_OPTION):
        return f"To store them, run `pdpp set {connection.name} {_OPTION}=true`, and sync."
    return "The source gave only their names, or no sync has fetched them yet."


def safe_name(name: str, media_type: str | None = None) -> str:
    """Of a sender's file name: it names no other folder, is not hidden, and looks like no flag."""
    last = printable(name.replace("\\", "/").rpartition("/")[2])
    path = Path(sanitize_filename(last, "_", max_len=4096).lstrip(".- ") or "attachment")
    has_suffix = 0 < len(path.suffix) <= _MOST_SUFFIX_CHARACTERS
    stem, suffix = (path.stem, path.suffix) if has_suffix else (path.name, "")
    stem = stem.encode()[:_MOST_STEM_BYTES].decode(errors="ignore")
    return stem + (suffix or mimetypes.guess_extension(media_type or "") or "")


def save(blob: Path, folder: Path, name: str) -> Path:
    """It replaces no file. One that has these bytes already is not saved again."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = folder / name
    for number in count(1):
        path = wanted.with_stem(f"{wanted.stem} ({number})") if number > 1 else wanted
        try:
            with blob.open("rb") as source, path.open("xb") as target:
                shutil.copyfileobj(source, target)
        except FileExistsError:
            if not (path.is_file() and filecmp.cmp(blob, path, shallow=False)):
                continue
        break
    return path
