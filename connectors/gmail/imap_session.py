"""A read-only conversation with Gmail's IMAP server. Every fault leaves it as a `Failure`.

The server's own words may quote the address or the password, so they are never passed on.
Commands with an extension's parameters go through `xatom`, which sends arguments as they are:
newer versions of imaplib quote, or refuse, what its other methods do not expect.
"""

import imaplib
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ..kit import Failure
from .headers import instant
from .imap_replies import fetched, label_name, quoted, replies
from .labels import IMAP, Filing, folder_role
from .settings import ImapSettings

# The reply to SEARCH is one line. imaplib's own limit on it is reached at about 150,000 messages.
imaplib._MAXLINE = 256 << 20  # type: ignore[attr-defined]

_LISTING = "(UID X-GM-MSGID X-GM-THRID X-GM-LABELS FLAGS INTERNALDATE RFC822.SIZE)"
_OVER_LIMIT = re.compile(r"OVERQUOTA|THROTTLED|\[LIMIT\]|bandwidth limit|too many simul", re.I)
_PASSING = re.compile(r"\[(UNAVAILABLE|INUSE|SERVERBUG)\]|System Error|Temporary", re.I)
_IMAP_OFF = re.compile(r"not enabled for IMAP|IMAP access is disabled", re.I)


class Folder(NamedTuple):
    name: str
    wire_name: str
    role: str | None


class Opened(NamedTuple):
    uidvalidity: int
    uidnext: int | None
    modseq: int | None  # None without CONDSTORE.
    exists: int


class Listed(NamedTuple):
    uid: int
    id: str
    size: int
    filing: Filing


class Session:
    def __init__(self, imap: imaplib.IMAP4, place: str) -> None:
        self._imap, self._place = imap, place
        self._capabilities: list[bytes] = []

    def sign_in(self, address: str, password: str) -> None:
        with _translated(self._place, "LOGIN"):
            try:
                self._imap.login(quoted(address), password)
            except imaplib.IMAP4.abort:
                raise
            except imaplib.IMAP4.error as error:
                raise _login_refused(self._place, str(error)) from None
            self._capabilities = self._imap.capability()[1][-1].upper().split()
        if b"X-GM-EXT-1" not in self._capabilities:
            raise Failure(
                "not_gmail",
                f"{self._place} lacks Gmail's extensions (X-GM-EXT-1), which give each message "
                "its id. Check `imap_host`. For another provider, export an mbox and set `path`.",
            )

    def folders(self) -> list[Folder]:
        found = []
        with _translated(self._place, "LIST"):
            for raw_attributes, _, wire, *_ in replies(_accepted(self._imap.list('""', '"*"'))):
                attributes = [attribute.decode().lower() for attribute in raw_attributes]
                if not {"\\noselect", "\\nonexistent"} & set(attributes):
                    name = label_name(wire)
                    found.append(Folder(name, wire.decode(), folder_role(name, attributes)))
        return found

    def examine(self, folder: Folder) -> Opened:
        def number(code: str) -> int | None:
            value = self._imap.response(code)[1][-1]
            return int(value) if value else None

        condstore = ["(CONDSTORE)"] if b"CONDSTORE" in self._capabilities else []
        with _translated(self._place, "EXAMINE"):
            # `select` takes no parameter, so its bookkeeping is done here.
            self._imap.untagged_responses.clear()
            self._imap.is_readonly = True
            _accepted(self._imap.xatom("EXAMINE", quoted(folder.wire_name), *condstore))
            self._imap.state = "SELECTED"
            uidvalidity, exists = number("UIDVALIDITY"), number("EXISTS")
            if uidvalidity is None or exists is None:
                raise ValueError
            modseq = number("HIGHESTMODSEQ") if condstore else None
            return Opened(uidvalidity, number("UIDNEXT"), modseq, exists)

    def uids(self) -> set[int]:
        with _translated(self._place, "SEARCH"):
            lines = _accepted(self._imap.uid("SEARCH", "ALL"))
            return {int(uid) for line in lines if line for uid in line.partition(b"(")[0].split()}

    def listing(self, uids: str, changed_since: int | None = None) -> list[Listed]:
        """All but the content, for a set such as `3,9:20`. What comes incomplete is left out."""
        with _translated(self._place, "FETCH"):
            if changed_since:  # A change that is missed would never show, so all must come.
                since = f"(CHANGEDSINCE {changed_since})"
                _accepted(self._imap.xatom("UID", "FETCH", uids, _LISTING, since))
                items = fetched(self._imap.response("FETCH")[1])
            else:
                items = self._fetch(uids, _LISTING)
            return [one for uid in items if (one := _listed(uid, items[uid]))]

    def contents(self, uids: Sequence[int]) -> dict[int, bytes]:
        with _translated(self._place, "FETCH"):
            items = self._fetch(",".join(map(str, uids)), "(UID BODY.PEEK[])")
        bodies = {uid: items.get(uid, {}).get(b"BODY[]", b"NIL") for uid in uids}
        return {uid: body for uid, body in bodies.items() if body != b"NIL"}

    def _fetch(self, uids: str, items: str) -> dict[int, dict[bytes, Any]]:
        status, data = self._imap.uid("FETCH", uids, items)
        # Gmail sends what it can, and then says no for the rest. The caller sees what is missing.
        if status != "OK" and "could not be fetched" in str(data).lower():
            return fetched(self._imap.response("FETCH")[1])
        return fetched(_accepted((status, data)))


@contextmanager
def connect(settings: ImapSettings) -> Iterator[Session]:
    place = f"{settings.host}:{settings.port}"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise Failure(
            "ca_file_unusable",
            f"{settings.ca_file}: no certificate can be read from it ({error.strerror}). "
            "Point `imap_ca_file` at a PEM file, or unset it.",
        ) from None
    with _translated(place, "the greeting"):
        imap = imaplib.IMAP4_SSL(
            settings.host, settings.port, ssl_context=context, timeout=settings.timeout_seconds
        )
    try:
        yield Session(imap, place)
        with suppress(OSError, imaplib.IMAP4.error):
            imap.logout()
    finally:
        with suppress(OSError):
            imap.shutdown()


def _accepted(reply: tuple[str, list[Any]]) -> list[Any]:
    if reply[0] != "OK":
        raise imaplib.IMAP4.error(reply[1])
    return reply[1]


def _listed(uid: int, items: dict[bytes, Any]) -> Listed | None:
    try:
        received_at = instant(items[b"INTERNALDATE"].decode().strip().replace("-", " ", 2))
        key, thread = (str(int(items[name])) for name in (b"X-GM-MSGID", b"X-GM-THRID"))
        labels = [label_name(label) for label in items[b"X-GM-LABELS"]]
        flags = sorted({flag.decode().lower() for flag in items[b"FLAGS"]} - {"\\recent"})
        size = int(items[b"RFC822.SIZE"])
    except (KeyError, ValueError):
        return None
    if received_at is None:
        return None
    return Listed(uid, key, size, Filing(thread, received_at, labels, IMAP, flags))


@contextmanager
def _translated(place: str, step: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise Failure(
            "tls_untrusted",
            f"{place}: its certificate is not trusted ({error.verify_message}), so no password "
            "was sent. Check `imap_host`. Behind a proxy that you trust, set `imap_ca_file`.",
        ) from None
    except (OSError, imaplib.IMAP4.abort) as error:
        if _OVER_LIMIT.search(str(error)):
            raise _over_limit(place) from None
        cause = (error.strerror or "no answer in time") if isinstance(error, OSError) else "closed"
        raise Failure(
            "imap_connection_failed",
            f"{place}: the connection failed at {step} ({cause}). Check the network, "
            "`imap_host` and `imap_port`, then sync again.",
            "retry_by_runtime",
        ) from None
    except imaplib.IMAP4.error as error:
        raise _refused(place, step, str(error)) from None
    except (ValueError, TypeError, AttributeError):
        raise Failure(
            "imap_reply_unreadable",
            f"{place}: its reply to {step} cannot be read. Check `imap_host`, or report this.",
            "retry_on_connector_upgrade",
        ) from None


def _over_limit(place: str) -> Failure:
    return Failure(
        "rate_limited",
        f"{place}: the account is over Gmail's limit on downloads or connections. "
        "Sync again later; it can take a day.",
        "retry_by_runtime",
    )


def _refused(place: str, step: str, words: str) -> Failure:
    if _OVER_LIMIT.search(words):
        return _over_limit(place)
    return Failure("imap_refused", f"{place} refused {step}. Sync again later.", "retry_by_runtime")


def _login_refused(place: str, words: str) -> Failure:
    if _OVER_LIMIT.search(words) or _PASSING.search(words):
        return _refused(place, "LOGIN", words)
    if _IMAP_OFF.search(words):
        return Failure(
            "imap_disabled",
            f"{place}: IMAP is turned off for this account. Turn it on in Gmail's settings, "
            "or ask the Workspace administrator to.",
        )
    return Failure(
        "auth_failed",
        f"{place} refused the address and password. The account's own password does not work: "
        "make an app password at https://myaccount.google.com/apppasswords, and give it with "
        "`pdpp secret set`.",
        "refresh_credentials",
    )
