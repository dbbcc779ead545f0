"""The rules of `pdpp verify`, and what was found under each. No finding quotes a record."""

from typing import Literal, NamedTuple

import msgspec

from pdpp_pipeline.protocol.report import Position

Status = Literal["passed", "failed", "not_shown"]

# By category. Those marked True must have been shown before their category can pass.
RULES: dict[str, dict[str, bool]] = {
    "wire": {
        "manifest_valid": True,
        "bundle_described": False,
        "evidence_runs": True,
        "messages_valid": True,
        "records_match_schema": True,
        "no_undeclared_fields": True,
        "streams_obeyed": False,
        "time_range_obeyed": False,
        "resources_obeyed": False,
        "fields_obeyed": False,
        "keys_stable": True,
        "secrets_kept": True,
    },
    "incremental": {
        "resume_loses_nothing": True,
        "full_run_sends_all": False,
        "resume_saves_work": False,
        "appends_arrive": False,
        "updates_arrive": False,
        "deletes_arrive": False,
        "ties_arrive": False,
    },
    "verifier": {
        "has_verifier": False,
        "stops_without_credentials": False,
        "stops_when_refused": True,
        "gate_after_login": False,
        "gate_before_login": False,
    },
    "completeness": {
        "coverage_declared": True,
        "omissions_named": True,
        "totals_met": False,
        "details_accounted": False,
    },
}
CHANGE_RULES = ("appends_arrive", "updates_arrive", "deletes_arrive", "ties_arrive")


class Place(NamedTuple):
    trace: str
    at: Position


class Finding(msgspec.Struct):
    rule: str
    message: str
    stream: str | None = None
    trace: str | None = None
    line: int | None = None
    byte_offset: int | None = None
    count: int = 1  # Sightings. The position is that of the first.


class RuleResult(msgspec.Struct):
    rule: str
    status: Status
    not_shown: list[str]


class Category(msgspec.Struct):
    status: Status
    findings: list[Finding]
    rules: list[RuleResult]


class Findings:
    """A rule passes only when something showed it, and nothing broke it."""

    def __init__(self) -> None:
        self._failures: dict[tuple[str, str | None, str], Finding] = {}
        self._shown: set[str] = set()
        self._unfinished: set[str] = set()
        self._fallbacks: dict[str, str] = {}
        self._reasons: dict[str, list[str]] = {r: [] for rules in RULES.values() for r in rules}

    def fail(
        self,
        rule: str,
        message: str,
        place: Place | None = None,
        stream: str | None = None,
        count: int = 1,
    ) -> None:
        assert rule in self._reasons, rule
        first = Finding(rule, message, stream, count=0)
        if place:
            first.trace, (first.line, first.byte_offset) = place
        self._failures.setdefault((rule, stream, message), first).count += count

    def shown(self, *rules: str) -> None:
        self._shown.update(rules)

    def not_shown(self, rule: str, reason: str, *, at_all: bool = False) -> None:
        """With `at_all`, what else was shown under the rule does not make up for it."""
        if reason not in self._reasons[rule]:
            self._reasons[rule].append(reason)
        if at_all:
            self._unfinished.add(rule)

    def not_shown_so_far(self, rule: str, reason: str) -> None:
        """The reason counts only if nothing shows the rule in the end."""
        self._fallbacks[rule] = reason

    def explain_the_rest(self, reason: str, *categories: str) -> None:
        for rule in (rule for category in categories for rule in RULES[category]):
            if self.status(rule) == "not_shown" and not self._reasons[rule]:
                self.not_shown(rule, self._fallbacks.get(rule, reason))

    def status(self, rule: str) -> Status:
        if any(failed == rule for failed, _, _ in self._failures):
            return "failed"
        return "passed" if rule in self._shown - self._unfinished else "not_shown"

    def category(self, name: str) -> Category:
        rules = RULES[name]
        findings = [finding for finding in self._failures.values() if finding.rule in rules]
        shown = all(self.status(rule) == "passed" for rule, needed in rules.items() if needed)
        return Category(
            "failed" if findings else "passed" if shown else "not_shown",
            findings,
            [RuleResult(rule, self.status(rule), self._reasons[rule]) for rule in rules],
        )
