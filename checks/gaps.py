"""Open gaps, in sentences of our own: a connector's message may quote a record."""

from collections.abc import Iterable
from typing import NamedTuple

from pdpp_pipeline.checks.findings import Outcome, Problem, first_places
from pdpp_pipeline.checks.periods import period_text
from pdpp_pipeline.checks.stored import StoredConnection, StoredStream
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.protocol.gaps import Gap
from pdpp_pipeline.runs.inputs import reads_files
from pdpp_pipeline.store.ledger.gaps import GAP_STEPS, StoredGap
from pdpp_pipeline.store.ledger.streams import Place

NOT_COVERED = "period_not_covered"
_MOST_PERIODS = 3
_ELSE_ACCEPT = "accept the gap: `pdpp gaps {name}` gives its id and its place."
_DOWNLOAD = (
    "Download the statements or the export for those days, put them with the connection's other"
    f" files, and sync. If the source no longer has them, {_ELSE_ACCEPT}"
)
_ASK_AGAIN = (
    "The source gave a shorter period than was asked for. Backfill those years, or get an export"
    f" that has them. If the source no longer has them, {_ELSE_ACCEPT}"
)
_REPLACE_FILE = (
    "Download or export it again, put it in the place of the faulty file, and sync. If the new copy"
    f" is no better, {_ELSE_ACCEPT}"
)
_ADD_EXPORT = f"Add an export that holds it, and sync. If there is none, {_ELSE_ACCEPT}"
# A connection that takes imports has no folder to put files in.
_BY_IMPORT = {
    ", put them with the connection's other files, and sync": ", and `pdpp import` them",
    ", put it in the place of the faulty file, and sync": ", and `pdpp import` it",
    "Add an export that holds it, and sync": "Import an export that holds it",
    "such as checking-1234, and sync": "such as checking-1234, and `pdpp import` it",
}
_UPDATE = "Update the connector, or report this to its author, then run `pdpp sync {name} --full`."
_SYNC_AGAIN = "Run `pdpp sync {name} --full`. If it stays, `pdpp gaps {name}` has the details."


class _Kind(NamedTuple):
    """Connectors choose their own reasons, so the first kind that shares a word describes one."""

    words: str
    what: str
    step: str = _SYNC_AGAIN
    step_for_files: str | None = None


_KINDS = [
    _Kind(
        "rate throttled quota 429",
        "The source limited the requests before all was fetched",
        "Wait a while, then run `pdpp sync {name} --full`.",
    ),
    _Kind(
        "auth unauthorized forbidden credentials permission scope sso 401 403"
        " single_sign_on_required",
        "The source refused access to some records",
        "Give the connection's credentials that access at the source, or store new ones with"
        " `pdpp secret set {name} NAME`, then sync.",
    ),
    _Kind(
        "account_unknown",
        "Nothing ties a file to an account, so its rows are in no known account",
        "Move it to its account's folder, such as checking-1234, and sync.",
    ),
    _Kind(
        "card_sign_unknown",
        "A card's export does not show the sign of its charges, so its rows did not land",
        "Set the connection's option card_charges, and sync.",
    ),
    _Kind("pending deferred budget", "The rest is still to be downloaded", "Sync again."),
    _Kind(
        "balance unbalanced disagree follow not_on_statement",
        "The transactions do not add up to what the source says",
        step_for_files=f"A download is probably incomplete or out of date. {_REPLACE_FILE}",
    ),
    _Kind(
        "damaged truncated cut empty invalid unreadable malformed locked scanned failed_download",
        "A part of the input could not be read, so its records are missing",
        _UPDATE,
        _REPLACE_FILE,
    ),
    _Kind(
        "unknown unrecognised unrecognized unsupported selector shape missing_column",
        "A part of the input has a form that the connector does not know, so it did not land",
        _UPDATE,
    ),
    _Kind("detail details", "Some records are here without their details"),
    _Kind(
        "missing incomplete unfinished unlisted without",
        "A part of the input is not there",
        step_for_files=_ADD_EXPORT,
    ),
]
_OTHER = _Kind("", "The connector could not collect everything", GAP_STEPS["unknown"])


def no_open_gaps(stream: StoredStream) -> Outcome:
    return _gap_outcome(stream.gaps, stream.connection)


def stray_gaps(stored: StoredConnection) -> Outcome:
    """The gaps that name no stream, or one that is not collected."""
    gaps = [entry for entry in stored.gaps if entry.gap.stream not in stored.connection.streams]
    return _gap_outcome(gaps, stored.connection)


def _gap_outcome(gaps: Iterable[StoredGap], connection: Connection) -> Outcome:
    """One problem for each reason, and one for each gap that the owner has accepted."""
    groups: dict[tuple[str, str | None], list[StoredGap]] = {}
    for stored in gaps:
        accepted = connection.settings.acceptance("no_open_gaps", stored.gap.stream, id=stored.id)
        groups.setdefault((stored.gap.reason, accepted.id if accepted else None), []).append(stored)
    problems = []
    for (reason, gap_id), group in groups.items():
        count = sum(stored.gap.count for stored in group)
        places = first_places(Place(stored.last_run_id, stored.gap.at.offset) for stored in group)
        message, step = _describe([stored.gap for stored in group], count, connection)
        problems.append(Problem(reason, message, count, None, places, id=gap_id, next_step=step))
    return Outcome(problems)


def _describe(gaps: list[Gap], count: int, connection: Connection) -> tuple[str, str]:
    """What is missing, and what to do. The gaps share one reason."""
    what, step = _describe_for_a_path(gaps, count, connection)
    for with_a_path, by_import in _BY_IMPORT.items() if connection.settings.imported else ():
        step = step.replace(with_a_path, by_import)
    return what, step


def _describe_for_a_path(gaps: list[Gap], count: int, connection: Connection) -> tuple[str, str]:
    reason, hint, from_files = gaps[0].reason, gaps[0].recovery_hint, reads_files(connection)
    periods = _periods(gaps, connection.settings.timezone)
    if reason == NOT_COVERED and periods:
        if from_files:
            return f"No file covers {periods}", _DOWNLOAD
        return f"Nothing was collected for {periods}", _ASK_AGAIN
    words = {reason, *reason.lower().split("_")}
    kind = next((kind for kind in _KINDS if words & {*kind.words.split()}), _OTHER)
    # A hint that the connector chose says more than a guess from its reason.
    step = GAP_STEPS[hint]
    if hint in ("unknown", "manual_action_required") and kind is not _OTHER:
        step = (kind.step_for_files if from_files else None) or kind.step
    where = f", for {periods}" if periods else ""
    return f"{kind.what}{where}: {counted(count, 'gap')} ({reason})", step


def _periods(gaps: list[Gap], timezone: str) -> str:
    periods = sorted({period_text(g.time_range.bounds, timezone) for g in gaps if g.time_range})
    if (more := len(periods) - _MOST_PERIODS) > 0:
        periods[_MOST_PERIODS:] = [counted(more, "more period")]
    return " or ".join(filter(None, [", ".join(periods[:-1]), *periods[-1:]]))
