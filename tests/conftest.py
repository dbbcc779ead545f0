import os
import signal

import pytest

pytest.register_assert_rewrite("tests.connectors.harness")

from tests.support import Bench  # noqa: E402

# A shell's background job ignores Ctrl-C, and so would every program that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
