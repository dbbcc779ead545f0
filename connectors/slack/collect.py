"""One run: let slackdump fetch if asked, read what is new, check it, and send what changed."""

from functools import partial

from ..kit import Failure, Run, open_index, read_sources
from .archive import OWN_FOLDER
from .layout import never_opened, source_of
from .proofs import prove
from .sources import read_source
from .store import SCHEMA, Store


def collect(run: Run) -> None:
    paths = [run.options["path"]] if run.options.get("path") else []
    if run.options["run_slackdump"]:
        paths += _fetch(run)
    elif not paths:
        raise Failure("option_missing", "Set the option `path` or `run_slackdump`, then sync.")
    with open_index(run, SCHEMA) as index:
        store = Store(index)
        read_sources(
            index,
            paths,
            partial(read_source, store),
            expected="a Slack export (its zip or its folder), or the output of slackdump",
            skip=never_opened,
            group=source_of,
        )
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
