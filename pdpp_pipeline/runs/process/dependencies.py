"""The versions that a run ran with. They are read from folder names, and nothing is started."""

import hashlib
import json
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pdpp_pipeline import __version__
from pdpp_pipeline.home.settings.connection import Connection, built_in_keys
from pdpp_pipeline.runs.process.launch import Launch

_OF_THE_RUNTIME = {
    *("dagster", "deltalake", "duckdb", "jsonschema-rs"),
    *("msgspec", "pandera", "pyarrow", "sqlalchemy"),
}
_OF_THE_KIT = {
    *("httpcore2", "httpx2", "msgspec", "pyyaml"),
    *("pdfminer-six", "pdfplumber", "tenacity", "zstandard"),
}
_LOCK_FILES = (
    *("uv.lock", "poetry.lock", "requirements.txt", "package-lock.json"),
    *("pnpm-lock.yaml", "yarn.lock", "Cargo.lock", "go.sum", "Gemfile.lock"),
)
_DISTRIBUTION = re.compile(r"([^-]+)-([^-]+)\.dist-info")


def dependency_versions(connection: Connection, launch: Launch) -> dict[str, dict[str, str]]:
    """Under `runtime` and `connector`: versions by name. A lock file has a digest instead."""
    installed = _python_packages(map(Path, sys.path))
    ours = {"pdpp-pipeline": __version__, "python": platform.python_version()}
    runtime = ours | {name: v for name, v in installed.items() if name in _OF_THE_RUNTIME}
    connector = {"manifest": connection.manifest.version} if connection.manifest.version else {}
    if connection.settings.connector in built_in_keys():
        connector |= ours | {name: v for name, v in installed.items() if name in _OF_THE_KIT}
    else:
        connector |= _python_packages(_import_path(launch))
        connector |= _node_packages(launch.cwd) | _lock_files(launch.cwd)
    return {"runtime": runtime, "connector": connector}


def _import_path(launch: Launch) -> list[Path]:
    program = launch.command[0]
    found = shutil.which(
        str(launch.cwd / program) if os.sep in program else program, path=launch.env.get("PATH")
    )
    # Not resolved: the link is what tells a virtual environment from its base.
    environments = [launch.cwd / ".venv"]
    if found and (
        Path(found).name.startswith("python")
        or Path(found).parents[1].joinpath("pyvenv.cfg").exists()
    ):
        environments.insert(0, Path(found).parents[1])
    given = [launch.cwd / entry for entry in launch.env.get("PYTHONPATH", "").split(os.pathsep)]
    sites = [site for root in environments for site in root.glob("lib/python3*/*-packages")]
    return [launch.cwd, *given, *sites]


def _python_packages(folders: Iterable[Path]) -> dict[str, str]:
    versions: dict[str, str] = {}
    for folder in folders:
        with suppress(OSError):
            for path in folder.iterdir():
                if match := _DISTRIBUTION.fullmatch(path.name):
                    versions.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2])
    return dict(sorted(versions.items()))


def _node_packages(folder: Path) -> dict[str, str]:
    """Those that package.json names, as Node would find them from there."""
    wanted = _package(folder).get("dependencies")
    versions = {}
    for name in wanted if isinstance(wanted, dict) else ():
        found = (_package(above / "node_modules" / name) for above in (folder, *folder.parents))
        if version := next((package["version"] for package in found if "version" in package), None):
            versions[name] = str(version)
    return versions


def _package(folder: Path) -> dict[str, object]:
    try:
        return dict(json.loads((folder / "package.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _lock_files(folder: Path) -> dict[str, str]:
    digests = {}
    for name in _LOCK_FILES:
        with suppress(OSError):
            digests[name] = (
                f"sha256:{hashlib.sha256((folder / name).read_bytes()).hexdigest()[:12]}"
            )
    return digests
