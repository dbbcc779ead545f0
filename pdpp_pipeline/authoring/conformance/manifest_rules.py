"""What can be judged without a run: the manifest to the letter, and the bundle's own account."""

import re
from collections.abc import Iterator

from pdpp_pipeline.authoring.conformance.findings import Findings
from pdpp_pipeline.authoring.conformance.subject import Subject
from pdpp_pipeline.protocol.manifest import Manifest, Stream
from pdpp_pipeline.protocol.schemas import Json, types_of

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S+")


def check_manifest(findings: Findings, manifest: Manifest) -> None:
    document = manifest.document
    for key in ("protocol_version", "connector_id", "version", "display_name"):
        if not document.get(key):
            findings.fail("manifest_valid", f"The manifest has no {key}. Add it.")
    if document.get("connector_id") and not _URI.fullmatch(document["connector_id"]):
        findings.fail("manifest_valid", "connector_id is no URI. Write it as urn:NAME or a URL.")
    for stream, written in zip(manifest.streams.values(), document["streams"], strict=True):
        for problem in _stream_problems(manifest, stream, written):
            findings.fail("manifest_valid", f"{problem}. Correct the manifest.", None, stream.name)
    findings.shown("manifest_valid")


def _stream_problems(manifest: Manifest, stream: Stream, written: Json) -> Iterator[str]:
    if written.get("semantics") not in ("append_only", "mutable_state"):
        yield "semantics must be written as append_only or mutable_state"
    properties = stream.schema.get("properties", {})
    if not properties:
        yield "The schema declares no properties"
        return
    search = stream.query.get("search")
    searched = search.get("lexical_fields") if isinstance(search, dict) else None
    named: dict[str, list[object]] = {
        "consent_time_field": [stream.consent_time_field],
        "cursor_field": [written.get("cursor_field")],
        "required": list(stream.required),
        "lexical_fields": searched if isinstance(searched, list) else [searched],
    }
    for key, fields in named.items():
        for field in fields:
            if field is not None and not (isinstance(field, str) and field in properties):
                yield f"{key} names {field!r}, which is not in the schema"
    time_field = stream.consent_time_field or ""
    if time_field in properties and "string" not in types_of(stream.fields[time_field]):
        yield "consent_time_field must name a date or a date-time, not a number"
    for relationship in stream.relationships:
        if relationship.stream not in manifest.streams:
            yield f"A relationship names the unknown stream {relationship.stream!r}"


def check_description(findings: Findings, subject: Subject) -> None:
    description, rule = subject.description, "bundle_described"
    if description is None:
        findings.not_shown(rule, "There is no bundle.json, with provenance and identity rules.")
        return
    streams = subject.manifest.streams.keys()
    for name in sorted(streams - description.streams.keys()):
        findings.fail(rule, "bundle.json does not say how it is keyed. Add it.", None, name)
    for name in sorted({*description.streams, *(c.stream for c in description.changes)} - streams):
        findings.fail(rule, "It is in bundle.json, and not in the manifest.", None, name)
    steps = {case.name: 1 + len(case.then) for case in subject.cases}
    named = [(c.case, c.step) for c in description.changes]
    for case, step in (*named, *((case, 1) for case in description.falls_short)):
        if step > steps.get(case, 0):
            findings.fail(rule, f"bundle.json names step {step} of {case}, which cases.json lacks.")
    findings.shown(rule)
