import uuid

import pytest

from tests.operations.cluster.fleet import Fleet
from tests.operations.cluster.servers import ENVIRONMENT, running


@pytest.fixture(scope="session")
def servers():
    with running() as started:
        yield started


@pytest.fixture
def fleet(servers, tmp_path, monkeypatch):
    for name, value in {**ENVIRONMENT, "AWS_EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(name, value)
    fleet = Fleet(servers, tmp_path, f"c{uuid.uuid4().hex[:12]}")
    yield fleet
    fleet.end_processes()
