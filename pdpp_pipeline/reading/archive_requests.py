"""How each request for an archive stands, by the files that have landed and the owner's mail."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.names import quoted
from pdpp_pipeline.home.settings.access import ArchiveRequest, MailNotice, archive_request_of
from pdpp_pipeline.home.settings.connection import (
    BUILT_IN,
    Connection,
    built_in_keys,
    load_connections,
    read_manifest,
    suggestion,
)
from pdpp_pipeline.store.archive_requests import (
    StoredRequest,
    exports_read,
    store_request,
    stored_requests,
)

_LONGEST_WAIT = timedelta(days=35)  # Providers promise an answer within a month.
_MAIL_CONNECTOR = "gmail"


@dataclass(frozen=True)
class Provider:
    name: str
    display_name: str
    how: ArchiveRequest
    connections: list[str]  # Those in which its archive may land.


class OpenRequest(msgspec.Struct, frozen=True):
    name: str
    state: Literal["asked", "needs_confirming", "ready", "overdue"]
    asked_at: datetime
    mailed_at: datetime | None
    text: str  # It quotes nothing of a mail, which may be forged.


def provider_of(home: Home, name: str) -> Provider:
    """`name` is a connection, or a built-in connector that may have none yet."""
    connections = _usable_connections(home)
    if name in connections:
        manifest, names = connections[name].manifest, [name]
    elif name in built_in_keys():
        manifest = read_manifest(BUILT_IN / name / "manifest.json")
    else:
        known = suggestion(name, {*connections, *built_in_keys()})
        raise UsageError(f"There is no connection or connector {name}. {known}")
    if name not in connections or name == manifest.key:  # `pdpp import` may make a second one.
        names = [n for n, other in connections.items() if other.manifest.key == manifest.key]
    if (how := archive_request_of(manifest)) is None:
        raise UsageError(
            f"{manifest.display_name} has no archive to ask for. Its page in the manual says how"
            " it is collected."
        )
    return Provider(name, manifest.display_name, how, names)


def remember_request(home: Home, provider: Provider) -> None:
    asked = StoredRequest(
        system_clock().replace(microsecond=0), exports_read(home, provider.connections)
    )
    store_request(home, provider.name, asked)


def open_requests(home: Home) -> list[OpenRequest]:
    """Those whose archive has not landed. The others are dropped."""
    found = []
    for name, stored in sorted(stored_requests(home).items()):
        try:
            provider = provider_of(home, name)
        except UsageError:
            continue  # Its connection is gone or broken, which is reported elsewhere.
        if not exports_read(home, provider.connections) - stored.exports_before:
            found.append(_standing(home, provider, stored.asked_at))
        elif not home.is_read_only:
            store_request(home, name, None)
    return found


def _standing(home: Home, provider: Provider, asked_at: datetime) -> OpenRequest:
    name, how, mail = provider.name, provider.how, _mail_since(home, asked_at)
    archive, take_in = f"your {provider.display_name} archive", "then run `pdpp import FILE`."
    if ready := _latest(mail, how.ready):
        text = f"A mail of {_day(ready)} says that {archive} is ready. Download it soon, {take_in}"
        return OpenRequest(name, "ready", asked_at, ready, text)
    asked = f"You asked for {archive} on {_day(asked_at)}"
    if system_clock() - asked_at > _LONGEST_WAIT:
        text = (
            f"{asked}, and it has not landed. Run `pdpp request {name}` with --again or --cancel."
        )
        return OpenRequest(name, "overdue", asked_at, None, text)
    if how.confirm and (confirm := _latest(mail, how.confirm)):
        text = (
            f"{asked}. A mail of {_day(confirm)} asks you to confirm that, and nothing happens"
            f" until you have. It then takes {how.takes}."
        )
        return OpenRequest(name, "needs_confirming", asked_at, confirm, text)
    text = f"{asked}. It takes {how.takes}. Download it when it is ready, {take_in}"
    return OpenRequest(name, "asked", asked_at, None, text)


def _mail_since(home: Home, moment: datetime) -> list[tuple[float, str, str]]:
    """Each message's time, sender and subject. No body is read, so no link is seen."""
    names = [n for n, c in _usable_connections(home).items() if c.manifest.key == _MAIL_CONNECTOR]
    if not names:
        return []
    import duckdb

    from pdpp_pipeline.reading.views import open_database

    mail = []
    for name in names:
        query = (
            "SELECT epoch(coalesce(received_at, date)) AS seconds, lower(from_email), subject"
            f" FROM {quoted(name)}.messages"
            " WHERE seconds >= ? AND from_email IS NOT NULL AND subject IS NOT NULL"
        )
        # A mailbox that cannot be read has findings of its own, and must not hide the request.
        with suppress(duckdb.Error, PdppError), open_database(home, query) as database:
            mail += database.execute(query, [moment.timestamp()]).fetchall()
    return mail


def _latest(mail: list[tuple[float, str, str]], notice: MailNotice) -> datetime | None:
    endings = tuple(mark + domain for domain in notice.domains for mark in "@.")
    times = [
        seconds
        for seconds, sender, subject in mail
        if sender.endswith(endings) and re.search(notice.subject, subject, re.IGNORECASE)
    ]
    return datetime.fromtimestamp(max(times), UTC) if times else None


def _usable_connections(home: Home) -> dict[str, Connection]:
    return {n: c for n, c in load_connections(home).items() if isinstance(c, Connection)}


def _day(moment: datetime) -> str:
    return moment.astimezone().date().isoformat()
