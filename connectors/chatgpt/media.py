"""The option `store_attachments`: an export's pictures, recordings and uploads as blobs."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..kit import Entry, Index, InputError, Source, walk
from ..kit.errors import unreadable
from ..kit.files import list_files
from .attachments import STREAM, UNKNOWN_TYPE, Attachments
from .exports import Export
from .layout import PORTAL_FILES, PORTAL_PART, UPLOAD

_NAME = re.compile(r"(file[-_][0-9A-Za-z]{8,})(?:-(.+)|.*)", re.DOTALL)
# Exports of 2026 call every file `.dat`, and a generated picture has no other name.
_PICTURES = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}


def store_media(
    index: Index, attachments: Attachments, source: Source, exports: list[Export]
) -> None:
    run = index.run
    names = {stored: name for export in exports for stored, name in export.file_names.items()}
    # What lies beside a lone conversations.json may be anything, unless a message names it.
    is_certain = any(export.account for export in exports)
    is_repair = not index.landed[STREAM]  # A run from no cursor replaces a lost blob.
    for count, entry in enumerate(_media_of(source, run.work_dir), 1):
        stored_as = entry.name.rpartition("/")[2]
        parts = _NAME.fullmatch(stored_as)
        file_id, filename = (parts[1], parts[2]) if parts else (stored_as, stored_as)
        filename, known = names.get(stored_as, filename), attachments.get(file_id)
        if not (known or is_certain or entry.path is None):
            continue
        blob = known and known["blob_ref"]
        if (is_repair or not blob) and run.streams[STREAM].admits_key(file_id):
            media_type = _media_type(entry, filename or stored_as)
            try:
                blob = run.blobs.upload(
                    entry.stream, stream=STREAM, record_key=file_id, mime_type=media_type
                )
            except InputError as error:
                source.problem(error)
        if blob:
            attachments.add_content(file_id, filename, blob)
        if count % 100 == 0:
            run.progress(f"Storing the files of {source.name}", stream=STREAM, count=count)


def _is_media(name: str) -> bool:
    return bool(UPLOAD.search(name) or PORTAL_FILES.search(name.rpartition("/")[0]))


def _media_of(source: Source, work_dir: Path) -> Iterator[Entry]:
    for path, name in _holders(source, work_dir):
        for entry in walk(path, name, opaque=_is_media, on_error=source.problem, scratch=work_dir):
            if _is_media(entry.name):
                yield entry


def _holders(source: Source, work_dir: Path) -> Iterator[tuple[Path, str]]:
    """The source's archives, and what lies with an unpacked export or a Privacy Portal's part."""
    yield from ((file.path, file.name) for file in source.files if file.is_archive)
    first = source.files[0]
    is_unpacked = source.name == first.folder
    if is_unpacked or (first.folder and PORTAL_PART.search(first.name)):
        above = first.folder.rpartition("/")[0]

        def report(name: str, error: OSError) -> None:
            source.problem(unreadable(name, error))

        for path, name, _ in list_files(first.path.parent, work_dir, None, report):
            if PORTAL_FILES.search(name) or (is_unpacked and _is_media(name)):
                yield path, f"{above}/{name}".lstrip("/")


def _media_type(entry: Entry, name: str) -> str:
    import mimetypes

    for signature, media_type in _PICTURES.items():
        if re.match(signature, entry.head, re.DOTALL):
            return media_type
    return mimetypes.guess_type(name)[0] or UNKNOWN_TYPE
