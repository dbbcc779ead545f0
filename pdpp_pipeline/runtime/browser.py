"""The browser of a run."""

from collections.abc import Iterator
from contextlib import contextmanager

from pdpp_pipeline.runtime.preflight import Launch
from pdpp_pipeline.settings.connection import Connection


@contextmanager
def browser_bindings(connection: Connection, launch: Launch) -> Iterator[Launch]:
    yield launch
