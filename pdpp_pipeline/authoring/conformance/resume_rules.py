"""An unchanged source, collected again: from nothing, and from each STATE."""

import json
from collections import defaultdict

from pdpp_pipeline.authoring.conformance.harness import Harness, Login, Session
from pdpp_pipeline.authoring.conformance.memory_lake import MemoryLake, Volatile, differences
from pdpp_pipeline.authoring.conformance.trial import Trial
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.report import Position
from pdpp_pipeline.protocol.schemas import Json

_LOSS = "Send STATE only after every record that its cursor covers."


def check_second_run(harness: Harness, first: Trial) -> Volatile:
    """On a new connection. Returns the fields that later comparisons must leave out."""
    findings, manifest, case = harness.findings, harness.subject.manifest, harness.subject.main_case
    volatile: dict[str, set[str]] = defaultdict(set)
    volatile |= {name: set(case.volatile) for name in manifest.streams}
    second = harness.session(case).run("second run", login=Login())
    if not second.succeeded:
        message = f"The same run failed when it was made again. {second.why_it_failed}"
        findings.fail("keys_stable", message, second.end)
        return volatile
    one, other = MemoryLake(manifest, first.records).live, MemoryLake(manifest, second.records).live
    for identity, record in (one | other).items():
        if identity in one and identity in other:
            volatile[record.stream] |= differences(one[identity], other[identity], {})
        else:
            message = (
                "A key is in only one of two runs over the same source, so each sync would add"
                " rows. Make keys from the source's content alone."
            )
            findings.fail("keys_stable", message, record.place, record.stream)
        findings.shown("keys_stable")
    for name, fields in volatile.items():
        if unannounced := sorted(fields - {*case.volatile}):
            reason = f"{', '.join(unannounced)} of {name} differs on each run, and is not compared."
            findings.not_shown("resume_loses_nothing", reason)
    return volatile


def check_resumes(
    harness: Harness, session: Session, first: Trial, volatile: Volatile, most_resumes: int
) -> None:
    findings, manifest, rule = harness.findings, harness.subject.manifest, "resume_loses_nothing"
    full, points = MemoryLake(manifest, first.records), _resume_points(first)
    if not points:
        findings.not_shown(rule, "It sends no STATE, so every sync collects everything.")
    if len(points) > most_resumes:
        reason = f"Only {most_resumes} of {len(points)} STATEs were tried. Raise --resumes."
        findings.not_shown(rule, reason, at_all=True)
        points = [points[-1 - n * len(points) // most_resumes] for n in range(most_resumes)][::-1]

    with session.rolled_back():
        again = session.run("full run on a used connection")
    _check_full_run(harness, session, again, full, volatile)
    last = again
    for said, state in points:
        with session.rolled_back():
            last = session.run(f"resume from line {said.line}", state)
        if not last.succeeded:
            _failed(harness, session, rule, last, "from one of its own cursors")
            continue
        before = (record for record in first.records if record.place.at < said)
        lake = MemoryLake(manifest, before, last.records)
        for record in lake.lacking(full, volatile):
            message = f"Resuming from this STATE loses or damages records of a full run. {_LOSS}"
            findings.fail(rule, message, first.place(said), record.stream)
        if full.live:
            findings.shown(rule)
    if last.succeeded:
        _check_savings(harness, full, last)


def _resume_points(trial: Trial) -> list[tuple[Position, Json]]:
    """Each different state, at the first line that staged it."""
    state: Json = {}
    points: dict[str, tuple[Position, Json]] = {}
    for at, message in trial.said(wire.State):
        state = {
            k: v for k, v in (state | {message.stream: message.cursor}).items() if v is not None
        }
        points.setdefault(json.dumps(state, sort_keys=True, default=str), (at, state))
    return list(points.values())


def _failed(harness: Harness, session: Session, rule: str, trial: Trial, how: str) -> None:
    if session.step.cassette:  # It may just lack the request.
        reason = f"A run {how} failed on the cassette. {trial.why_it_failed}"
        harness.findings.not_shown(rule, reason, at_all=True)
    else:
        harness.findings.fail(rule, f"A run {how} fails. {trial.why_it_failed}", trial.end)


def _check_full_run(
    harness: Harness, session: Session, again: Trial, full: MemoryLake, volatile: Volatile
) -> None:
    rule = "full_run_sends_all"
    if not again.succeeded:
        _failed(harness, session, rule, again, "with no cursor")
        return
    for record in MemoryLake(harness.subject.manifest, again.records).lacking(full, volatile):
        message = (
            "With no cursor it does not send again what it sent before, so a run that fails loses"
            " records for good. Only START's state may say what has landed."
        )
        harness.findings.fail(rule, message, again.end, record.stream)
    if full.live:
        harness.findings.shown(rule)


def _check_savings(harness: Harness, full: MemoryLake, resumed: Trial) -> None:
    findings, manifest, rule = harness.findings, harness.subject.manifest, "resume_saves_work"
    streams = manifest.for_options(harness.subject.main_case.options).streams
    claiming = [name for name, stream in streams.items() if stream.incremental]
    if not claiming:
        findings.not_shown(rule, "No stream claims to be incremental.")
    resent = MemoryLake(manifest, resumed.records).live
    for name in claiming:
        rows, field = full.rows(name), harness.subject.cursor_field(name)
        # Records on the cursor's own value are rightly sent again.
        values = {str((row.data or {}).get(field)) if field else row.key for row in rows}
        if any((name, row.key) not in resent for row in rows):
            findings.shown(rule)
        elif len(values) > 1:
            message = (
                "It claims to be incremental, and sends everything again over an unchanged source."
                " Resume from the cursor, or set incremental to false."
            )
            findings.fail(rule, message, resent[name, rows[0].key].place, name)
        elif not manifest.streams[name].x_pdpp_unrecognised:
            findings.not_shown(rule, f"The evidence has too few records of {name}.")
