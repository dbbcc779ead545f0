"""`bundle.json`: what a bundle says of itself beyond its manifest. See docs/authoring.md."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from .bundle import BundleError, Json

Words = Annotated[str, msgspec.Meta(pattern=r"\S")]
Command = Annotated[list[str], msgspec.Meta(min_length=1)]


class _Strict(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A misspelt key would switch a check off in silence."""


class Provenance(_Strict, frozen=True):
    author: Words
    source: Words
    evidence: Literal["invented", "recorded"]
    met_live_source: bool


class StreamRules(_Strict, frozen=True):
    keys: Literal["source", "derived"]
    key_rule: Words
    deletes: Literal["sent", "not_sent"]
    deletes_only_with: str | None = None  # An option that the owner must turn on.


class Change(_Strict, frozen=True):
    """The author's word on what happened at the source before one step of a case."""

    case: str
    stream: str
    key: str
    step: Annotated[int, msgspec.Meta(ge=2)] = 2
    deleted: bool = False
    values: Json = {}


class Verifier(_Strict, frozen=True):
    before_login: Words
    after_login: Words
    identity_path: str | None = None
    # For a connector whose cases need no login: what turns the login on.
    options: Json | None = None
    env: dict[str, str] = {}
    stand_in: Command | None = None


class Description(_Strict, frozen=True):
    version: Literal[1]
    provenance: Provenance
    cursor: Words
    streams: dict[str, StreamRules]
    accumulates: bool = False
    stand_in: Command | None = None
    verifier: Verifier | None = None
    no_login: Words | None = None
    changes: list[Change] = []
    falls_short: list[str] = []


def read_description(folder: Path) -> Description | None:
    path = folder / "bundle.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Description)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise BundleError(f"{path}: {error}. docs/authoring.md describes this file.") from None
