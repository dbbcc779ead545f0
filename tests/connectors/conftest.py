import os
import sys

import pytest

pytest.register_assert_rewrite("tests.connectors.harness")

from tests.connectors.harness import Connection  # noqa: E402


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
