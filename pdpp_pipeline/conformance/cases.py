"""Run the steps of a case, on copies of its fixtures that are the same in every checkout."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pdpp_pipeline.cassettes import replay_server
from pdpp_pipeline.errors import UsageError

from .blob_server import BlobServer
from .bundle import Bundle, BundleError, Case, Json, Step
from .process import Outcome, run_connector, scratch_environment, start_message

_FIRST_MTIME = 1_767_225_600  # 2026-01-01T00:00:00Z
_DAY = 86_400


def run_case(bundle: Bundle, case: Case, scratch: Path) -> Iterator[tuple[Step, Outcome]]:
    options: Json = {}
    env: dict[str, str] = {}
    state: Json = {}
    stage = _Stage(bundle, scratch / "input")
    with closing(BlobServer()) as blobs:
        for number, step in enumerate([case, *case.then]):
            mtime = _FIRST_MTIME + number * _DAY
            options |= step.options
            for name in step.options.keys() & bundle.path_options():
                value = step.options[name]
                if isinstance(value, list):
                    options[name] = [stage.copy(path, mtime) for path in value]
                else:
                    options[name] = stage.copy(value, mtime)
            env |= {k: v.replace("{bundle}", str(bundle.folder)) for k, v in step.env.items()}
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


class _Stage:
    """Copies go by their last name, so `before/home` and `after/home` are one folder changing."""

    def __init__(self, bundle: Bundle, folder: Path) -> None:
        self._bundle, self._folder = bundle, folder

    def copy(self, relative: str, mtime: int) -> str:
        source = self._bundle.folder / relative
        target = self._folder / source.resolve().name
        self._folder.mkdir(exist_ok=True)
        _mirror(source, target, mtime)
        return str(target)


def _mirror(source: Path, target: Path, mtime: int) -> None:
    """Make `target` equal `source`. A file that is equal already keeps its time."""
    if target.is_dir() and not source.is_dir():
        shutil.rmtree(target)
    elif target.is_file() and not source.is_file():
        target.unlink()
    if source.is_dir():
        target.mkdir(exist_ok=True)
        for name in {path.name for folder in (source, target) for path in folder.iterdir()}:
            _mirror(source / name, target / name, mtime)
    elif source.is_file() and not (target.exists() and target.read_bytes() == source.read_bytes()):
        shutil.copyfile(source, target)
        os.utime(target, (mtime, mtime))
