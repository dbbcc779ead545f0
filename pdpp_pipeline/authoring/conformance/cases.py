"""Run the steps of a case, on copies of its fixtures that are the same in every checkout."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.cassettes import replay_server

from .blob_server import BlobServer
from .bundle import Bundle, BundleError, Case, Json, Step
from .description import read_description
from .process import Outcome, parse_line, run_connector, scratch_environment, start_message
from .staging import Stage


def run_case(bundle: Bundle, case: Case, scratch: Path) -> Iterator[tuple[Step, Outcome]]:
    description = read_description(bundle.folder)
    if description and description.stand_in:
        yield from _run_on_stand_in(bundle, case, scratch)
        return
    options: Json = {}
    env: dict[str, str] = {}
    state: Json = {}
    stage = Stage(bundle, scratch / "input")
    with closing(BlobServer()) as blobs:
        for number, step in enumerate([case, *case.then]):
            options |= stage.options_of(step, number)
            env |= stage.env_of(step)
            start = start_message(bundle, options, None if step.full else state)
            environment = scratch_environment(scratch) | blobs.environment | env
            if step.webhook_deliveries:
                start["webhook_deliveries"] = bundle.deliveries(step.webhook_deliveries)
            outcome = _run_offline(bundle, step, start, environment)
            if not step.webhook_deliveries:
                state |= outcome.cursors
            yield step, outcome


def _run_offline(bundle: Bundle, step: Step, start: Json, environment: dict[str, str]) -> Outcome:
    # Set without a cassette too, so that a case which forgets one cannot reach the live service.
    environment = environment | {"PDPP_REPLAYING": "1"}
    if not step.cassette:
        return run_connector(bundle, start, environment)
    try:
        with replay_server(bundle.folder / step.cassette) as base_url:
            start["connector_options"]["base_url"] = base_url
            outcome = run_connector(bundle, start, environment)
    except UsageError as error:
        raise BundleError(str(error)) from None
    # The port differs from run to run, and an error may name it.
    origin = "/".join(base_url.split("/")[:3])
    steady = json.dumps(outcome.messages).replace(origin, "{replay}")
    return replace(outcome, messages=json.loads(steady))


def _run_on_stand_in(bundle: Bundle, case: Case, scratch: Path) -> Iterator[tuple[Step, Outcome]]:
    """It needs made-up credentials and perhaps a browser, which verify's rig provides."""
    from pdpp_pipeline.home.settings.connection import read_manifest

    from .findings import Findings
    from .rig import Rig
    from .subject import Target, load_subject

    target = Target.of_bundle(bundle.folder)
    subject = load_subject(target, read_manifest(target.manifest_path))
    state: Json = {}
    with ExitStack() as resources:
        session = Rig(subject, Findings(), resources, (scratch, scratch)).session(case, 0)
        for _ in range(1 + len(case.then)):
            step = session.advance()
            trial = session.run("smoke", None if step.full else state)
            state |= {} if step.webhook_deliveries else trial.cursors
            # From the files, in which planted secrets are masked.
            output = re.sub(rb"127\.0\.0\.1:\d+", b"{stand-in}", trial.trace.read_bytes())
            errors = trial.trace.with_suffix(".stderr").read_text(errors="replace")
            messages, ending = list(map(parse_line, output.splitlines())), trial.ending
            exit_code = -1 if ending.exit_code is None else ending.exit_code
            yield step, Outcome(messages, exit_code, errors, ending.stop == "timeout")
