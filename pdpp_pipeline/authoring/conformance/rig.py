"""Scratch connections for a connector under test. Every run on them is held to the wire rules."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings import declared
from pdpp_pipeline.home.settings.options import checked_options
from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.runs.cassettes import replay_server

from .blob_server import BlobServer
from .bundle import BundleError, Case, Step
from .chromium import offline_chromium
from .findings import Findings
from .leaks import Planted
from .message_rules import judge_messages
from .offline import DeadEnd, require_loopback
from .process import scratch_environment
from .staging import Stage
from .stand_ins import Mood, break_login, stand_in
from .subject import Subject, with_python
from .trial import Trial, run_trial

RUN_SECONDS = 120
USER_NAME = "pdpp-verify"
ONE_TIME_CODE = "246810"
_PLAIN_BINDINGS = {"filesystem", "network", "interactive", "loopback_listen", "browser"}
_MEMORY = ("work", "home")  # What a connector may keep from one run to the next.


@dataclass(frozen=True)
class Login:
    source: Mood = "accepts"
    credentials: Literal["right", "wrong", "none"] = "right"


class Rig:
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
        self.dead_end = resources.enter_context(closing(DeadEnd()))
        self.blobs = resources.enter_context(closing(BlobServer()))
        self.planted = Planted()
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
    def __init__(self, rig: Rig, case: Case, folder: Path) -> None:
        self._rig, self._subject, self._folder = rig, rig.subject, folder
        self._environment = scratch_environment(folder)
        self.case, self.number = case, 0
        self.step: Step = case
        self.options: Json = {}
        self.env: dict[str, str] = {}
        description = rig.subject.description
        self.stand_in = description.stand_in if description else None

    def advance(self) -> Step:
        """Change the source as the next step says."""
        self.step = step = [self.case, *self.case.then][self.number]
        bundle = self._subject.evidence
        stage = Stage(bundle, self._folder / "input") if bundle else None
        self.options |= stage.options_of(step, self.number) if stage else step.options
        self.env |= stage.env_of(step) if stage else step.env
        self.number += 1
        return step

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Afterwards the connector remembers nothing of the runs inside."""
        saved = self._folder / "saved"
        for name in _MEMORY:
            shutil.copytree(self._folder / name, saved / name, symlinks=True)
        try:
            yield
        finally:
            for name in _MEMORY:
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
        rig, manifest = self._rig, self._subject.manifest
        rig.runs += 1
        rig.announce(f"{self.case.name}: {purpose}")
        name = re.sub(r"\W+", "-", f"{rig.runs:03} {self.case.name} {purpose}")[:100]
        options, env = self._settings()
        with ExitStack() as resources:
            options |= self._open_source(resources, env | self._credentials(options), login)
            if self.step.cassette and login is None:
                env["PDPP_REPLAYING"] = "1"
            credentials = self._hand_over(options, env, login or Login())
            start = wire.Start(
                f"verify-{rig.runs}",
                wire.Scope(scope or [wire.StreamScope(name) for name in manifest.streams]),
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

            trace = rig.traces / f"{name}.jsonl"
            trial = run_trial(self._subject, start, env, trace, answer, rig.timeout)
        judge_messages(rig.findings, manifest, trial)
        rig.planted.search(rig.findings, trial, self._folder, list(rig.blobs.blobs.values()))
        for path in (trace, trace.with_suffix(".stderr")):
            path.write_bytes(rig.planted.masked(path.read_bytes()))
        return trial

    def _settings(self) -> tuple[Json, dict[str, str]]:
        rig = self._rig
        options, variables = rig.dead_end.addresses(self._subject.manifest)
        require_loopback(self.options, options)
        require_loopback(self.env, variables)
        env = self._environment | variables | self.env
        return options | self.options, env | rig.dead_end.proxy_variables | rig.blobs.environment

    def _credentials(self, options: Json) -> dict[str, str]:
        """Those that the source takes: made up, unless the case gives them."""
        planted, given = self._rig.planted, self.env | options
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
        return self._rig.dead_end.addresses(self._subject.manifest)[1]

    def _hand_over(self, options: Json, env: dict[str, str], login: Login) -> dict[str, str] | None:
        credentials = self._credentials(options)
        if login.credentials == "wrong":
            secret_names = self._subject.secret_names
            credentials |= {name: self._rig.planted.value(f"wrong {name}") for name in secret_names}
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
            name: self._rig.planted.value(name)
            if declared.is_secret(schema) or re.search("pass|token|secret|key", name.lower())
            else USER_NAME
            for name, schema in fields.items()
        }
        return {name: credentials.get(name, made_up[name]) for name in fields} or credentials

    def _open_source(self, resources: ExitStack, env: dict[str, str], login: Login | None) -> Json:
        subject, mood = self._subject, login.source if login else "accepts"
        if self.step.cassette:
            cassette = subject.cwd / self.step.cassette
            verifier = subject.description.verifier if subject.description else None
            if mood != "accepts" and verifier and verifier.identity_path:
                break_login(cassette, verifier.identity_path, mood, self._folder / "cassette")
                cassette = self._folder / "cassette"
            try:
                return {"base_url": resources.enter_context(replay_server(cassette))}
            except UsageError as error:
                raise BundleError(str(error)) from None
        if not self.stand_in:
            return {}
        # What the stand-in writes is not the connector's doing.
        env = env | scratch_environment(self._folder / "stand-in")
        options = resources.enter_context(
            stand_in(with_python(self.stand_in), subject.cwd, env, mood)
        )
        require_loopback(options, self._rig.dead_end.addresses(subject.manifest)[0])
        return options

    def _bindings(self, resources: ExitStack) -> Json:
        asked = self._subject.manifest.requirements.bindings
        given: Json = {name: {} for name in ("interactive", *asked) if name in _PLAIN_BINDINGS}
        profile = self._folder / "work" / "browser"
        if self._subject.needs_binding("browser_profile"):
            given["browser_profile"] = {"profile_path": str(profile)}
        if self._subject.needs_binding("browser_automation"):
            env = self._environment | self._rig.dead_end.proxy_variables
            address = resources.enter_context(offline_chromium(profile, env))
            given["browser_automation"] = {
                "interface": "cdp",
                "ws_url": address,
                "headed_supported": False,
            }
        return given

    def _checked(self, options: Json) -> Json:
        manifest = self._subject.manifest
        try:
            return checked_options(manifest.key, manifest, options, self._subject.secret_names)
        except UsageError as error:
            if self._subject.evidence:
                raise BundleError(f"In the case {self.case.name} of cases.json: {error}") from None
            raise
