"""One case of the evidence, step by step, as a series of syncs on one connection."""

from pdpp_pipeline.authoring.conformance.bundle import Change
from pdpp_pipeline.authoring.conformance.completeness_rules import Totals, check_accounts
from pdpp_pipeline.authoring.conformance.findings import CHANGE_RULES
from pdpp_pipeline.authoring.conformance.harness import Harness, Session
from pdpp_pipeline.authoring.conformance.memory_lake import MemoryLake, Volatile, differences
from pdpp_pipeline.authoring.conformance.trial import SentRecord, Trial
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.protocol.times import moment_of

_LOST = {
    "appends_arrive": "A record that is new at the source never arrives.",
    "updates_arrive": "A record that changed at the source keeps its old values.",
    "ties_arrive": "A record with the cursor's own value never arrives. Resume with >=, not >.",
    "deletes_arrive": (
        "A record that is gone from the source stays. Send a delete, or say in bundle.json that"
        " deletes are not_sent."
    ),
}


def check_case(harness: Harness, session: Session, first: Trial, volatile: Volatile) -> None:
    manifest, case = harness.subject.manifest, session.case
    volatile = {name: {*volatile.get(name, ()), *case.volatile} for name in manifest.streams}
    lake, totals, trial = MemoryLake(manifest), Totals(manifest), first
    state: Json = {}
    fell_short = False
    while _went_as_expected(harness, session, trial):
        step, before = session.step, MemoryLake(manifest, lake.live.values())
        lake.land(trial.records)
        if trial.succeeded:
            check_accounts(harness.findings, manifest, trial)
            totals.update(trial)
            fell_short |= _check_totals(harness, session, totals, lake, trial)
        if not step.webhook_deliveries:
            if session.number > 1 and trial.succeeded and not step.full:
                _check_change(harness, session, before, lake, trial, volatile)
            state |= trial.cursors
        if session.number > len(case.then):
            if _meant_to_fall_short(harness, session) and not fell_short:
                message = f"{case.name} is said to fall short, and no total of its shows that."
                harness.findings.fail("totals_met", message, trial.end)
            return
        step = session.advance()
        trial = session.run(f"step {session.number}", None if step.full else state)


def _went_as_expected(harness: Harness, session: Session, trial: Trial) -> bool:
    findings, where = harness.findings, f"Step {session.number} of {session.case.name}"
    if trial.succeeded != session.step.fails:
        findings.shown("evidence_runs")
        return True
    if trial.succeeded:
        findings.fail("evidence_runs", f"{where} succeeds, and should fail.", trial.end)
    elif harness.subject.evidence:
        findings.fail("evidence_runs", f"{where} fails. {trial.why_it_failed}", trial.end)
    else:
        findings.not_shown("evidence_runs", f"It fails offline. {trial.why_it_failed}")
    return False


def _meant_to_fall_short(harness: Harness, session: Session) -> bool:
    description = harness.subject.description
    return description is not None and session.case.name in description.falls_short


def _check_totals(
    harness: Harness, session: Session, totals: Totals, lake: MemoryLake, trial: Trial
) -> bool:
    """Whether a total is unmet."""
    unmet = totals.unmet(lake)
    if _meant_to_fall_short(harness, session):
        return bool(unmet)
    # A gap says openly that something is missing, and why.
    excused = {gap.stream for gap in trial.verdict.gaps}
    for total, place in unmet:
        if {None, total.stream} & excused:
            reason = f"In {session.case.name}, {total.stream} has a gap and misses a total."
            harness.findings.not_shown("totals_met", reason)
        else:
            message = f"Its records do not meet a {total.measure} that it states, with no gap open."
            harness.findings.fail("totals_met", message, place, total.stream)
    if totals and not unmet:
        harness.findings.shown("totals_met")
    return bool(unmet)


def _check_change(
    harness: Harness,
    session: Session,
    before: MemoryLake,
    after: MemoryLake,
    trial: Trial,
    volatile: Volatile,
) -> None:
    """`before` and `after` are the lake around `trial`, which went on from the stored cursors."""
    _check_stated_changes(harness, session, before, after, trial)
    findings, description = harness.findings, harness.subject.description
    shown: set[str] = set()
    accumulates = description is not None and description.accumulates
    if accumulates:
        with session.rolled_back():
            full = session.run(f"full run at step {session.number}")
    else:
        fresh = harness.session(session.case, session.number)
        full = fresh.run(f"new connection at step {session.number}")
    if not full.succeeded:
        for rule in CHANGE_RULES:
            findings.not_shown(rule, f"There is no full run to compare with. {full.why_it_failed}")
        return
    truth = MemoryLake(harness.subject.manifest, full.records)
    lost = {(record.stream, record.key) for record in after.lacking(truth, volatile)}
    for record in truth.live.values():
        identity = record.stream, record.key
        old = before.live.get(identity)
        if old and not differences(old, record, volatile):
            if identity in lost:
                message = "A record that did not change is damaged or deleted by the next sync."
                findings.fail("updates_arrive", message, record.place, record.stream)
            continue
        kind = "updates_arrive" if old else "appends_arrive"
        is_tie = _ties(harness, before, record)
        if identity in lost:
            rule = "ties_arrive" if is_tie else kind
            findings.fail(rule, _LOST[rule], record.place, record.stream)
        else:
            shown |= {kind, "ties_arrive"} if is_tie else {kind}
    for identity in sorted(before.live.keys() - truth.live.keys()):
        stream = identity[0]
        if identity not in after.live:
            shown.add("deletes_arrive")
        elif identity in truth.deleted or _owes_deletes(harness, session, stream):
            findings.fail("deletes_arrive", _LOST["deletes_arrive"], trial.end, stream)
        else:
            findings.not_shown(
                "deletes_arrive", f"It says that {stream} keeps what the source drops."
            )
    if not accumulates:
        findings.shown(*shown)
        return
    # Its full run draws on the same memory as its sync, so their agreement is no proof.
    for rule in shown:
        findings.not_shown_so_far(rule, "It accumulates, so state this change in bundle.json.")


def _owes_deletes(harness: Harness, session: Session, name: str) -> bool:
    stream, description = harness.subject.manifest.streams[name], harness.subject.description
    if description and (rules := description.streams.get(name)):
        option = rules.deletes_only_with
        return rules.deletes == "sent" and (option is None or bool(session.options.get(option)))
    return not (stream.append_only or stream.source_forgets)


def _ties(harness: Harness, before: MemoryLake, record: SentRecord) -> bool:
    """Whether its `cursor_field` equals the highest that had been seen."""
    field = harness.subject.cursor_field(record.stream)
    if not field:
        return False

    def order(row: SentRecord) -> tuple[float, str]:
        value = (row.data or {}).get(field)
        if isinstance(value, int | float):
            return value, ""
        moment = moment_of(value)
        return (moment.timestamp(), "") if moment else (float("-inf"), str(value or ""))

    return order(record) == max(map(order, before.rows(record.stream)), default=None)


def _check_stated_changes(
    harness: Harness, session: Session, before: MemoryLake, after: MemoryLake, trial: Trial
) -> None:
    """These do not rest on the connector's own full run, which could be wrong in the same way."""
    description = harness.subject.description
    for number, change in enumerate(description.changes if description else (), 1):
        if (change.case, change.step) != (session.case.name, session.number):
            continue
        identity = change.stream, change.key
        rule = "updates_arrive" if identity in before.live else "appends_arrive"
        rule = "deletes_arrive" if change.deleted else rule
        if _holds(before, change):
            message = f"Change {number} in bundle.json is no change: it held before the step."
            harness.findings.fail("bundle_described", message, None, change.stream)
        elif _holds(after, change):
            harness.findings.shown(rule)
        else:
            message = f"Change {number} in bundle.json did not arrive."
            harness.findings.fail(rule, message, trial.end, change.stream)


def _holds(lake: MemoryLake, change: Change) -> bool:
    row = lake.live.get((change.stream, change.key))
    if change.deleted or row is None:
        return change.deleted and row is None
    return all((row.data or {}).get(name) == value for name, value in change.values.items())
