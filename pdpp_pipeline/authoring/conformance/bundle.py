"""A connector's folder: its manifest, `cases.json` and `bundle.json`. See docs/authoring.md."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import bundle_folder
from pdpp_pipeline.protocol.manifest import Manifest, parse_manifest

Json = dict[str, Any]
Words = Annotated[str, msgspec.Meta(pattern=r"\S")]
Command = Annotated[list[str], msgspec.Meta(min_length=1)]
_T = TypeVar("_T")


class BundleError(UsageError):
    """The bundle cannot be run as it is described."""


class Step(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """One run. Its options and environment are laid over those of the step before."""

    options: Json = {}
    env: dict[str, str] = {}
    full: bool = False
    fails: bool = False
    cassette: str | None = None
    webhook_deliveries: str | None = None


class Case(Step, kw_only=True, forbid_unknown_fields=True):
    """A first run, and `then` the runs that go on from its cursors and working folder."""

    name: str
    description: str = ""
    volatile: list[str] = []
    then: list[Step] = []


class _CaseFile(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    cases: list[Case]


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
    """What the author says happened at the source before one step of a case."""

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


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Json

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def command(self) -> list[str]:
        return with_python(self.parsed.command)

    @cached_property
    def parsed(self) -> Manifest:
        return parse_manifest(
            json.dumps(self.manifest).encode(), str(self.folder / "manifest.json")
        )

    def for_options(self, options: Json) -> "Bundle":
        return Bundle(self.folder, self.parsed.for_options(options).document)

    def deliveries(self, relative: str) -> list[Json]:
        return _read(self.folder / relative, list[Json])

    def cases(self) -> list[Case]:
        path = self.folder / "cases.json"
        cases = _read(path, _CaseFile).cases
        names = {case.name for case in cases if Path(case.name).name == case.name}
        if not cases or len(names) != len(cases):
            raise BundleError(f"{path}: give at least one case, each with its own plain name.")
        return cases


def find_bundle(connector: str | Path) -> Bundle:
    """A built-in connector by its key, or any other by its folder."""
    folder = bundle_folder(str(connector), Path.cwd()).resolve()
    return Bundle(folder, _read(folder / "manifest.json", Json))


def read_description(folder: Path) -> Description | None:
    path = folder / "bundle.json"
    return _read(path, Description, "authoring.md") if path.exists() else None


def with_python(command: Sequence[str]) -> list[str]:
    return [sys.executable if part == "{python}" else part for part in command]


def _read(path: Path, shape: type[_T], manual: str = "kit.md") -> _T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}. docs/{manual} describes this file.") from None
    except ValueError as error:
        raise BundleError(f"{path}: {error}. docs/{manual} describes this file.") from None
