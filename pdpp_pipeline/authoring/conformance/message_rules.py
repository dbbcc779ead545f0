"""Each run's messages, to the letter of the specification: a sync's tolerance ends here."""

import json
from collections.abc import Iterator

from pdpp_pipeline.authoring.conformance.findings import Findings
from pdpp_pipeline.authoring.conformance.trial import Trial
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.report import Position
from pdpp_pipeline.protocol.schemas import Json, validator
from pdpp_pipeline.protocol.times import parse_instant

_IN_THE_SPECIFICATION = {
    *("RECORD", "STATE", "PROGRESS", "INTERACTION", "SKIP_RESULT"),
    *("DETAIL_GAP", "DETAIL_COVERAGE", "DONE"),
}
_PROMPT_KINDS = ("credentials", "otp", "manual_action")
_SCOPE_RULES = {
    f"{name} was ignored": f"{name}_obeyed" for name in ("time_range", "resources", "fields")
}
OBEY_OR_REFUSE = "Obey it, or send no record and a SKIP_RESULT with reason scope_not_supported."


def check_messages(findings: Findings, manifest: Manifest, trial: Trial) -> None:
    _check_verdict(findings, trial)
    for at, line in trial.lines:
        for problem in _line_problems(manifest, line):
            findings.fail("messages_valid", problem, trial.place(at))
    if trial.output and not trial.output.endswith(b"\n"):
        findings.fail("messages_valid", "The last line has no newline.", trial.end)
    findings.shown("messages_valid")
    _check_records(findings, manifest, trial)


def _check_verdict(findings: Findings, trial: Trial) -> None:
    report = trial.verdict.report
    for fault in trial.faults:
        at = Position(fault.line or 1, fault.byte_offset or 0)
        findings.fail("messages_valid", fault.message, trial.place(at))
    for what, departure in report.departures.items():
        stream, _, problem = what.rpartition(": ")
        rule, message = "messages_valid", f"The specification does not allow this: {problem}."
        if problem in _SCOPE_RULES:
            rule, message = _SCOPE_RULES[problem], f"{problem}. {OBEY_OR_REFUSE}"
        findings.fail(rule, message, trial.place(departure.first), stream, departure.count)
    for rejection in trial.rejections:
        rule = "streams_obeyed" if rejection.reason == "not_requested" else "messages_valid"
        message = f"A record was rejected: {rejection.message}."
        findings.fail(rule, message, trial.place(rejection.at), rejection.stream)


def _line_problems(manifest: Manifest, line: bytes) -> Iterator[str]:
    if not line.strip():
        yield "A line is blank."
    if line.endswith(b"\r"):
        yield "A line ends with CRLF, not with a newline alone."
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return  # The protocol core has said so.
    if isinstance(message, dict) and isinstance(message.get("type"), str):
        yield from _message_problems(manifest, message)


def _message_problems(manifest: Manifest, message: Json) -> Iterator[str]:
    kind = message["type"]
    if kind == "RECORD":
        key, stamp = message.get("key"), message.get("emitted_at")
        parts = key if isinstance(key, list) else [key]
        stream = manifest.streams.get(str(message.get("stream")))
        if not all(isinstance(part, str) for part in parts):
            yield "A RECORD's key must be a string, or a list of strings."
        if stream and isinstance(key, list) and len(key) != len(stream.primary_key):
            yield "A RECORD's key must have every part of primary_key."
        if not isinstance(stamp, str) or parse_instant(stamp) is None:
            yield "A RECORD needs emitted_at, a date-time with a zone."
        if stream and stream.append_only and message.get("op") == "delete":
            yield "An append_only stream sent a delete. Declare it mutable_state."
    elif kind in ("PROGRESS", "INTERACTION") and not isinstance(message.get("message"), str):
        yield f"{kind} needs a message."
    elif kind == "INTERACTION":
        if message.get("kind") not in _PROMPT_KINDS:
            yield f"An INTERACTION's kind must be one of {', '.join(_PROMPT_KINDS)}."
        elif not (
            "interactive" in manifest.requirements.bindings
            or message["kind"] in prompts_declared(manifest)
        ):
            yield "It prompts, and its manifest does not say so in capabilities.human_interaction."
    elif kind == "DETAIL_COVERAGE":
        if message.get("reference_only") is not True:
            yield "DETAIL_COVERAGE needs reference_only: true."
        if not {"required_keys", "hydrated_keys"} <= message.keys():
            yield "DETAIL_COVERAGE needs required_keys and hydrated_keys."
    elif kind == "DONE" and isinstance(error := message.get("error"), dict):
        if not {"message", "retryable"} <= error.keys():
            yield "DONE's error needs message and retryable."
    elif kind not in _IN_THE_SPECIFICATION and kind.isidentifier() and len(kind) < 40:
        yield f"{kind} is not a message of the specification."


def prompts_declared(manifest: Manifest) -> list[object]:
    kinds = manifest.capabilities.get("human_interaction")
    return kinds if isinstance(kinds, list) else []


def _check_records(findings: Findings, manifest: Manifest, trial: Trial) -> None:
    names = {record.stream for record in trial.records}
    checks = {name: validator(manifest.streams[name].schema, mask="the value") for name in names}
    first: dict[tuple[str, str], Json] = {}
    for name, key, data, place in trial.records:
        if data is None:
            continue
        stream = manifest.streams[name]
        for field in sorted(data.keys() - stream.fields.keys()):
            message = f"The field {field!r} is not in the schema. Declare it, or leave it out."
            findings.fail("no_undeclared_fields", message, place, name)
        for error in checks[name].iter_errors(data):
            field = str(error.instance_path[0]) if error.instance_path else "The record"
            findings.fail("records_match_schema", f"{field}: {error.message}.", place, name)
        if stream.append_only and first.setdefault((name, key), data) != data:
            message = "Two different records have one key, so the later is lost. Widen the key."
            findings.fail("keys_stable", message, place, name)
        findings.shown("records_match_schema", "no_undeclared_fields")
