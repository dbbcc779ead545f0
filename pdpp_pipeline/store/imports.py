"""The list of what was imported into a connection. Its connector reads it too.

It names files where they are, and holds none of their content.
"""

import json
from pathlib import Path

import msgspec

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.versions import refuse_newer

IMPORTS_VERSION = 1


class ImportedFile(msgspec.Struct, frozen=True):
    name: str  # What the connector calls it. It stays when the file moves.
    path: str
    size: int
    modified_ns: int

    @property
    def stamp(self) -> tuple[str, int, int]:
        return self.path, self.size, self.modified_ns

    @property
    def is_unchanged(self) -> bool:
        try:
            status = Path(self.path).stat()
        except OSError:
            return False
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified_ns)


class ImportedExport(msgspec.Struct, omit_defaults=True):
    what: str
    path: str
    digest: str
    files: list[ImportedFile]
    copies: list[ImportedFile] = []  # So that they need not be hashed again.
    account: str | None = None
    part_of: str | None = None
    folder: str | None = None
    has_landed: bool = False

    @property
    def is_unchanged(self) -> bool:
        return all(file.is_unchanged for file in self.files)


def imports_path(home: Home, connection: str) -> Path:
    return home.work(connection) / "imports.json"


def read_imports(home: Home, connection: str) -> list[ImportedExport]:
    path = imports_path(home, connection)
    if not path.exists():
        return []
    try:
        document = json.loads(path.read_bytes())  # A path may hold bytes that are not UTF-8.
        refuse_newer(document["version"], IMPORTS_VERSION, path)
        return msgspec.convert(document["exports"], list[ImportedExport])
    except (ValueError, KeyError, TypeError) as error:
        raise PdppError(f"{path} is damaged ({error}). Delete it, and import again.") from None


def write_imports(home: Home, connection: str, exports: list[ImportedExport]) -> None:
    """The caller holds the connection's lock."""
    document = {"version": IMPORTS_VERSION, "exports": msgspec.to_builtins(exports)}
    write_file(imports_path(home, connection), json.dumps(document).encode())
