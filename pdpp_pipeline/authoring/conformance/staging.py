"""Copies of a case's fixtures that are the same in every checkout."""

import os
import shutil
from pathlib import Path

from pdpp_pipeline.authoring.conformance.bundle import Bundle, Json, Step
from pdpp_pipeline.home.settings.declared import path_options

_FIRST_MTIME = 1_767_225_600  # 2026-01-01T00:00:00Z
_DAY = 86_400


class FixtureCopies:
    """Copies go by their last name, so `before/home` and `after/home` are one folder changing."""

    def __init__(self, bundle: Bundle, folder: Path) -> None:
        self._bundle, self._folder = bundle, folder

    def options_of(self, step: Step, number: int) -> Json:
        """The step's options, with its paths copied. `number` counts steps from 0."""
        options, mtime = dict(step.options), _FIRST_MTIME + number * _DAY
        for name in options.keys() & path_options(self._bundle.parsed):
            value = options[name]
            if isinstance(value, list):
                options[name] = [self._copy(path, mtime) for path in value]
            else:
                options[name] = self._copy(value, mtime)
        return options

    def env_of(self, step: Step) -> dict[str, str]:
        return {k: v.replace("{bundle}", str(self._bundle.folder)) for k, v in step.env.items()}

    def _copy(self, relative: str, mtime: int) -> str:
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
