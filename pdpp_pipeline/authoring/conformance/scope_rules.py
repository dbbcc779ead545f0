"""Narrowed runs. The protocol core finds what is sent beyond a scope, and this what is lost."""

from collections.abc import Callable

from pdpp_pipeline.authoring.conformance.harness import Harness
from pdpp_pipeline.authoring.conformance.memory_lake import MemoryLake
from pdpp_pipeline.authoring.conformance.message_rules import OBEY_OR_REFUSE
from pdpp_pipeline.authoring.conformance.trial import SentRecord, Trial
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.protocol.messages import StreamScope, TimeRange
from pdpp_pipeline.protocol.times import format_instant, moment_of

# A scope that leaves something out, and the rows inside it. None if the rows allow no such scope.
Narrowing = tuple[StreamScope, list[SentRecord]] | None
_REFUSAL = "scope_not_supported"


def check_scopes(harness: Harness, full: MemoryLake) -> None:
    streams = harness.subject.manifest.streams
    narrowers: dict[str, Callable[[Stream, list[SentRecord]], Narrowing]] = {
        "time_range": _by_time,
        "resources": _by_key,
        "fields": _by_field,
    }
    for name, narrow in narrowers.items():
        narrowed = {s.name: n for s in streams.values() if (n := narrow(s, full.rows(s.name)))}
        if not narrowed:
            reason = f"The evidence has no stream that {name} could narrow."
            harness.findings.not_shown(f"{name}_obeyed", reason)
            continue
        scope = [narrowed[n][0] if n in narrowed else StreamScope(n) for n in streams]
        _try(harness, name, scope, [row for _, rows in narrowed.values() for row in rows])

    filled = [name for name in streams if full.rows(name)]
    if len(filled) < 2:
        harness.findings.not_shown("streams_obeyed", "The evidence fills fewer than two streams.")
    else:
        alone = next((name for name in filled if not streams[name].parents), filled[0])
        _try(harness, "streams", [StreamScope(alone)], full.rows(alone))


def _try(harness: Harness, name: str, scope: list[StreamScope], inside: list[SentRecord]) -> None:
    rule, findings = f"{name}_obeyed", harness.findings
    trial = harness.session(harness.subject.main_case).run(f"narrowed by {name}", scope=scope)
    if not trial.succeeded and not _refused(trial, None):
        findings.not_shown(rule, f"The narrowed run failed. {trial.why_it_failed}")
        return
    arrived = MemoryLake(harness.subject.manifest, trial.records).live
    for row in inside:
        if (row.stream, row.key) not in arrived and not _refused(trial, row.stream):
            message = f"A record inside the scope is lost when {name} is narrowed. {OBEY_OR_REFUSE}"
            findings.fail(rule, message, row.place, row.stream)
    findings.shown(rule)


def _refused(trial: Trial, stream: str | None) -> bool:
    fault = trial.verdict.fault
    return (fault is not None and fault.code == _REFUSAL) or any(
        skip.reason == _REFUSAL and (stream is None or skip.stream in (None, stream))
        for _, skip in trial.verdict.report.skips
    )


def _by_time(stream: Stream, rows: list[SentRecord]) -> Narrowing:
    """The bounds are records' own times, to show that `since` is inclusive and `until` is not."""
    field = stream.consent_time_field or ""
    timed = [(moment, row) for row in rows if (moment := moment_of((row.data or {}).get(field)))]
    moments = sorted({moment for moment, _ in timed})
    if not moments:
        return None
    since = moments[max(len(moments) // 3, 1)] if len(moments) > 1 else None
    until = moments[-1] if len(moments) != 2 else None
    period = TimeRange(*(format_instant(bound) if bound else None for bound in (since, until)))
    inside = [row for moment, row in timed if period.holds(moment)]
    return StreamScope(stream.name, time_range=period), inside


def _by_key(stream: Stream, rows: list[SentRecord]) -> Narrowing:
    chosen = rows[1::2][:20]
    return (StreamScope(stream.name, [row.key for row in chosen]), chosen) if chosen else None


def _by_field(stream: Stream, rows: list[SentRecord]) -> Narrowing:
    kept = {*stream.primary_key, *stream.required, *filter(None, [stream.consent_time_field])}
    if all((row.data or {}).keys() <= kept for row in rows):
        return None
    return StreamScope(stream.name, fields=sorted(kept)), rows
