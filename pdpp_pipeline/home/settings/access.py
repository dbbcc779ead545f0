"""What a manifest says on how the owner gets in: a login, and asking for an archive."""

from typing import Annotated, TypeVar

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.protocol.manifest import Manifest

_T = TypeVar("_T")
# A manifest may be a stranger's, and the address goes to the desktop's opener.
_Address = Annotated[str, msgspec.Meta(pattern=r"^(https://|http://127\.0\.0\.1[:/])\S+$")]


class BrowserLogin(msgspec.Struct, frozen=True, tag_field="kind", tag="browser"):
    """The connector's command takes the arguments `login` and `pages FILE...`."""


class TokenLogin(msgspec.Struct, frozen=True, tag_field="kind", tag="token"):
    url: _Address
    steps: list[str]
    secret: str  # The credential that the token is stored as.
    proof_path: str  # Below the option `base_url`.
    account_field: str  # Where the reply names the account, with dots between keys.
    permissions: str = ""  # What such a token may do, where the reply does not say.
    scopes_header: str | None = None
    scopes: dict[str, str] = {}  # Those that the connector wants, and what each allows.


class MailNotice(msgspec.Struct, frozen=True):
    domains: list[str]  # Of the sender.
    subject: str  # A regular expression.


class ArchiveRequest(msgspec.Struct, frozen=True):
    url: _Address
    steps: list[str]
    takes: str  # How long the wait usually is, in words.
    ready: MailNotice
    confirm: MailNotice | None = None


def login_of(manifest: Manifest) -> BrowserLogin | TokenLogin | None:
    return _section(manifest, "x_pdpp_login", BrowserLogin | TokenLogin)  # type: ignore[arg-type]


def archive_request_of(manifest: Manifest) -> ArchiveRequest | None:
    return _section(manifest, "x_pdpp_request", ArchiveRequest)


def _section(manifest: Manifest, key: str, shape: type[_T]) -> _T | None:
    try:
        given = manifest.document.get(key)
        return None if given is None else msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        message = f"{key} in the manifest of {manifest.key} is not valid: {error}. Correct it."
        raise UsageError(message) from None
