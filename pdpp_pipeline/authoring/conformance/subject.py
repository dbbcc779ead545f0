"""The connector under test: a bundle with its evidence, or a bare program."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pdpp_pipeline.authoring.conformance.bundle import (
    Bundle,
    BundleError,
    Case,
    Description,
    read_description,
    with_python,
)
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings import declared
from pdpp_pipeline.home.settings.access import BrowserLogin, login_of
from pdpp_pipeline.home.settings.connection import absolute
from pdpp_pipeline.home.settings.options import typed, with_absolute_paths
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.store.fingerprint import Code

_SOUNDS_SECRET = re.compile(r"^(?!PDPP_OWNER_).*(PASSWORD|TOKEN|SECRET|COOKIE|API_?KEY)$")


@dataclass(frozen=True)
class Target:
    """As the command line names it. Nothing has been read yet."""

    manifest_path: Path
    cwd: Path
    command: list[str] | None  # None for a bundle, whose manifest has it.
    values: Mapping[str, str]
    env: Mapping[str, str]

    @classmethod
    def of_bundle(
        cls,
        folder: Path,
        values: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> "Target":
        folder = folder.resolve()
        return cls(folder / "manifest.json", folder, None, values or {}, env or {})

    @property
    def code(self) -> Code:
        if self.command is None:
            return Code.of_bundle(self.cwd)
        return Code.of_program(self.manifest_path, self.command, self.cwd)


@dataclass(frozen=True)
class Subject:
    manifest: Manifest
    command: list[str]
    cwd: Path
    cases: list[Case]  # Without evidence, one that holds the given settings.
    evidence: Bundle | None
    description: Description | None

    @property
    def main_case(self) -> Case:
        """The first that should succeed. The runs that are made up start from it."""
        return next((case for case in self.cases if not case.fails), self.cases[0])

    @property
    def secret_names(self) -> set[str]:
        variables = declared.variable_names(self.manifest)
        unmarked = {name for name in variables if _SOUNDS_SECRET.search(name.upper())}
        return declared.secret_names(self.manifest) | unmarked

    @property
    def credential_names(self) -> set[str]:
        return self.secret_names | declared.properties(self.manifest.credentials_schema).keys()

    def cursor_field(self, stream: str) -> str | None:
        written = next(s for s in self.manifest.document["streams"] if s["name"] == stream)
        return field if isinstance(field := written.get("cursor_field"), str) else None

    def needs_binding(self, name: str) -> bool:
        return bool(self.manifest.requirements.bindings.get(name))


def load_subject(target: Target, manifest: Manifest) -> Subject:
    """Raises `BundleError` for a fault in the bundle's own files."""
    if target.command is not None:
        return Subject(manifest, target.command, target.cwd, [_given(target, manifest)], None, None)
    if not manifest.command:
        raise BundleError(f"{target.manifest_path} has no `command`. Say how to start it.")
    command, description = with_python(manifest.command), read_description(target.cwd)
    if not (target.cwd / "cases.json").exists():
        return Subject(manifest, command, target.cwd, [_given(target, manifest)], None, description)
    if "base_url" in target.values and isinstance(login_of(manifest), BrowserLogin):
        given = [_given(target, manifest)]
        return Subject(manifest, command, target.cwd, given, None, _for_login_alone(description))
    if target.values or target.env:
        raise UsageError(
            f"{target.cwd} is run on its own evidence, so it takes no --set or --env."
            " Put the settings in its cases.json."
        )
    bundle = Bundle(target.cwd, manifest.document)
    return Subject(manifest, command, target.cwd, bundle.cases(), bundle, description)


def _for_login_alone(description: Description | None) -> Description | None:
    """With another stand-in given, the bundle's own still plays the logins that go wrong."""
    if description is None:
        return None
    verifier = description.verifier
    if verifier and verifier.options is None:
        verifier = replace(verifier, options={}, stand_in=description.stand_in)
    return replace(description, stand_in=None, verifier=verifier, changes=[], falls_short=[])


def _given(target: Target, manifest: Manifest) -> Case:
    """--set and --env, read as `pdpp add` reads them."""
    schemas = declared.properties(manifest.options_schema)
    variables = {name.upper(): name for name in declared.variable_names(manifest)}
    import_folder = declared.import_folder_variable(manifest)
    options, env = {}, dict(target.env)
    for key, text in target.values.items():
        if key not in schemas and key.upper() in variables:
            env[variables[key.upper()]] = text
        elif key not in schemas and key == "path" and import_folder:
            env[import_folder] = str(absolute(text, Path.cwd()))
        else:
            options[key] = typed(text, schemas.get(key, {}))
    return Case(name="given", options=with_absolute_paths(manifest, options, Path.cwd()), env=env)
