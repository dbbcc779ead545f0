"""One run: the exports first, so that IMAP downloads only what they lack."""

from ..kit import Failure, Index, Rows, Run, open_index
from ..kit.imports import has_imports
from .settings import ImapSettings, read_credentials, take_imap_settings
from .store import SCHEMA, Store
from .takeout import read_takeout


def collect(run: Run) -> None:
    imap, path = take_imap_settings(run), run.options.get("path")
    if not (imap or path or has_imports(run.work_dir)):
        raise Failure(
            "option_missing",
            "Nothing is set to be read. Set `path` to a Takeout, or `imap` to true, or both.",
        )
    with open_index(run, SCHEMA) as index:
        rows = Rows(index)
        store = Store(index, rows, follows_imap=imap is not None)
        read_takeout(index, store, path)
        if imap:
            try:
                _read_imap(index, store, imap)
            except Failure as failure:
                run.fail_later(failure)
        store.derive_rows()
        rows.publish()


def _read_imap(index: Index, store: Store, settings: ImapSettings) -> None:
    # TLS and IMAP are slow to import, and a run over files needs neither.
    from .imap_download import Download
    from .imap_listing import GROUND, Listing
    from .imap_session import connect

    address, password = read_credentials(index.run)
    with connect(settings) as session:
        session.sign_in(address, password)
        Listing(index, session, address).update()
        Download(index, store, session, settings).run()
    index.run.covered(GROUND)
