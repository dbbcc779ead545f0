import json

import pytest

from tests.durability import damage
from tests.durability.commands import captured


def errors(scene):
    status, output = captured(scene.arguments("doctor", "--deep", "--json"))
    found = json.loads(output[output.index("[\n") :])
    errors = {entry["check"]: entry["message"] for entry in found if entry["status"] == "error"}
    assert status == (3 if errors else 0)
    return errors


@pytest.mark.parametrize(
    ("plant", "check", "words"),
    [
        (damage.change_a_value_in_a_trace, "rows", "other values"),
        (damage.make_a_trace_differ_from_its_archive, "traces", "differs from"),
        (damage.cut_a_trace_short, "traces", "bytes, and the ledger says"),
        (damage.lose_a_trace, "traces", "is gone"),
        (damage.spoil_the_only_copy_of_a_trace, "traces", "cannot be read"),
        (damage.spoil_the_notes_of_a_run, "traces", "run.json is damaged"),
        (damage.change_a_value_in_a_table, "rows", "other values"),
        (damage.add_a_file_twice, "rows", "has 6 rows, and the traces give 3"),
        (damage.lose_the_last_commit, "rows", "other values"),
        (damage.lose_the_earlier_versions, "rows", "has 0 rows, and the traces give 2"),
        (damage.move_a_cursor, "facts", "The cursors"),
        (damage.change_a_count, "facts", "The counts"),
        (damage.lose_a_run_from_the_ledger, "traces", "The ledger lacks the run"),
        (damage.spoil_a_blob, "blobs", "gone or damaged"),
    ],
)
def test_the_deep_check_finds_planted_damage(scene, plant, check, words):
    plant(scene.home)
    assert words in errors(scene).get(check, "")
    assert list(scene.home.staging.iterdir()) == []
