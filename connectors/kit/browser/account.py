"""Which account a connection's data is of."""

import hashlib
import json
from collections.abc import Iterable

from ..errors import Failure
from ..run import Run
from ..wire import Json

_FILE, _VERSION = "account.json", 1


def other_account(run: Run) -> Failure:
    return Failure(
        "other_account",
        f"The browser is signed in to another {run.manifest['display_name']} account than this "
        f"connection's data is of. Switch to that account with `pdpp login {run.work_dir.name}`, "
        "or `pdpp add` a connection for the other.",
    )


def require_account(run: Run, shown: Iterable[str], exported: Iterable[str] = ()) -> None:
    """One of `shown` must have been seen before, or else be in an export. The first are trusted."""
    path, marks = run.work_dir / _FILE, _digests(shown)
    stored: Json = {"version": _VERSION, "marks": []}
    try:
        stored |= json.loads(path.read_bytes()) if path.exists() else {}
    except (ValueError, TypeError):
        raise Failure("index_damaged", f"{path} is damaged. Delete it, and sync again.") from None
    if stored["version"] > _VERSION:
        raise Failure("index_format", f"{path} is of a newer release. Upgrade the connector.")
    if not marks:
        message = "The site does not show which account is signed in, so nothing was read."
        raise Failure("login_unconfirmed", message)
    known = set(stored["marks"]) or _digests(exported)
    if known and not known & marks:
        raise other_account(run)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps({"version": _VERSION, "marks": sorted({*stored["marks"], *marks})}))
    draft.replace(path)


def _digests(marks: Iterable[str]) -> set[str]:
    return {hashlib.sha256(mark.encode()).hexdigest()[:16] for mark in marks}
