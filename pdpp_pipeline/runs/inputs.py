"""The owner's files, for connections that read exports."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from pdpp_pipeline.home.settings import declared
from pdpp_pipeline.home.settings.connection import Connection, absolute
from pdpp_pipeline.protocol.manifest import Binding
from pdpp_pipeline.store.imports import read_imports

# What browsers and copy tools call a file until it has arrived.
UNFINISHED_SUFFIXES = (".crdownload", ".download", ".part", ".partial", ".filepart", ".tmp")


@dataclass(frozen=True)
class InputState:
    fingerprint: str
    is_arriving: bool


def input_paths(connection: Connection) -> list[Path]:
    settings, manifest = connection.settings, connection.manifest
    values = [settings.options.get(option) for option in declared.path_options(manifest)]
    values = values or [settings.options.get("path")]
    values.append(settings.env.get(declared.import_folder_variable(manifest) or ""))
    paths = [path for value in values for path in (value if isinstance(value, list) else [value])]
    return [
        absolute(path, connection.home.root) for path in paths if path and isinstance(path, str)
    ]


def reads_files(connection: Connection) -> bool:
    """As opposed to a live source, where every run may cost a login."""
    required = {
        name
        for name, binding in connection.manifest.requirements.bindings.items()
        if (binding.required if isinstance(binding, Binding) else binding)
    }
    if required - {"filesystem", "interactive"}:
        return False
    if "path" in declared.path_options(connection.manifest):
        # Without its path, a connector that can also go to the network does.
        is_offline = "network" not in connection.manifest.requirements.bindings
        settings = connection.settings
        return is_offline or settings.imported or bool(settings.options.get("path"))
    return "filesystem" in required or bool(input_paths(connection))


def input_state(connection: Connection) -> InputState | None:
    """None when there is nothing to watch, or nothing there."""
    files: list[Path] = []
    has_exports = reads_files(connection) or connection.manifest.is_live(
        connection.settings.options
    )
    for path in input_paths(connection) if has_exports else ():
        files += [path] if path.is_file() else []
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = [n for n in subfolders if Path(folder, n) != connection.home.root]
            files += [Path(folder, name) for name in names if name != ".DS_Store"]
    digest = hashlib.sha256()
    for file in sorted(files):
        try:
            status = file.stat()
        except OSError:
            continue
        digest.update(os.fsencode(f"{file}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    imports = read_imports(connection.home, connection.name)
    for export in imports:
        digest.update(f"{export.digest}\0{export.files[0].name}\0".encode())
    is_arriving = any(file.name.lower().endswith(UNFINISHED_SUFFIXES) for file in files)
    return InputState(digest.hexdigest(), is_arriving) if files or imports else None
