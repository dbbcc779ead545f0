"""`pdpp smoke`: run a bundle's cases, and compare what they send with its golden files."""

import difflib
import json
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from pdpp_pipeline.authoring.conformance.bundle import Bundle, Case, Json, Step, read_description
from pdpp_pipeline.authoring.conformance.findings import Findings
from pdpp_pipeline.authoring.conformance.harness import Harness
from pdpp_pipeline.authoring.conformance.staging import FixtureCopies
from pdpp_pipeline.authoring.conformance.stand_ins import cassette_server
from pdpp_pipeline.authoring.conformance.subject import Target, load_subject
from pdpp_pipeline.authoring.conformance.trial import (
    Trial,
    run_trial,
    scratch_connection,
    scratch_environment,
    start_message,
)
from pdpp_pipeline.runs.process.blob_endpoint import BlobEndpoint
from pdpp_pipeline.store.blobs import BlobStore

# The kit's cursors carry a random token.
_ALWAYS_VOLATILE = ("emitted_at", "index_token")


@dataclass(frozen=True)
class SmokeResult:
    golden: Path
    seconds: float
    faults: list[str]  # What no golden file can make right.
    diff: list[str]
    updated: bool

    @property
    def passed(self) -> bool:
        return not self.faults and (self.updated or not self.diff)


def smoke_case(bundle: Bundle, case: Case, *, update: bool = False) -> SmokeResult:
    began = time.monotonic()
    lines, faults = _transcript(bundle, case)
    seconds = time.monotonic() - began
    golden = bundle.folder / "golden" / f"{case.name}.jsonl"
    expected = golden.read_text("utf-8").splitlines() if golden.exists() else []
    diff = [] if lines == expected else _diff(expected, lines)
    updated = update and bool(diff) and not faults
    if updated:
        golden.parent.mkdir(exist_ok=True)
        golden.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")
    elif not golden.exists() and not faults:
        faults, diff = [f"{golden} does not exist. Write it with --update."], []
    return SmokeResult(golden, seconds, faults, diff, updated)


def _transcript(bundle: Bundle, case: Case) -> tuple[list[str], list[str]]:
    lines, faults = [], []
    volatile = {*_ALWAYS_VOLATILE, *case.volatile}
    with tempfile.TemporaryDirectory(prefix="pdpp-smoke-") as folder:
        scratch = Path(folder).resolve()
        places = {str(scratch): "{scratch}", str(bundle.folder): "{bundle}"}
        description = read_description(bundle.folder)
        has_stand_in = (description and description.stand_in) or bundle.parsed.is_live(case.options)
        run = _run_on_stand_in if has_stand_in else _run_offline
        for number, (step, trial) in enumerate(run(bundle, case, scratch), 1):
            lines.append(json.dumps({"step": number, "exit_code": trial.ending.exit_code}))
            lines += [json.dumps(_normalised(m, volatile, places)) for m in trial.messages]
            if fault := _fault_of(step, trial):
                stderr = trial.stderr[-2000:].decode(errors="replace")
                faults.append(f"step {number}: {fault}\n{stderr}".rstrip())
    return lines, faults


def _fault_of(step: Step, trial: Trial) -> str | None:
    if trial.faults:
        return f"line {trial.faults[0].line}: {trial.faults[0].message}"
    if step.fails:
        return "It succeeded, and the case says that it fails." if trial.succeeded else None
    return trial.why_it_failed


def _run_offline(bundle: Bundle, case: Case, scratch: Path) -> Iterator[tuple[Step, Trial]]:
    connection = scratch_connection(scratch, bundle.parsed, bundle.command, bundle.folder)
    options: Json = {}
    state: Json = {}
    fixtures = FixtureCopies(bundle, scratch / "input")
    with BlobEndpoint(BlobStore(connection.home, connection.name)) as blobs:
        env = scratch_environment(scratch) | blobs.env
        for number, step in enumerate([case, *case.then]):
            options |= fixtures.options_of(step, number)
            # A replay even with no cassette, so that no case can reach the live service.
            env |= fixtures.env_of(step) | {"PDPP_REPLAYING": "1"}
            start = start_message(bundle, options, None if step.full else state)
            if step.webhook_deliveries:
                start["webhook_deliveries"] = bundle.deliveries(step.webhook_deliveries)
            if step.cassette:
                with cassette_server(bundle.folder / step.cassette) as base_url:
                    start["connector_options"]["base_url"] = base_url
                    trial = run_trial(connection, start, env, blobs)
                # The port differs from run to run, and an error may name it.
                origin = "/".join(base_url.split("/")[:3]).encode()
                trial = replace(trial, output=trial.output.replace(origin, b"{replay}"))
            else:
                trial = run_trial(connection, start, env, blobs)
            state |= {} if step.webhook_deliveries else trial.cursors
            yield step, trial


def _run_on_stand_in(bundle: Bundle, case: Case, scratch: Path) -> Iterator[tuple[Step, Trial]]:
    """A stand-in needs made-up credentials and perhaps a browser, as in `pdpp verify`."""
    subject = load_subject(Target.of_bundle(bundle.folder), bundle.parsed)
    state: Json = {}
    with ExitStack() as resources:
        harness = Harness(subject, Findings(), resources, (scratch, scratch))
        session = harness.session(case, 0)
        for _ in range(1 + len(case.then)):
            step = session.advance()
            trial = session.run("smoke", None if step.full else state)
            state |= {} if step.webhook_deliveries else trial.cursors
            output = re.sub(
                rb"127\.0\.0\.1:\d+", b"{stand-in}", harness.planted.masked(trial.output)
            )
            yield step, replace(trial, output=output, stderr=harness.planted.masked(trial.stderr))


def _normalised(value: object, volatile: set[str], places: dict[str, str]) -> object:
    """`value` without what differs from one run or checkout to the next."""
    if isinstance(value, str):
        for path, placeholder in places.items():
            value = value.replace(path, placeholder)
    elif isinstance(value, list):
        return [_normalised(item, volatile, places) for item in value]
    elif isinstance(value, dict):
        return {
            _normalised(key, volatile, places): "*"
            if key in volatile
            else _normalised(item, volatile, places)
            for key, item in value.items()
        }
    return value


def _diff(expected: list[str], actual: list[str]) -> list[str]:
    """One field a line, each hunk headed by the message that it is in."""
    diff = []
    matcher = difflib.SequenceMatcher(None, expected, actual, autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old, new = expected[old_start:old_end], actual[new_start:new_end]
        if kind == "replace" and len(old) == len(new):
            for number, (before, after) in enumerate(zip(old, new, strict=True), old_start + 1):
                diff.append(f"@@ line {number}: {_title(before)}")
                changes = difflib.ndiff(list(_fields(before)), list(_fields(after)))
                changed = [line for line in changes if line[0] in "+-"]
                diff += changed or [f"- {before}", f"+ {after}"]
        elif kind != "equal":
            diff.append(f"@@ line {old_start + 1}: {len(old)} message(s) gone, {len(new)} new")
            diff += [f"- {line}" for line in old] + [f"+ {line}" for line in new]
    return diff


def _loaded(line: str) -> dict[str, object]:
    try:
        message = json.loads(line)
    except ValueError:
        message = None
    return message if isinstance(message, dict) else {"text": line}


def _title(line: str) -> str:
    message = _loaded(line)
    return " ".join(str(message[key]) for key in ("type", "stream", "key") if key in message)


def _fields(line: str) -> Iterator[str]:
    def flatten(path: str, value: object) -> Iterator[str]:
        if isinstance(value, dict | list) and value:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from flatten(f"{path}.{key}" if path else str(key), item)
        else:
            yield f"{path}: {json.dumps(value)}"

    return flatten("", _loaded(line))
