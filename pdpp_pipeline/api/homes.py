"""The home that a call of the API is about."""

import os
from collections.abc import Iterable

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.runs.pending import finish_interrupted_work

HomePath = str | os.PathLike[str] | Home | None


def open_home(home: HomePath, create: bool = False) -> Home:
    """The default is PDPP_HOME, or else ./.pdpp-data. A `Home` is open already."""
    if isinstance(home, Home):
        return home
    located = Home.locate(None if home is None else os.fspath(home))
    if not (create or located.lake.is_dir()):
        raise UsageError(f"There is no home at {located.root}. Pass its path, or set PDPP_HOME.")
    finish_interrupted_work(located.open())
    return located


def several(texts: Iterable[str]) -> list[str]:
    """One text stands for a list of one."""
    return [texts] if isinstance(texts, str) else list(texts)
