import os

import pytest

from tests.support import Bench


@pytest.fixture(autouse=True)
def scratch_user(tmp_path_factory, monkeypatch):
    """No test may see this machine's own files, keyring or settings."""
    user = tmp_path_factory.mktemp("user")
    for name in [name for name in os.environ if name.startswith(("PDPP_", "XDG_", "DAGSTER_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    return user


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
