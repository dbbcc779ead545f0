"""What a connector did not recognise in a record is forgotten with that record."""

import json

import pytest

from tests.connectors.test_kit_unrecognised import CODE, FIRST, SECOND, manifest
from tests.operations.test_forget import forget, holders
from tests.support import add_connection, load_connection, sync


@pytest.fixture
def notes(bench):
    (bundle := bench.folder / "bundle").mkdir()
    (bundle / "manifest.json").write_text(json.dumps(manifest("1")))
    (bundle / "notes.py").write_text(CODE)
    (inputs := bench.folder / "inputs").mkdir()
    table = {"connector": str(bundle), "streams": ["notes", "tags"]}
    add_connection(bench.home, "c", table, {"path": str(inputs)}, {})

    def export(name, *items):
        (inputs / name).write_text(json.dumps(items))
        assert not sync(load_connection(bench.home, "c")).failed
        return bench.column("SELECT value FROM c.unrecognised WHERE value IS NOT NULL ORDER BY 1")

    assert export("notes-1.json", FIRST, SECOND) == ["Mind the gap", "Mind the step"]
    return export


def test_a_record_s_parts_go_with_it_and_do_not_come_back(bench, notes):
    forget(bench.home, "c", "notes", "a")
    assert holders(bench.home, "Mind the gap") == []
    assert notes("notes-2.json", FIRST | {"aside": "Mind the gap again"}) == ["Mind the step"]
    assert holders(bench.home, "Mind the gap") == []


def test_a_stream_s_parts_go_with_it(bench, notes):
    forget(bench.home, "c", "notes")
    assert notes("notes-2.json", FIRST | {"text": "Edited"}) == []
    assert holders(bench.home, "Mind the") == []
