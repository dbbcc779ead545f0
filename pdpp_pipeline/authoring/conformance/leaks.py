"""Made-up secrets, and the search for them in all that a run leaves behind."""

import secrets
from pathlib import Path

from pdpp_pipeline.authoring.conformance.findings import Findings
from pdpp_pipeline.authoring.conformance.trial import Trial
from pdpp_pipeline.runs.process.masking import Secrets
from pdpp_pipeline.store.blobs import BlobStore


class PlantedSecrets:
    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._known = Secrets()

    def value(self, name: str) -> str:
        """The same for a name throughout one verification."""
        if name not in self._values:
            self._values[name] = self.watch(f"planted{secrets.token_hex(12)}")
        return self._values[name]

    def watch(self, value: str) -> str:
        self._known.add(value)
        return value

    def masked(self, content: bytes) -> bytes:
        for spelling in self._known.distinctive:
            content = content.replace(spelling, b"*" * len(spelling))
        return content

    def search(
        self, findings: Findings, trial: Trial, scratch: Path, profile: Path, blobs: BlobStore
    ) -> None:
        advice = "Keep secrets out of everything that the connector writes."

        def found(where: str, offset: int | None = None) -> None:
            place = trial.end if offset is None else trial.place_of(offset)
            findings.fail("secrets_kept", f"A planted secret is in {where}. {advice}", place)

        if (offset := self._find(trial.output)) is not None:
            found("a message", offset)
        if self._find(trial.stderr) is not None:
            found("stderr")
        if any(
            self._find(blobs.path(digest).read_bytes()) is not None for digest, _ in blobs.uses()
        ):
            found("a blob")
        for path in _written(scratch, profile):
            if self._find(path.read_bytes()) is not None:
                found(f"the file {path.relative_to(scratch)}")
        findings.shown("secrets_kept")

    def _find(self, content: bytes) -> int | None:
        offsets = (content.find(spelling) for spelling in self._known.distinctive)
        return min((offset for offset in offsets if offset >= 0), default=None)


def _written(scratch: Path, profile: Path) -> list[Path]:
    """A browser's profile is left out: the browser wrote it, and it is meant to hold a login."""
    paths = (path for folder in ("home", "work", "tmp") for path in (scratch / folder).rglob("*"))
    return [
        path
        for path in paths
        if path.is_file() and not path.is_symlink() and not path.is_relative_to(profile)
    ]
