"""One run: let slackdump fetch if asked, read what is new, check it, and send what changed."""

from functools import partial

from ..kit import Failure, Run, open_index, read_sources
from ..kit.imports import has_imports
from .archive import OWN_FOLDER
from .layout import is_upload, never_opened, source_of
from .proofs import prove
from .sources import read_source
from .store import SCHEMA, Store


def collect(run: Run) -> None:
    paths = [run.options["path"]] if run.options.get("path") else []
    if run.options["run_slackdump"]:
        paths += _fetch(run)
    elif not (paths or has_imports(run.work_dir)):
        raise Failure("option_missing", "Set the option `path` or `run_slackdump`, then sync.")
    with open_index(run, SCHEMA) as index:
        store = Store(index)
        read_sources(
            index,
            paths,
            partial(read_source, store),
            expected="a Slack export (its zip or its folder), or the output of slackdump",
            skip=partial(never_opened, but_uploads=store.uploads.are_stored),
            opaque=is_upload,
            group=source_of,
        )
        store.uploads.finish()
        store.drop_superseded()
        prove(store)
        store.rows.publish()


def _fetch(run: Run) -> list[str]:
    from .slackdump import DATABASE, update_archive

    folder = run.work_dir.resolve() / OWN_FOLDER
    try:
        update_archive(run, folder)
    except Failure as failure:
        run.fail_later(failure)
        return [str(folder)] if (folder / DATABASE).exists() else []
    return [str(folder)]
