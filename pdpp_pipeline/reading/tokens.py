"""Cursors and change tokens. They name runs and trace offsets, which outlive any file."""

import base64
import hashlib
from typing import Literal

import msgspec

from pdpp_pipeline.errors import UsageError

TOKEN_VERSION = 1
Position = tuple[int, int, int]  # A year, a run's sequence number, and an offset in its trace.
Kind = Literal["cursor", "token"]


class Expired(UsageError):
    """A cursor or token no longer fits what is stored. Start again without it."""


class Bookmark(msgspec.Struct, array_like=True, frozen=True):
    request: str  # A digest of what was asked for.
    history: str  # A digest of all that must not change while it is in use.
    since: int  # Runs up to this one have been read.
    until: int  # The run as of which the pages are read.
    after: Position | None = None  # None when all up to `until` has been read.
    order: str = ""  # A digest of what `after` depends on.

    def encode(self) -> str:
        body = base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")
        return f"v{TOKEN_VERSION}.{body}.{digest(body)}"


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:10]


def decode(text: str, kind: Kind, request: str) -> Bookmark:
    version, _, rest = text.partition(".")
    body, _, check = rest.partition(".")
    if version != f"v{TOKEN_VERSION}" and version[:1] == "v" and version[1:].isdigit():
        raise UsageError(f"That {kind} is from another release. Upgrade pdpp-pipeline.")
    try:
        if version != f"v{TOKEN_VERSION}" or check != digest(body):
            raise ValueError
        bookmark = msgspec.msgpack.decode(base64.urlsafe_b64decode(body + "=="), type=Bookmark)
    except ValueError:
        raise UsageError(f"That is not a {kind}. Give it exactly as it was returned.") from None
    if bookmark.request != request:
        same = "stream and filters" if kind == "cursor" else "stream"
        raise UsageError(f"That {kind} is from another request. Use it with the same {same}.")
    return bookmark
