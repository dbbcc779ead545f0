"""Secrets: in the OS keyring, or else in a file for the owner alone. Never in the home.

They are filed under the home's id, so that they follow a home that is moved. A copy has the same
id: it reads the original's secrets, but sets and deletes only its own.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.versions import refuse_newer

HOME_SECRETS = "_home"  # For the home itself. No connection can have this name.
_FILE_VERSION = 1


class SecretStore:
    """One connection's secrets. Get it from the home's backend."""

    def __init__(self, home: Home, connection: str) -> None:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        folder, self._home, self._root = config / "pdpp" / "secrets", home, home.root.resolve()
        digest = hashlib.sha256(os.fsencode(self._root)).hexdigest()[:12]
        self._of_original = _Namespace(folder, home.id, connection)
        self._of_copy = _Namespace(folder, f"{home.id}-{digest}", connection)
        self._origin_file = folder / f"{home.id}.origin"

    @property
    def files(self) -> list[Path]:
        """Those that exist, and are this home's to delete."""
        return [space.file for space in self._own() if space.file.exists()]

    def get(self, name: str) -> str | None:
        found = self._of_copy.get(name)
        if found is None and (found := self._of_original.get(name)) is not None:
            with suppress(OSError):
                self._claim()
        return found

    def set(self, name: str, value: str) -> str:
        """Returns where it went."""
        if self._is_copy():
            return self._of_copy.set(name, value)
        self._claim()
        self._of_copy.delete(name)  # From a time when it was one.
        return self._of_original.set(name, value)

    def delete(self, name: str) -> None:
        for space in self._own():
            space.delete(name)

    def _own(self) -> list["_Namespace"]:
        return [self._of_copy] if self._is_copy() else [self._of_copy, self._of_original]

    def _origin(self) -> Path | None:
        """Where the original is, unless it has gone from there."""
        with suppress(OSError, ValueError, KeyError, UsageError):
            path = Path(json.loads(self._origin_file.read_bytes())["path"])
            return path if Home(path).id == self._home.id else None
        return None

    def _is_copy(self) -> bool:
        return (origin := self._origin()) is not None and not origin.samefile(self._root)

    def _claim(self) -> None:
        if self._origin() is None and not self._home.is_read_only:
            origin = {"version": _FILE_VERSION, "path": str(self._root)}
            write_file(self._origin_file, json.dumps(origin).encode())


class _Namespace:
    def __init__(self, folder: Path, home_id: str, connection: str) -> None:
        self._service = f"pdpp-pipeline/{home_id}/{connection}"
        self.file = folder / f"{home_id}.{connection}.json"

    def get(self, name: str) -> str | None:
        if (value := self._read().get(name)) is not None:
            return value
        import keyring

        try:
            return keyring.get_password(self._service, name)
        except Exception:  # Backends raise what their platform does.
            return None

    def set(self, name: str, value: str) -> str:
        """Returns where it went."""
        import keyring

        with suppress(Exception):
            keyring.set_password(self._service, name, value)
            if keyring.get_password(self._service, name) == value:  # The null backend keeps none.
                self._write(name, None)
                return "the OS keyring"
        self._write(name, value)
        return f"{self.file}, a file that only you can read (there is no OS keyring here)"

    def delete(self, name: str) -> None:
        import keyring

        with suppress(Exception):
            keyring.delete_password(self._service, name)
        self._write(name, None)

    def _read(self) -> dict[str, str]:
        if not self.file.exists():
            return {}
        try:
            document = json.loads(self.file.read_bytes())
            refuse_newer(document["version"], _FILE_VERSION, self.file)
            return dict(document["secrets"])
        except (ValueError, KeyError, TypeError):
            message = f"{self.file} is damaged. Delete it, and use `pdpp secret set` again."
            raise UsageError(message) from None

    def _write(self, name: str, value: str | None) -> None:
        if value is None and not self.file.exists():
            return
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.file.parent / ".lock"):
            secrets = {k: v for k, v in {**self._read(), name: value}.items() if v is not None}
            if secrets:
                content = json.dumps({"version": _FILE_VERSION, "secrets": secrets})
                write_file(self.file, content.encode())
            else:
                self.file.unlink(missing_ok=True)
