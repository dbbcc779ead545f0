"""The verifier: whichever way a login goes wrong, nothing is extracted."""

import re

from pdpp_pipeline.authoring.conformance.bundle import Case
from pdpp_pipeline.authoring.conformance.case_rules import check_case
from pdpp_pipeline.authoring.conformance.harness import Harness, Login, Session
from pdpp_pipeline.authoring.conformance.message_rules import prompts_declared
from pdpp_pipeline.authoring.conformance.trial import Trial
from pdpp_pipeline.home.settings.access import BrowserLogin, login_of
from pdpp_pipeline.protocol import messages as wire

_LOGIN_CODE = re.compile(r"auth(?!or_|ors)|login|sign_?in|credential|session_expired")


def check_login(harness: Harness, used: Session, first: Trial) -> None:
    """`used` is the connection that made the first run, and has whatever session that left."""
    findings, subject = harness.findings, harness.subject
    description = subject.description
    verifier = description.verifier if description else None
    prompts = {*map(str, prompts_declared(subject.manifest))}
    prompts |= {said.message.kind for said in first.said(wire.Interaction)}
    needs_login = bool(subject.secret_names or prompts & {"credentials", "otp"})
    needs_login |= "manual_action" in prompts and subject.needs_binding("browser_automation")
    if not verifier and (not needs_login or (description and description.no_login)):
        said = description.no_login if description else None
        findings.explain_the_rest(f"It needs no login. {said or ''}".strip(), "verifier")
        return
    if description and not verifier:
        message = "It needs a login, and bundle.json has no verifier. Describe its two gates there."
        findings.fail("has_verifier", message)
    elif verifier:
        findings.shown("has_verifier")
    else:
        findings.not_shown("has_verifier", "There is no bundle.json to describe one.")

    is_optional = bool(verifier and verifier.options is not None)
    # A run that differs only in its login has succeeded, so a failure is the login's doing.
    has_control = first.succeeded and not is_optional

    def connection() -> Session:
        if not (verifier and is_optional):
            return harness.session(subject.main_case)
        session = harness.session(
            Case(name="login", options=verifier.options or {}, env=verifier.env)
        )
        session.stand_in = verifier.stand_in or session.stand_in
        return session

    owner_signs_in = isinstance(login_of(subject.manifest), BrowserLogin)
    if owner_signs_in and is_optional:  # No case has to read the site, so this run does.
        used = connection()
        first = used.run("signed in")
        check_case(harness, used, first, {})
        has_control = first.succeeded
    if owner_signs_in and not subject.secret_names:
        findings.not_shown("stops_without_credentials", "It takes none: the owner signs in.")
    else:
        trial = connection().run("no credentials", login=Login(credentials="none"))
        required = (subject.manifest.credentials_schema or {}).get("required")
        if verifier or required or trial.said(wire.Interaction) or _blames_login(trial):
            shown = has_control or _blames_login(trial)
            _check(harness, "stops_without_credentials", trial, "with no credentials", shown)
        else:
            findings.not_shown("stops_without_credentials", "Its credentials are optional.")

    session = connection()
    can_play = bool(
        verifier and verifier.identity_path if session.step.cassette else session.stand_in
    )
    refusals = harness.refusing_server.logins_refused
    trial = session.run("login refused", login=Login("refuses", "wrong"))
    was_refused = can_play or is_optional or harness.refusing_server.logins_refused > refusals
    if not (was_refused or _blames_login(trial)):
        reason = "Nothing here can refuse its login. Give the bundle a stand-in or a cassette."
        findings.explain_the_rest(reason, "verifier")
        return
    shown = has_control or _blames_login(trial) or harness.refusing_server.logins_refused > refusals
    _check(harness, "stops_when_refused", trial, "although the source refused the login", shown)

    if can_play:
        trial = connection().run("signed out after login", login=Login("signs_out"))
        _check(harness, "gate_after_login", trial, "although the login gave it no account", shown)
    if can_play and has_control:
        with used.rolled_back():
            trial = used.run("session expired", first.cursors, login=Login("refuses"))
        _check(harness, "gate_before_login", trial, "on a session that had expired", True)
    findings.explain_the_rest("The evidence has no source that can sign it in and out.", "verifier")


def _blames_login(trial: Trial) -> bool:
    """Whether the connector itself says that its login failed."""
    fault = trial.verdict.fault
    said = [(gap.reason, gap.recovery_hint) for gap in trial.verdict.gaps]
    if fault and fault.kind == "connector":
        said.append((fault.code or "", fault.recovery_hint))
    return any(hint == "refresh_credentials" or _LOGIN_CODE.search(code) for code, hint in said)


def _check(harness: Harness, rule: str, trial: Trial, when: str, is_about_login: bool) -> None:
    advice = "Check who is signed in before extracting, and fail the run if nobody is."
    if trial.records:
        first = trial.records[0]
        message = f"It sent records {when}. {advice}"
        harness.findings.fail(rule, message, first.place, first.stream, len(trial.records))
    elif trial.succeeded:
        harness.findings.fail(rule, f"It reported success {when}. {advice}", trial.end)
    elif is_about_login:
        harness.findings.shown(rule)
    else:
        harness.findings.not_shown(
            rule, f"The run failed for another reason. {trial.why_it_failed}"
        )
