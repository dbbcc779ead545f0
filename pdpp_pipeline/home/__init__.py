"""The home folder, which holds everything but secrets."""

import json
import os
import re
import uuid
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from filelock import FileLock

from pdpp_pipeline.errors import ReadOnlyError, UsageError
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.paths import UNFIT_FOR_ALL, UNFIT_FOR_URLS, linked, scratch_folder

if TYPE_CHECKING:
    from pdpp_pipeline.home.backend import Backend

HOME_VERSION = 1
_LOCAL = "pdpp_pipeline.home.backend:Backend"
_CLUSTER = "pdpp_pipeline.operations.cluster.backend:ClusterBackend"
_DEFAULT = ".pdpp-data"
_CLUSTER_TABLE = re.compile(r"^[ \t]*\[[ \t]*cluster[ \t]*\]", re.MULTILINE)


@dataclass(frozen=True)
class Home:
    root: Path
    alone: bool = False  # Whatever its settings say of a cluster.

    @classmethod
    def locate(cls, path: str | Path | None = None) -> "Home":
        """Nothing is made yet."""
        chosen = path or os.environ.get("PDPP_HOME") or _DEFAULT
        root = Path(chosen).expanduser().resolve()
        return cls(linked(root, "home") if UNFIT_FOR_ALL.search(str(root)) else root)

    def open(self) -> "Home":
        """Make the home on first use, and refuse one that a newer release wrote."""
        if not self._marker.exists():
            self._create()
        version = self._facts.get("version")
        if not isinstance(version, int) or version > HOME_VERSION:
            raise UsageError(
                f"The home {self.root} has format {version}, and this release reads up to"
                f" {HOME_VERSION}. Upgrade pdpp-pipeline."
            )
        return self

    @property
    def id(self) -> str:
        """Names this home's secrets, which are kept outside it."""
        return str(self._facts["id"])

    def take_id(self, new: str) -> None:
        """All the homes of a cluster have one id."""
        self._facts["id"] = new
        write_file(self._marker, json.dumps(self._facts).encode())

    @cached_property
    def backend(self) -> "Backend":
        """The one place that chooses. By name, so that this layer needs no cluster."""
        chosen: type[Backend] = resolve_name(_CLUSTER if self._names_a_cluster() else _LOCAL)
        return chosen(self)

    def _names_a_cluster(self) -> bool:
        """Even when the rest of pdpp.toml is broken, since it must never pass for a lone home."""
        content = self.config.read_bytes() if self.config.is_file() and not self.alone else b""
        text = content.decode(encoding_of(content), errors="replace").replace("\r\n", "\n")
        text = text.replace("\r", "\n")
        if "cluster" not in text:
            return False
        import tomllib

        try:
            return "cluster" in tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            return bool(_CLUSTER_TABLE.search(text))

    @cached_property
    def is_read_only(self) -> bool:
        """As a backup may be. It can be read and audited, and nothing in it changes."""
        folders = filter(Path.exists, (self.root, self.root / "live"))
        return self._marker.exists() and not all(os.access(path, os.W_OK) for path in folders)

    @property
    def writable(self) -> Path:
        """Where locks and derived files go: the home, or a scratch folder if it is read-only."""
        return scratch_folder(self.root) if self.is_read_only else self.root

    def require_writable(self) -> None:
        if self.is_read_only:
            raise ReadOnlyError(
                f"The home {self.root} is read-only. To change it, make it writable, or copy it."
            )

    @property
    def config(self) -> Path:
        return self.root / "pdpp.toml"

    @property
    def traces(self) -> Path:
        return self.root / "runtime-traces"

    @property
    def blobs(self) -> Path:
        return self.root / "blobs"

    @property
    def ledger(self) -> Path:
        return self.root / "ledger.sqlite"

    @property
    def dagster(self) -> Path:
        """Dagster puts this path into its database URLs as it is."""
        folder = self.backend.dagster_folder
        return linked(folder, "dagster") if UNFIT_FOR_URLS.search(str(folder)) else folder

    @property
    def cluster(self) -> Path:
        """What a working copy knows of its cluster."""
        return self.root / "cluster"

    @property
    def membership(self) -> Path:
        return self.cluster / "member.json"

    @property
    def seen(self) -> Path:
        """How the cluster stood when this copy last looked."""
        return self.cluster / "seen"

    @property
    def shared_manifests(self) -> Path:
        return self.cluster / "manifests"

    @property
    def lake(self) -> Path:
        return self.root / "lake"

    @property
    def staging(self) -> Path:
        """Work in progress. What a crash leaves here is finished by the next command."""
        return self.root / "staging"

    @property
    def live(self) -> Path:
        """Locks, and the addresses of runs in progress."""
        return self.writable / "live"

    def journal(self, connection: str) -> Path:
        return self.root / "journal" / f"{connection}.jsonl"

    def work(self, connection: str) -> Path:
        return self.root / "work" / connection

    @property
    def _marker(self) -> Path:
        return self.root / "home.json"

    @cached_property
    def _facts(self) -> dict[str, object]:
        try:
            return dict(json.loads(self._marker.read_bytes()))
        except (ValueError, TypeError) as error:
            message = f"{self._marker} is damaged ({error}). Restore it from a backup."
            raise UsageError(message) from None

    def _create(self) -> None:
        try:
            self.root.resolve().mkdir(mode=0o700, parents=True, exist_ok=True)
            # A folder that has other uses keeps its permissions; ours inside it are private.
            if {path.name for path in self.root.iterdir()} <= {self.config.name}:
                self.root.chmod(0o700)
            folders = self.traces, self.blobs, self.lake, self.staging, self.live
            for folder in (*folders, self.root / "dagster", self.root / "work"):
                folder.mkdir(mode=0o700, exist_ok=True)
            with FileLock(self.live / "home.lock"):
                if not self._marker.exists():
                    facts = {"version": HOME_VERSION, "id": uuid.uuid4().hex}
                    write_file(self._marker, json.dumps(facts).encode())
        except OSError as error:
            message = (
                f"Cannot make the home {self.root}: {error.strerror}. Choose another with --home."
            )
            raise UsageError(message) from None


def encoding_of(config: bytes) -> str:
    return "utf-16" if config.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
