"""Secrets: in the OS keyring, or else in a file for the owner alone. Never in the home."""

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
        self._service = f"pdpp-pipeline/{home.id}/{connection}"
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.file = folder / "pdpp" / "secrets" / f"{home.id}.{connection}.json"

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
