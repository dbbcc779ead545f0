import pytest

pytest.register_assert_rewrite("tests.connectors.harness")

from tests.connectors.harness import Connection  # noqa: E402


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
