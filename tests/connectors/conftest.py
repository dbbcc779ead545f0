import os
import sys
from contextlib import ExitStack

import pytest

from pdpp_pipeline.runs.process.chromium import offline_flags, running_chromium
from tests.connectors.harness import Connection
from tests.support import program


@pytest.fixture(autouse=True)
def connector_python(monkeypatch):
    """Connectors need few libraries, so they can run on a Python too new for the engine's."""
    if python := os.environ.get("CONNECTOR_PYTHON"):
        monkeypatch.setattr(sys, "executable", python)


@pytest.fixture
def connect(tmp_path_factory):
    """`connect("chatgpt", path=...)` makes a `Connection` with an empty lake."""
    made = []

    def make(connector, **options):
        made.append(Connection(connector, tmp_path_factory.mktemp("connection"), **options))
        return made[-1]

    yield make
    for connection in made:
        connection.close()


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The CDP address of one headless browser for all tests, which resolves loopback alone."""
    folder, flags = tmp_path_factory.mktemp("chromium"), offline_flags()
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with running_chromium(program("chromium"), folder / "profile", False, env, flags) as address:
        yield address


@pytest.fixture
def connect_live(connect, chromium):
    """`connect_live("amazon", stand_in)` serves the stand-in, and makes a `Connection` to it.

    With `window=True` the connector takes it that the owner can see the browser.
    """
    with ExitStack() as servers:
        served = set()

        def make(connector, stand_in, window=False, **options):
            if stand_in not in served:
                served.add(servers.enter_context(stand_in.serving()))
            connection = connect(connector, base_url=stand_in.url, pace_seconds=0, **options)
            if "x_pdpp_live" in connection.bundle.manifest:
                connection.options.setdefault("live", True)
            binding = {"interface": "cdp", "ws_url": chromium, "headed_supported": window}
            connection.bindings["browser_automation"] = binding
            return connection

        yield make
