"""One case of the evidence, step by step, as a series of syncs on one connection."""

from pdpp_pipeline.protocol.schemas import Json

from .change_rules import judge_change
from .completeness_rules import Totals, judge_accounts
from .holdings import Holdings, Volatile
from .rig import Rig, Session
from .trial import Trial


def judge_case(rig: Rig, session: Session, first: Trial, volatile: Volatile) -> None:
    manifest, case = rig.subject.manifest, session.case
    volatile = {name: {*volatile.get(name, ()), *case.volatile} for name in manifest.streams}
    lake, totals, trial = Holdings(manifest), Totals(manifest), first
    state: Json = {}
    fell_short = False
    while _went_as_expected(rig, session, trial):
        step, before = session.step, Holdings(manifest, lake.live.values())
        lake.land(trial.records)
        if trial.succeeded:
            judge_accounts(rig.findings, manifest, trial)
            totals.update(trial)
            fell_short |= _judge_totals(rig, session, totals, lake, trial)
        if not step.webhook_deliveries:
            if session.number > 1 and trial.succeeded and not step.full:
                judge_change(rig, session, before, lake, trial, volatile)
            state |= trial.cursors
        if session.number > len(case.then):
            if _meant_to_fall_short(rig, session) and not fell_short:
                message = f"{case.name} is said to fall short, and no total of its shows that."
                rig.findings.fail("totals_met", message, trial.end)
            return
        step = session.advance()
        trial = session.run(f"step {session.number}", None if step.full else state)


def _went_as_expected(rig: Rig, session: Session, trial: Trial) -> bool:
    findings, where = rig.findings, f"Step {session.number} of {session.case.name}"
    if trial.succeeded != session.step.fails:
        findings.shown("evidence_runs")
        return True
    if trial.succeeded:
        findings.fail("evidence_runs", f"{where} succeeds, and should fail.", trial.end)
    elif rig.subject.evidence:
        findings.fail("evidence_runs", f"{where} fails. {trial.why_it_failed}", trial.end)
    else:
        findings.not_shown("evidence_runs", f"It fails offline. {trial.why_it_failed}")
    return False


def _meant_to_fall_short(rig: Rig, session: Session) -> bool:
    description = rig.subject.description
    return description is not None and session.case.name in description.falls_short


def _judge_totals(rig: Rig, session: Session, totals: Totals, lake: Holdings, trial: Trial) -> bool:
    """Whether a total is unmet."""
    unmet = totals.unmet(lake)
    if _meant_to_fall_short(rig, session):
        return bool(unmet)
    # A gap says openly that something is missing, and why.
    excused = {gap.stream for gap in trial.verdict.gaps}
    for total, place in unmet:
        if {None, total.stream} & excused:
            reason = f"In {session.case.name}, {total.stream} has a gap and misses a total."
            rig.findings.not_shown("totals_met", reason)
        else:
            message = f"Its records do not meet a {total.measure} that it states, with no gap open."
            rig.findings.fail("totals_met", message, place, total.stream)
    if totals and not unmet:
        rig.findings.shown("totals_met")
    return bool(unmet)
