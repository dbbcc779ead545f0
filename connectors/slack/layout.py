"""Which file is which, and which files belong together."""

import re
from typing import Literal, NamedTuple

from ..kit import Entry, InputFile, decode_text
from .kinds import LISTS

Role = Literal[
    "channels",
    "users",
    "canvases",
    "day",
    "dump",
    "database",
    "wal",
    "chunks",
    "txt",
    "empty",
    "upload",
]

_BY_NAME: dict[str, Role] = {
    **dict.fromkeys(LISTS, "channels"),
    "users.json": "users",
    "org_users.json": "users",
    "canvases.json": "canvases",
}
NO_CONVERSATIONS = {
    *("integration_logs.json", "file_conversations.json", "huddle_transcripts.json"),
    *("lists.json", "content_flags.json"),
}
# Uploads can be JSON or archives of any kind, so nothing is read from them.
_UPLOAD = re.compile(
    r"/__uploads/(?P<folder>[^/]+)/[^/]+$"
    r"|/(attachments|[CDG][A-Z0-9]{8,})/(?P<prefix>F[A-Z0-9]{8,})-[^/]*$"
)
_NEVER_OPENED = re.compile(r"/__avatars/|/__uploads/[^/]+$|/__uploads/[^/]+/[^/]+/|\.sqlite-shm$")
# A canvas's title may hold slashes, and unpacking may have replaced the colons.
_CANVAS_FOLDER = r"FC[:_\uf03a](?P<canvas>F[A-Z0-9]+)[:_\uf03a](?P<title>.*)"
_DAY = re.compile(
    rf"(?:(?P<root>.*?)/)??(?:(?P<folder>{_CANVAS_FOLDER}|[^/]+)/)?"
    r"(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2})[^/]*\.(?i:json)(?:\.(?:gz|zst|bz2|xz))?"
)
_TXT = re.compile(r"(.*)/(?:channels|dms)/.+\.txt")
_CHUNK = re.compile(r'\{"t":\s*[0-9]+,')
_DUMP = re.compile(r'"messages"\s*:\s*(\[|null)')
_DUMP_NAME = re.compile(r"[CDG][A-Z0-9]{8,}(-[0-9.]+)?\.json|slackdump\.sqlite")


class DayFile(NamedTuple):
    root: str  # The folder whose lists name its conversation.
    folder: str
    day: str


def upload_id(name: str) -> str | None:
    found = _UPLOAD.search(name)
    return found["folder"] or found["prefix"] if found else None


def is_upload(name: str) -> bool:
    return upload_id(name) is not None


def never_opened(name: str, *, but_uploads: bool = False) -> bool:
    return bool(_NEVER_OPENED.search(name)) or (is_upload(name) and not but_uploads)


def day_file(name: str) -> DayFile | None:
    if not (found := _DAY.fullmatch(name)):
        return None
    folder = f"FC:{found['canvas']}:{found['title']}" if found["canvas"] else found["folder"]
    return DayFile(found["root"] or "", folder or "", found["day"])


def source_of(file: InputFile) -> str:
    """An unpacked export is one source, and so is a database with its write-ahead log."""
    last = file.name.rpartition("/")[2].lower()
    if upload := _UPLOAD.search(file.name):
        return f"{file.name[: upload.start()]}/__uploads"
    if day := day_file(file.name):
        return day.root or file.folder or file.name
    if txt := _TXT.fullmatch(file.name):
        return txt[1]
    if last in _BY_NAME or last in NO_CONVERSATIONS or last.endswith(".json.gz"):
        return file.folder or file.name
    if last.endswith(".json") and (export := _export_around(file)):
        return export
    return file.name.removesuffix("-wal")


def _export_around(file: InputFile) -> str | None:
    """The unpacked export that has this file beside its lists, or in a conversation's folder."""
    name = file.name
    for folder in file.path.parents[:2]:
        name = name.rpartition("/")[0]
        if name and any((folder / listing).is_file() for listing in LISTS):
            return name
    return None


def is_known_and_unread(name: str) -> bool:
    *folders, last = name.lower().split("/")
    return last in NO_CONVERSATIONS or folders[-1:] == ["attachments"]  # slackdump's downloads.


def role_of(entry: Entry) -> Role | None:
    if is_upload(entry.name):
        return "upload"
    if entry.head.startswith(b"SQLite format 3\0"):
        return "database"
    if entry.name.endswith("-wal"):
        return "wal"
    start = decode_text(entry.head[:256]).lstrip()
    if _CHUNK.match(start):
        return "chunks"
    if role := _BY_NAME.get(entry.base_name.lower()):
        return role
    if start.startswith("{") and _DUMP.search(decode_text(entry.head)):
        return "dump"
    if not start and _DUMP_NAME.fullmatch(entry.base_name):
        return "empty"
    if day_file(entry.name):
        return "day"
    return "txt" if _TXT.fullmatch(entry.name) else None
