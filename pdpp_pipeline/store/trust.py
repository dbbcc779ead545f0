"""How far a connector can be trusted: its tier, and three guarantees that never imply each other.

Reports and reviews are kept in the home, so a bundle from elsewhere cannot vouch for itself.
"""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.store.fingerprint import Code

if TYPE_CHECKING:
    from pdpp_pipeline.home.settings.connection import Connection

Tier = Literal["generated/private", "reviewed/private", "published"]
# `unchecked`: nobody has looked. `void`: the connector has changed since somebody did.
Outcome = Literal["passed", "failed", "not_shown", "unchecked", "void"]
_WORDS: dict[Outcome, str] = {
    "passed": "yes",
    "failed": "no",
    "not_shown": "not shown",
    "unchecked": "unchecked",
    "void": "void since a change",
}


class Trust(msgspec.Struct, frozen=True):
    tier: Tier = "generated/private"
    protocol_conformant: Outcome = "unchecked"
    incrementally_correct: Outcome = "unchecked"
    semantically_reviewed: Outcome = "unchecked"
    private_schema: bool = True
    reviewer: str | None = None
    failed_categories: tuple[str, ...] = ()

    @property
    def guarantees(self) -> dict[str, Outcome]:
        return {
            "protocol_conformant": self.protocol_conformant,
            "incrementally_correct": self.incrementally_correct,
            "semantically_reviewed": self.semantically_reviewed,
        }

    @property
    def summary(self) -> str:
        parts = [f"{self.tier}, private schema" if self.private_schema else self.tier]
        parts += [
            f"protocol-conformant: {_WORDS[self.protocol_conformant]}",
            f"incrementally correct: {_WORDS[self.incrementally_correct]}",
            f"semantically reviewed: {_WORDS[self.semantically_reviewed]}",
        ]
        if self.failed_categories:
            parts.append(f"fails verify in {', '.join(self.failed_categories)}")
        return "; ".join(parts)


class _Record(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    digest: str
    stamp: str
    at: datetime


class Verification(_Record, kw_only=True):
    protocol_conformant: Outcome
    incrementally_correct: Outcome
    failed_categories: tuple[str, ...]


class Review(_Record, kw_only=True):
    reviewer: str
    approved: bool
    samples_from: str
    note: str = ""
    published_at: str | None = None


_R = TypeVar("_R", Verification, Review)


def trust_of(connection: "Connection") -> Trust:
    """Never raises. It opens none of the connector's files unless one was touched."""
    try:
        return trust_in(connection.home, code_of(connection))
    except Exception:  # Whatever cannot be established is not trusted.
        return Trust()


def code_of(connection: "Connection") -> Code:
    from pdpp_pipeline.home.settings.connection import absolute, bundle_folder

    settings, root = connection.settings, connection.home.root
    if settings.connector is None:
        manifest = absolute(settings.manifest or "", root)
    else:
        manifest = bundle_folder(settings.connector, root) / "manifest.json"
    if settings.command or connection.cwd.resolve() != manifest.parent.resolve():
        return Code.of_program(manifest, connection.command, connection.cwd)
    return Code.of_bundle(manifest.parent)


def trust_in(home: Home, code: Code) -> Trust:
    report, review = stored(home, code, Verification), stored(home, code, Review)
    absent: Outcome = "void" if report else "unchecked"
    reviewed: Outcome = "void" if review else "unchecked"
    report = report if report and is_current(report, code) else None
    review = review if review and is_current(review, code) else None
    tier: Tier = "generated/private"
    if review:
        reviewed = "passed" if review.approved else "failed"
    if code.is_built_in or (review and review.approved and review.published_at):
        tier = "published"
    elif reviewed == "passed":
        tier = "reviewed/private"
    return Trust(
        tier,
        report.protocol_conformant if report else absent,
        report.incrementally_correct if report else absent,
        reviewed,
        private_schema=tier != "published",
        reviewer=review.reviewer if review else None,
        failed_categories=report.failed_categories if report else (),
    )


def is_current(record: Verification | Review, code: Code) -> bool:
    with suppress(OSError):
        return record.stamp == code.stamp() or record.digest == code.digest()
    return False


def stored(home: Home, code: Code, kind: type[_R]) -> _R | None:
    """One that is damaged, or from a newer release, vouches for nothing."""
    with suppress(OSError, ValueError):
        return msgspec.json.decode(_path(home, code, kind).read_bytes(), type=kind)
    return None


def store(home: Home, code: Code, record: Verification | Review) -> None:
    write_file(_path(home, code, type(record)), msgspec.json.encode(record))


def withdraw_review(home: Home, code: Code) -> bool:
    """Whether there was one."""
    path = _path(home, code, Review)
    existed = path.exists()
    path.unlink(missing_ok=True)
    return existed


def _path(home: Home, code: Code, kind: type) -> Path:
    return home.root / "trust" / f"{code.id}.{kind.__name__.lower()}.json"
