"""A connector's folder: its manifest, and the cases in its `cases.json`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from pdpp_pipeline.home.settings.connection import BUILT_IN, built_in_keys

Json = dict[str, Any]
_T = TypeVar("_T")


class BundleError(Exception):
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


class _Essentials(msgspec.Struct):
    command: list[str]
    streams: list[Json]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Json

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def command(self) -> list[str]:
        return [part.replace("{python}", sys.executable) for part in self.manifest["command"]]

    def path_options(self) -> list[str]:
        declared = self.manifest.get("options_schema", {}).get("properties", {})
        return [
            n for n, spec in declared.items() if spec.get("items", spec).get("format") == "path"
        ]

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
    folder = BUILT_IN / connector if connector in built_in_keys() else Path(connector)
    path = folder / "manifest.json"
    if not path.is_file():
        raise BundleError(
            f"{connector} is neither a folder with a manifest.json nor a built-in connector "
            f"({', '.join(built_in_keys())})."
        )
    _read(path, _Essentials)
    return Bundle(folder.resolve(), _read(path, Json))


def _read(path: Path, shape: type[_T]) -> _T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}. docs/kit.md describes this file.") from None
    except msgspec.DecodeError as error:
        raise BundleError(f"{path}: {error}. docs/kit.md describes this file.") from None
