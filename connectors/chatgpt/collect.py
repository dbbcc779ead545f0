"""One run: merge the new exports and the site into the history, and send what changed."""

import gc

from ..kit import InputFile, Rows, Run, Source, open_index, read_sources
from ..kit.browser import exports_optional
from .history import History
from .layout import is_never_opened
from .live.account import read_live
from .live.chats import withdraw_total
from .media import store_media
from .reader import read_exports
from .schema import PAGE_BYTES, SCHEMA, VERSION, migrate


def collect(run: Run) -> None:
    gc.set_threshold(100_000)  # Parsed JSON has no cycles, and looking for them is slow.
    with open_index(run, SCHEMA, VERSION, migrate=migrate, page_bytes=PAGE_BYTES) as index:
        rows = Rows(index)
        history = History(index, rows)

        def extract(source: Source) -> bool:
            with read_exports(run, source, history.add_ahead) as exports:
                history.add(exports)
            if exports and run.options["store_attachments"] and run.wants("attachments"):
                store_media(index, history.attachments, source, exports)
            history.note_source(source, exports)
            return bool(exports)

        with exports_optional(run):
            on_disk = read_sources(
                index,
                run.options.get("path"),
                extract,
                expected="a ChatGPT export: its zip, its unpacked folder or its conversations.json",
                skip=is_never_opened,
                group=_unpacked_files_together,
            )
        if not run.options["live"]:
            withdraw_total(index, rows)
        elif not read_live(index, rows, history) and not history.has_new_exports:
            return  # Nobody is signed in, so no stored row is sent as if it had been read.
        history.resolve(delete_absent=run.options["delete_absent"])
        for ground in history.superseded_faults(on_disk):
            run.covered(ground)
        rows.publish()


def _unpacked_files_together(file: InputFile) -> str:
    alone = file.is_archive and ".json." not in file.name.rpartition("/")[2]
    return file.name if alone else file.folder or file.name
