"""`pdpp verify`: a connector as a black box, offline, on scratch connections."""

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import msgspec

from pdpp_pipeline.authoring.conformance.bundle import BundleError
from pdpp_pipeline.authoring.conformance.case_rules import check_case
from pdpp_pipeline.authoring.conformance.completeness_rules import check_coverage
from pdpp_pipeline.authoring.conformance.findings import CHANGE_RULES, RULES, Category, Findings
from pdpp_pipeline.authoring.conformance.harness import Harness
from pdpp_pipeline.authoring.conformance.login_rules import check_login
from pdpp_pipeline.authoring.conformance.manifest_rules import check_description, check_manifest
from pdpp_pipeline.authoring.conformance.memory_lake import MemoryLake, Volatile
from pdpp_pipeline.authoring.conformance.resume_rules import check_resumes, check_second_run
from pdpp_pipeline.authoring.conformance.scope_rules import check_scopes
from pdpp_pipeline.authoring.conformance.subject import Target, load_subject
from pdpp_pipeline.authoring.conformance.trial import RUN_SECONDS
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.protocol.manifest import parse_manifest
from pdpp_pipeline.store.trust import Outcome, Tier, Verification, store, trust_in

# So that a key made from the clock, to the second, cannot come out the same.
_SECONDS_BETWEEN_RUNS = 1.0


class Effort(msgspec.Struct, frozen=True):
    timeout: float = RUN_SECONDS
    resumes: int = 200


class Report(msgspec.Struct):
    tier: Tier
    private_schema: bool
    guarantees: dict[str, Outcome]
    summary: str
    categories: dict[str, Category]
    runs: int
    traces: str | None  # The folder, if it was kept.

    @property
    def failed(self) -> bool:
        return any(category.status == "failed" for category in self.categories.values())


def verify(
    home: Home,
    target: Target,
    effort: Effort | None = None,
    announce: Callable[[str], None] = lambda _: None,
    keep_traces: bool = False,
) -> Report:
    """The outcome is recorded in `home`, which the connector never sees."""
    try:
        content = target.manifest_path.read_bytes()
    except OSError as error:
        message = f"Cannot read the manifest {target.manifest_path}: {error.strerror}."
        raise UsageError(f"{message} Check the path.") from None
    findings, code = Findings(), target.code
    stamp, digest = code.stamp(), code.digest()
    traces = Path(tempfile.mkdtemp(prefix="pdpp-verify-traces-"))
    try:
        _check(findings, target, content, traces, effort or Effort(), announce)
    except BaseException:
        shutil.rmtree(traces)
        raise
    if code.stamp() != stamp and code.digest() != digest:
        message = (
            "Its files changed while it was verified, which voids this report. A connector must"
            " write to PDPP_WORK_DIR, not to its own folder."
        )
        findings.fail("bundle_described", message)
    categories = {name: findings.category(name) for name in RULES}
    runs = len(list(traces.glob("*.jsonl")))
    keep_traces |= any(f.trace for category in categories.values() for f in category.findings)
    if not keep_traces:
        shutil.rmtree(traces)

    incremental: Outcome = categories["incremental"].status
    if incremental == "passed" and "passed" not in map(findings.status, CHANGE_RULES):
        incremental = "not_shown"  # It resumes well, but was never seen to follow a change.
    record = Verification(
        digest=digest,
        stamp=stamp,
        at=system_clock(),
        protocol_conformant=categories["wire"].status,
        incrementally_correct=incremental,
        failed_categories=tuple(name for name, c in categories.items() if c.status == "failed"),
    )
    store(home, code, record)
    trust = trust_in(home, code)
    kept = str(traces) if keep_traces else None
    return Report(
        trust.tier, trust.private_schema, trust.guarantees, trust.summary, categories, runs, kept
    )


def _check(
    findings: Findings,
    target: Target,
    content: bytes,
    traces: Path,
    effort: Effort,
    announce: Callable[[str], None],
) -> None:
    try:
        manifest = parse_manifest(content, str(target.manifest_path))
    except UsageError as error:
        findings.fail("manifest_valid", str(error))
        findings.explain_the_rest("It cannot be run without a valid manifest.", *RULES)
        return
    check_manifest(findings, manifest)
    check_coverage(findings, manifest)
    try:
        subject = load_subject(target, manifest)
        check_description(findings, subject)
        with ExitStack() as resources:
            scratch = resources.enter_context(tempfile.TemporaryDirectory(prefix="pdpp-verify-"))
            folders = Path(scratch).resolve(), traces
            _run(Harness(subject, findings, resources, folders, effort.timeout, announce), effort)
    except BundleError as error:
        findings.fail("bundle_described", str(error))
        findings.explain_the_rest("The bundle cannot be run as it is described.", *RULES)


def _run(harness: Harness, effort: Effort) -> None:
    findings, subject = harness.findings, harness.subject
    session = harness.session(subject.main_case)
    first = session.run("step 1")
    ended = time.monotonic()
    full = MemoryLake(subject.manifest, first.records)
    volatile: Volatile = {}
    can_go_on = first.succeeded and bool(full.live)
    if first.verdict.fault is None or first.verdict.fault.code != "timeout":
        check_login(harness, session, first)
    if can_go_on:
        time.sleep(max(ended + _SECONDS_BETWEEN_RUNS - time.monotonic(), 0))
        volatile = check_second_run(harness, first)
        if findings.status("keys_stable") == "failed":
            findings.shown("evidence_runs")
            findings.explain_the_rest("Runs cannot be compared until its keys are stable.", *RULES)
            return
        check_scopes(harness, full)
        check_resumes(harness, session, first, volatile, effort.resumes)
        for name, stream in subject.manifest.for_options(session.options).streams.items():
            if not (full.rows(name) or stream.x_pdpp_unrecognised):
                reason = f"{session.case.name}, the main case, has no record of {name}."
                findings.not_shown("keys_stable", reason)
    check_case(harness, session, first, volatile)
    for case in subject.cases:
        if case is not subject.main_case:
            session = harness.session(case)
            check_case(harness, session, session.run("step 1"), volatile)

    if can_go_on:
        has_change = any(case.then for case in subject.cases)
        lack = "The evidence has no such change." if has_change else "It has no before and after."
        findings.explain_the_rest(lack, "incremental")
        findings.not_shown_so_far("totals_met", "It states no source_totals that it meets.")
        findings.explain_the_rest("It sends no DETAIL_COVERAGE.", "completeness")
    else:
        findings.not_shown("omissions_named", "No run gave a record.", at_all=True)
    findings.explain_the_rest("No run succeeded with a record.", *RULES)
