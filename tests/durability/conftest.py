import os
from unittest.mock import patch

import pytest

from tests.durability import scenes
from tests.durability.launcher import launching, scratch_environment
from tests.support import program


@pytest.fixture(scope="module")
def launcher():
    with launching(program("cc")) as launcher:
        yield launcher


@pytest.fixture(scope="session")
def _lived_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lived_in")
    with patch.dict(os.environ, scratch_environment(folder), clear=True):
        return scenes.rebuild(folder)


@pytest.fixture
def scene(_lived_in):
    """Two runs have landed, with an update, a delete and a blob. A third is due."""
    _lived_in.restore()
    return _lived_in
