"""One run: read the new exports, merge them into the history, and send what changed."""

import re

from ..kit import InputFile, Rows, Run, Source, open_index, read_sources
from .exports import read_exports
from .history import SCHEMA, History

# Uploads can be zips or JSON of any kind, even other exports, so they are never opened.
_MEDIA = re.compile(
    r"/(file[-_][0-9A-Za-z]{8,}[^/]*|Files_[^/]*-files-\d+\.zip|dalle-generations/.*)$"
)


def collect(run: Run) -> None:
    with open_index(run, SCHEMA) as index:
        rows = Rows(index)
        history = History(index, rows)

        def extract(source: Source) -> bool:
            with read_exports(run, source) as exports:
                for export in exports:
                    history.add(export)
            history.note_source(source, exports)
            return bool(exports)

        on_disk = read_sources(
            index,
            run.options["path"],
            extract,
            expected="a ChatGPT export: its zip, its unpacked folder or its conversations.json",
            skip=lambda name: bool(_MEDIA.search(name)),
            group=_unpacked_files_together,
        )
        history.resolve(delete_absent=run.options["delete_absent"])
        for ground in history.superseded_faults(on_disk):
            run.covered(ground)
        rows.publish()


def _unpacked_files_together(file: InputFile) -> str:
    alone = file.is_archive and ".json." not in file.name.rpartition("/")[2]
    return file.name if alone else file.folder or file.name
