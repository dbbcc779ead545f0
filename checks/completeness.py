"""Whether anything is missing: the account of each year, frozen years and coverage."""

from collections import Counter
from functools import cache
from typing import Any

import msgspec

from pdpp_pipeline.checks.catalog import REBUILD
from pdpp_pipeline.checks.findings import Outcome, Problem
from pdpp_pipeline.checks.layer1 import issues_of
from pdpp_pipeline.checks.stored import StoredConnection, StoredStream
from pdpp_pipeline.checks.totals import totals_summary
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.runs.frozen_years import year_digests
from pdpp_pipeline.store.account import Account
from pdpp_pipeline.store.ledger.streams import StreamFacts
from pdpp_pipeline.store.ledger.years import Change, Year


def account_by_year(stream: StoredStream) -> list[dict[str, Any]]:
    """What the source says -> what was sent -> what became of it -> what the table holds."""
    stated, skipped = totals_summary(stream), Counter[int]()
    for stored in stream.gaps:
        since = stored.gap.time_range.bounds[0] if stored.gap.time_range else None
        skipped[since.year if since else 0] += stored.gap.count
    years = {*stream.facts.by_year, *stream.rows_by_year, *stated.count_by_year, *skipped}
    return [
        {
            "year": year or None,
            "source": stated.count_by_year.get(year),  # None is unknown.
            **stream.facts.by_year.get(year, Account()).counts(),
            "skipped": skipped[year],
            "rows": stream.rows_by_year[year],
        }
        for year in sorted(years, key=lambda year: year or 10_000)
    ]


def records_accounted(stream: StoredStream) -> Outcome:
    facts = stream.facts
    problems = [*rejections(facts), *issues_of(stream, "records_accounted")]
    if facts.sent != facts.total.received:
        message = (
            f"the traces hold {facts.sent:,} records, but {facts.total.received:,} were handled"
        )
        count = abs(facts.sent - facts.total.received)
        problems.append(Problem("unaccounted", message, count, next_step=REBUILD))
    differences = {
        year: abs(difference)
        for year in {*facts.by_year, *stream.rows_by_year}
        if (difference := facts.by_year.get(year, Account()).growth - stream.rows_by_year[year])
    }
    if differences:
        message = (
            f"the traces come to {facts.total.growth:,} rows, but the table has {stream.rows:,}"
        )
        count = sum(differences.values())
        problems.append(
            Problem("counts_disagree", message, count, by_year=differences, next_step=REBUILD)
        )
    notes = [f"Left out on purpose: {count:,} ({why})." for why, count in facts.left_out.items()]
    if facts.differing_repeats:
        repeats = counted(facts.differing_repeats, "repeat")
        notes.append(f"{repeats} differed from the first record; see {stream.name}__versions.")
    if facts.ignored_deletes:
        notes.append(f"Append-only, so {counted(facts.ignored_deletes, 'delete')} had no effect.")
    details = {
        "rows": stream.rows,
        "source": totals_summary(stream).count,
        "account": account_by_year(stream),
    }
    return Outcome(problems, notes, details)


def rejections(
    facts: StreamFacts, why: str = "for a missing or contradicting key"
) -> list[Problem]:
    message = f"{counted(facts.lost, 'record')} rejected {why}"
    return (
        [Problem("rejected", message, facts.lost, positions=facts.first_lost)] if facts.lost else []
    )


def has_frozen_years(stream: Stream, settings: ConnectionSettings) -> bool:
    return settings.freeze_years and stream.consent_time_field is not None


def frozen_years_hold(stream: StoredStream) -> Outcome | None:
    connection = stream.connection
    if not has_frozen_years(stream.declared, connection.settings):
        return None
    years = stream.owner.years.values()
    frozen = [entry for entry in years if entry.is_frozen and entry.digests is not None]
    problems, notes, follows_an_upgrade = [], [], cache(stream.owner.follows_an_upgrade)
    for entry in years:
        if (change := entry.change) and stream.name in {*change.by_stream, *change.keys}:
            problem = _changed_year(entry, change, stream.name)
            if follows_an_upgrade(change.run_id) and not _loses_rows(change, stream.name):
                notes.append(f"{problem.message}. The connector had been updated.")
            else:
                problems.append(problem)
    found = year_digests(connection.home, connection.name, stream.table, frozen)
    for entry in frozen:
        then, now = (entry.digests or {}).get(stream.name), found.get(entry.year)
        if then != now:
            counts = f"{then.count if then else 0:,} rows then, {now.count if now else 0:,} now"
            message = f"{_year_name(entry)} no longer matches its digest ({counts})"
            step = f"The table was changed outside pdpp. {REBUILD}"
            problems.append(
                Problem("digest_differs", message, 1, id=str(entry.year), next_step=step)
            )
    return Outcome(problems, notes, {"frozen": [entry.year for entry in frozen if entry.year]})


def _loses_rows(change: Change, stream: str) -> bool:
    account = change.by_stream.get(stream, Account())
    then, now = change.keys.get(stream, (0, 0))
    return account.growth < account.inserted or now < then


def _changed_year(entry: Year, change: Change, stream: str) -> Problem:
    account = change.by_stream.get(stream, Account())
    moved_out = account.inserted - account.deleted - account.growth
    counts = {"inserted": account.inserted, "updated": account.updated, "deleted": account.deleted}
    counts["moved to another year"] = moved_out
    what = [f"{count:,} {word}" for word, count in counts.items() if count > 0]
    if stream in change.keys:
        then, now = change.keys[stream]
        what.append(f"the source gave {now:,} keys, not the same {then:,} as before")
    message = f"{_year_name(entry)} was frozen, and changed in {change.run_id}: {', '.join(what)}"
    count = sum(count for count in counts.values() if count > 0) or 1
    return Problem("changed", message, count, by_year={entry.year: count}, id=str(entry.year))


def _year_name(entry: Year) -> str:
    return "the time before the first record" if entry.until_year else str(entry.year)


def coverage_declared(stream: StoredStream) -> Outcome:
    statement, text = stream.declared.coverage_statement, coverage_text(stream.declared)
    details = {"coverage_statement": msgspec.to_builtins(statement)}
    problem = None
    if statement is None:
        problem = "the manifest has no coverage_statement, so what is left out is unknown"
    elif statement.kind not in ("full", "curated_subset"):
        problem = "the coverage_statement's kind is neither full nor curated_subset"
    elif statement.kind == "curated_subset" and not statement.omitted:
        problem = "the coverage_statement says that it is a subset, but not what it omits"
    return Outcome([Problem("undeclared", problem, 1)] if problem else [], [text], details)


def coverage_text(stream: Stream) -> str:
    statement = stream.coverage_statement
    if statement is None:
        return "Coverage: not stated."
    parts = [f"Coverage: {statement.kind.replace('_', ' ') or 'not stated'}."]
    for label, said in (
        ("Holds", statement.included),
        ("Omits", statement.omitted),
        ("Why", statement.rationale),
    ):
        text = "; ".join(map(str, said)) if isinstance(said, list) else str(said or "")
        parts += [f"{label}: {text.rstrip('.')}."] if text else []
    return " ".join(parts)


def stray_records(stored: StoredConnection) -> Outcome:
    """The rejected records of streams that the manifest does not declare."""
    return Outcome(
        [
            problem
            for name, facts in stored.facts.items()
            if name not in stored.streams
            for problem in rejections(facts, f"since the manifest does not declare {name}")
        ]
    )


def stray_totals(stored: StoredConnection) -> Outcome | None:
    names = sorted(stored.totals_revisions.keys() - stored.streams.keys())
    messages = [
        f"a total for {name} cannot be judged: the manifest lacks that stream" for name in names
    ]
    return Outcome([Problem("unknown", message, 1) for message in messages]) if names else None
