"""A source that changed between two steps: the sync must end where a full run would."""

from pdpp_pipeline.protocol.times import moment_of

from .description import Change
from .findings import CHANGE_RULES
from .holdings import Holdings, Volatile, differences
from .rig import Rig, Session
from .trial import Sent, Trial

_LOST = {
    "appends_arrive": "A record that is new at the source never arrives.",
    "updates_arrive": "A record that changed at the source keeps its old values.",
    "ties_arrive": "A record with the cursor's own value never arrives. Resume with >=, not >.",
    "deletes_arrive": (
        "A record that is gone from the source stays. Send a delete, or say in bundle.json that"
        " deletes are not_sent."
    ),
}


def judge_change(
    rig: Rig, session: Session, before: Holdings, after: Holdings, trial: Trial, volatile: Volatile
) -> None:
    """`before` and `after` are the lake around `trial`, which went on from the stored cursors."""
    _judge_stated_changes(rig, session, before, after, trial)
    findings, description = rig.findings, rig.subject.description
    shown: set[str] = set()
    accumulates = description is not None and description.accumulates
    if accumulates:
        with session.aside():
            full = session.run(f"full run at step {session.number}")
    else:
        fresh = rig.session(session.case, session.number)
        full = fresh.run(f"new connection at step {session.number}")
    if not full.succeeded:
        for rule in CHANGE_RULES:
            findings.not_shown(rule, f"There is no full run to compare with. {full.why_it_failed}")
        return
    truth = Holdings(rig.subject.manifest, full.records)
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
        is_tie = _ties(rig, before, record)
        if identity in lost:
            rule = "ties_arrive" if is_tie else kind
            findings.fail(rule, _LOST[rule], record.place, record.stream)
        else:
            shown |= {kind, "ties_arrive"} if is_tie else {kind}
    for identity in sorted(before.live.keys() - truth.live.keys()):
        stream = identity[0]
        if identity not in after.live:
            shown.add("deletes_arrive")
        elif identity in truth.deleted or _owes_deletes(rig, session, stream):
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


def _owes_deletes(rig: Rig, session: Session, name: str) -> bool:
    stream, description = rig.subject.manifest.streams[name], rig.subject.description
    if description and (rules := description.streams.get(name)):
        option = rules.deletes_only_with
        return rules.deletes == "sent" and (option is None or bool(session.options.get(option)))
    return not (stream.append_only or stream.source_forgets)


def _ties(rig: Rig, before: Holdings, record: Sent) -> bool:
    """Whether its `cursor_field` equals the highest that had been seen."""
    field = rig.subject.cursor_field(record.stream)
    if not field:
        return False

    def order(row: Sent) -> tuple[float, str]:
        value = (row.data or {}).get(field)
        if isinstance(value, int | float):
            return value, ""
        moment = moment_of(value)
        return (moment.timestamp(), "") if moment else (float("-inf"), str(value or ""))

    return order(record) == max(map(order, before.rows(record.stream)), default=None)


def _judge_stated_changes(
    rig: Rig, session: Session, before: Holdings, after: Holdings, trial: Trial
) -> None:
    """These do not rest on the connector's own full run, which could be wrong in the same way."""
    description = rig.subject.description
    for number, change in enumerate(description.changes if description else (), 1):
        if (change.case, change.step) != (session.case.name, session.number):
            continue
        identity = change.stream, change.key
        rule = "updates_arrive" if identity in before.live else "appends_arrive"
        rule = "deletes_arrive" if change.deleted else rule
        if _holds(before, change):
            message = f"Change {number} in bundle.json is no change: it held before the step."
            rig.findings.fail("bundle_described", message, None, change.stream)
        elif _holds(after, change):
            rig.findings.shown(rule)
        else:
            message = f"Change {number} in bundle.json did not arrive."
            rig.findings.fail(rule, message, trial.end, change.stream)


def _holds(lake: Holdings, change: Change) -> bool:
    row = lake.live.get((change.stream, change.key))
    if change.deleted or row is None:
        return change.deleted and row is None
    return all((row.data or {}).get(name) == value for name, value in change.values.items())
