"""Telling the owner, through apprise. A notice holds no record values and no secrets."""

import os
import threading
from collections.abc import Callable, Mapping

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.home.settings.secrets import HOME_SECRETS
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.status import status_of, store_status

Warn = Callable[[str], None]


def send_notice(home: Home, title: str, body: str, warn: Warn) -> bool:
    """Whether it reached any service. Failing to tell the owner never fails a run."""
    try:
        entries = read_config(home).settings.notify
    except UsageError as error:
        warn(f"No notice was sent: {error}")
        return False
    delivered = False
    for number, entry in enumerate(entries, 1):
        import apprise

        service = apprise.Apprise()
        if service.add(_url(home, entry)) and service.notify(
            body=body, title=title, body_format=apprise.NotifyFormat.TEXT
        ):
            delivered = True
        else:
            warn(f"The notice did not reach entry {number} of notify in {home.config}. Check it.")
    return delivered


def send_notice_in_background(home: Home, title: str, body: str, warn: Warn) -> None:
    """A slow service must not hold up a connector that is still sending."""
    threading.Thread(target=send_notice, args=(home, title, body, warn)).start()


def report_problems(home: Home, name: str, problems: Mapping[str, str], warn: Warn) -> None:
    """One notice for each problem, by its key, however often it recurs until it is gone."""
    with open_ledger(home, name) as ledger:
        told = status_of(ledger).told
    news = {key: text for key, text in problems.items() if key not in told}
    sent = bool(news) and send_notice(
        home, f"pdpp: {name} needs you", "\n".join(news.values()), warn
    )
    now_told = [key for key in problems if sent or key in told]
    if now_told != told:
        with open_ledger(home, name, write=True) as ledger:
            status = status_of(ledger)
            status.told = now_told
            store_status(ledger, status)


def _url(home: Home, entry: str) -> str:
    """A service's URL usually holds its token, so the file may only name it."""
    kind, _, name = entry.partition(":")
    if kind == "env":
        return os.environ.get(name, "")
    return (home.backend.secrets(HOME_SECRETS).get(name) or "") if kind == "secret" else entry
