"""Scratch connections for a connector under test. Every run on them is held to the wire rules."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec

from pdpp_pipeline.authoring.conformance.bundle import BundleError, Case, Step, with_python
from pdpp_pipeline.authoring.conformance.findings import Findings
from pdpp_pipeline.authoring.conformance.leaks import PlantedSecrets
from pdpp_pipeline.authoring.conformance.message_rules import check_messages
from pdpp_pipeline.authoring.conformance.offline import RefusingServer, require_loopback
from pdpp_pipeline.authoring.conformance.staging import FixtureCopies
from pdpp_pipeline.authoring.conformance.stand_ins import (
    LoginMode,
    break_login,
    cassette_server,
    stand_in,
)
from pdpp_pipeline.authoring.conformance.subject import Subject
from pdpp_pipeline.authoring.conformance.trial import (
    RUN_SECONDS,
    Trial,
    run_trial,
    scratch_connection,
    scratch_environment,
)
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings import declared
from pdpp_pipeline.home.settings.options import checked_options
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.process.blob_endpoint import BlobEndpoint
from pdpp_pipeline.runs.process.browser import browser_bindings
from pdpp_pipeline.runs.process.chromium import offline_flags
from pdpp_pipeline.runs.process.launch import Launch, bindings_of, browser_profile
from pdpp_pipeline.store.blobs import BlobStore

USER_NAME = "pdpp-verify"
ONE_TIME_CODE = "246810"
_KEPT_FOLDERS = ("work", "home")  # What a connector may keep from one run to the next.


@dataclass(frozen=True)
class Login:
    source: LoginMode = "accepts"
    credentials: Literal["right", "wrong", "none"] = "right"


class Harness:
    def __init__(
        self,
        subject: Subject,
        findings: Findings,
        resources: ExitStack,
        folders: tuple[Path, Path],
        timeout: float = RUN_SECONDS,
        announce: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.subject, self.findings = subject, findings
        self.scratch, self.traces = folders
        self.timeout, self.announce = timeout, announce
        self.refusing_server = resources.enter_context(closing(RefusingServer()))
        self.blob_store = BlobStore(Home(self.scratch, alone=True), "trial")
        self.blobs = resources.enter_context(BlobEndpoint(self.blob_store))
        self.planted = PlantedSecrets()
        self.planted.watch(self.blobs.token)
        self.runs = self.sessions = 0

    def session(self, case: Case, steps: int = 1) -> "Session":
        """A new connection, whose source is as the case has it at that step."""
        self.sessions += 1
        session = Session(self, case, self.scratch / str(self.sessions))
        for _ in range(steps):
            session.advance()
        return session


class Session:
    def __init__(self, harness: Harness, case: Case, folder: Path) -> None:
        self._harness, self._subject, self._folder = harness, harness.subject, folder
        subject = harness.subject
        self._connection = scratch_connection(
            folder, subject.manifest, subject.command, subject.cwd, harness.timeout
        )
        work = self._connection.home.work(self._connection.name)
        work.mkdir(parents=True)
        self._environment = scratch_environment(folder) | {"PDPP_WORK_DIR": str(work)}
        self.case, self.number = case, 0
        self.step: Step = case
        self.options: Json = {}
        self.env: dict[str, str] = {}
        description = subject.description
        self.stand_in = description.stand_in if description else None
        if description and description.verifier and subject.manifest.is_live(case.options):
            self.stand_in = None if "base_url" in case.options else description.verifier.stand_in

    def advance(self) -> Step:
        """Change the source as the next step says."""
        self.step = step = [self.case, *self.case.then][self.number]
        bundle = self._subject.evidence
        fixtures = FixtureCopies(bundle, self._folder / "input") if bundle else None
        self.options |= fixtures.options_of(step, self.number) if fixtures else step.options
        self.env |= fixtures.env_of(step) if fixtures else step.env
        self.number += 1
        return step

    @contextmanager
    def rolled_back(self) -> Iterator[None]:
        """Afterwards the connector remembers nothing of the runs inside."""
        saved = self._folder / "saved"
        for name in _KEPT_FOLDERS:
            shutil.copytree(self._folder / name, saved / name, symlinks=True)
        try:
            yield
        finally:
            for name in _KEPT_FOLDERS:
                shutil.rmtree(self._folder / name)
                (saved / name).rename(self._folder / name)

    def run(
        self,
        purpose: str,
        state: Json | None = None,
        scope: list[wire.StreamScope] | None = None,
        login: Login | None = None,
    ) -> Trial:
        """Given a `login`, a connector on a cassette is not told that this is a replay."""
        harness, manifest = self._harness, self._subject.manifest.for_options(self.options)
        self._connection = replace(self._connection, manifest=manifest)
        scope = [
            s
            for s in scope or map(wire.StreamScope, manifest.streams)
            if s.name in manifest.streams
        ]
        harness.runs += 1
        harness.announce(f"{self.case.name}: {purpose}")
        name = re.sub(r"\W+", "-", f"{harness.runs:03} {self.case.name} {purpose}")[:100]
        options, env = self._settings()
        with ExitStack() as resources:
            options |= self._open_source(resources, env | self._credentials(options), login)
            if self.step.cassette and login is None:
                env["PDPP_REPLAYING"] = "1"
            credentials = self._pass_credentials(options, env, login or Login())
            start = wire.Start(
                f"verify-{harness.runs}",
                wire.Scope(scope),
                "incremental" if state else "full_refresh",
                state or None,
                self._bindings(resources),
                self._checked(options),
            )
            if self.step.webhook_deliveries and (bundle := self._subject.evidence):
                deliveries = bundle.deliveries(self.step.webhook_deliveries)
                start = msgspec.structs.replace(start, webhook_deliveries=deliveries)

            def answer(prompt: wire.Interaction) -> Json | None:
                return None if credentials is None else self._answer(prompt, credentials)

            trace, message = harness.traces / f"{name}.jsonl", msgspec.to_builtins(start)
            trial = run_trial(self._connection, message, env, harness.blobs, answer, str(trace))
        trace.write_bytes(harness.planted.masked(trial.output))
        trace.with_suffix(".stderr").write_bytes(harness.planted.masked(trial.stderr))
        check_messages(harness.findings, manifest, trial)
        profile = browser_profile(self._connection)
        harness.planted.search(harness.findings, trial, self._folder, profile, harness.blob_store)
        return trial

    def _settings(self) -> tuple[Json, dict[str, str]]:
        harness = self._harness
        options, variables = harness.refusing_server.addresses(self._subject.manifest)
        require_loopback(self.options, options)
        require_loopback(self.env, variables)
        env = self._environment | variables | self.env
        return (
            options | self.options,
            env | harness.refusing_server.proxy_variables | harness.blobs.env,
        )

    def _credentials(self, options: Json) -> dict[str, str]:
        """Those that the source takes: made up, unless the case gives them."""
        planted, given = self._harness.planted, self.env | options
        values = {}
        for name in self._subject.credential_names:
            if name not in self._subject.secret_names:
                values[name] = str(given.get(name) or self._variables().get(name, USER_NAME))
            elif given.get(name):
                values[name] = planted.watch(str(given[name]))
            else:
                values[name] = planted.value(name)
        return values

    def _variables(self) -> dict[str, str]:
        return self._harness.refusing_server.addresses(self._subject.manifest)[1]

    def _pass_credentials(
        self, options: Json, env: dict[str, str], login: Login
    ) -> dict[str, str] | None:
        credentials = self._credentials(options)
        if login.credentials == "wrong":
            secret_names = self._subject.secret_names
            credentials |= {
                name: self._harness.planted.value(f"wrong {name}") for name in secret_names
            }
        option_names = declared.properties(self._subject.manifest.options_schema)
        for name, value in credentials.items():
            settings = options if name in option_names else env
            if login.credentials == "none" and name not in self._variables():
                settings.pop(name, None)
            else:
                settings[name] = value
        return None if login.credentials == "none" else credentials

    def _answer(self, prompt: wire.Interaction, credentials: dict[str, str]) -> Json | None:
        fields = declared.properties(prompt.schema)
        if prompt.kind == "otp":
            return dict.fromkeys(fields or ["code"], ONE_TIME_CODE)
        if prompt.kind != "credentials":
            return None  # Nobody is there to act.
        made_up = {
            name: self._harness.planted.value(name)
            if declared.is_secret(schema) or re.search("pass|token|secret|key", name.lower())
            else USER_NAME
            for name, schema in fields.items()
        }
        return {name: credentials.get(name, made_up[name]) for name in fields} or credentials

    def _open_source(self, resources: ExitStack, env: dict[str, str], login: Login | None) -> Json:
        subject, mode = self._subject, login.source if login else "accepts"
        if self.step.cassette:
            cassette = subject.cwd / self.step.cassette
            verifier = subject.description.verifier if subject.description else None
            if mode != "accepts" and verifier and verifier.identity_path:
                break_login(cassette, verifier.identity_path, mode, self._folder / "cassette")
                cassette = self._folder / "cassette"
            return {"base_url": resources.enter_context(cassette_server(cassette))}
        if not self.stand_in:
            return {}
        # What the stand-in writes is not the connector's doing.
        env = env | scratch_environment(self._folder / "stand-in")
        options = resources.enter_context(
            stand_in(with_python(self.stand_in), subject.cwd, env, mode)
        )
        require_loopback(options, self._harness.refusing_server.addresses(subject.manifest)[0])
        return options

    def _bindings(self, resources: ExitStack) -> Json:
        connection = self._connection
        # Chromium's socket lives in TMPDIR, and a deep folder makes that path too long.
        env = {name: value for name, value in self._environment.items() if name != "TMPDIR"}
        launch = Launch(connection.command, connection.cwd, env, {}, bindings_of(connection), [])
        return resources.enter_context(
            browser_bindings(connection, launch, offline_flags())
        ).bindings

    def _checked(self, options: Json) -> Json:
        manifest = self._subject.manifest
        try:
            return checked_options(manifest.key, manifest, options, self._subject.secret_names)
        except UsageError as error:
            if self._subject.evidence:
                raise BundleError(f"In the case {self.case.name} of cases.json: {error}") from None
            raise
