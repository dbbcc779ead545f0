import pytest

from tests.support import Bench
from tests.web import life


@pytest.fixture(scope="package")
def lived(tmp_path_factory):
    """For tests that change nothing."""
    bench = Bench(tmp_path_factory.mktemp("life"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(bench.folder))
        patch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        for add in (life.add_mail, life.add_slack, life.add_chat, life.add_money):
            add(bench)
    return bench


@pytest.fixture
def site(lived):
    return life.Visitor(lived.home)
