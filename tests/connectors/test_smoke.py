import json

import pytest
from click.testing import CliRunner

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from pdpp_pipeline.authoring.conformance.process import (
    run_connector,
    scratch_environment,
    start_message,
)
from pdpp_pipeline.cli.smoke import smoke
from tests.connectors.harness import write

LISTER = """
import json, os, sys, time
start = json.loads(input())
folder = start["connector_options"]["path"]
names = sorted(os.listdir(folder))
for name in names:
    path = os.path.join(folder, name)
    data = {"id": name, "path": path, "text": open(path).read(), "mtime": os.path.getmtime(path)}
    print(json.dumps({"type": "RECORD", "stream": "files", "key": name, "data": data,
                      "emitted_at": time.time()}))
runs = (start["state"] or {}).get("files", 0) + 1
print(json.dumps({"type": "STATE", "stream": "files", "cursor": runs}))
print(json.dumps({"type": "DONE", "status": "succeeded", "records_emitted": len(names)}))
"""
CASE = {
    "name": "notes",
    "options": {"path": "before/notes"},
    "then": [{"options": {"path": "after/notes"}}],
}


@pytest.fixture
def bundle(tmp_path):
    manifest = {
        "command": ["{python}", "-S", "lister.py"],
        "options_schema": {"properties": {"path": {"format": "path"}}},
        "streams": [{"name": "files"}],
    }
    files = {"before/notes/a": "one", "before/notes/b": "two", "before/notes/gone": "x"}
    files |= {"after/notes/a": "one", "after/notes/b": "three"}
    cases = {"version": 1, "cases": [CASE]}
    return write(
        tmp_path / "lister",
        {"manifest.json": manifest, "lister.py": LISTER, "cases.json": cases, **files},
    )


def run(*arguments):
    return CliRunner().invoke(smoke, list(map(str, arguments)))


def test_golden_output_is_written_on_request_and_holds_in_another_place(bundle):
    first = run(bundle)
    assert (first.exit_code, "--update" in first.output) == (1, True)
    assert run(bundle, "--update").exit_code == 0
    moved = bundle.rename(bundle.with_name("moved"))
    assert run(moved).exit_code == 0

    golden = [json.loads(line) for line in (moved / "golden/notes.jsonl").read_text().splitlines()]
    a1, b1, _, a2, b2 = [line["data"] for line in golden if "data" in line]
    assert a1 == a2 and a1["path"] == "{scratch}/input/notes/a"
    assert b2["text"] == "three" and b2["mtime"] > b1["mtime"]
    assert [line["cursor"] for line in golden if "cursor" in line] == [1, 2]


def test_a_difference_is_shown_by_record_and_field(bundle):
    run(bundle, "--update")
    write(bundle, {"after/notes/b": "four"})
    result = run(bundle)
    assert result.exit_code == 1
    assert 'RECORD files b\n  - data.text: "three"\n  + data.text: "four"\n' in result.output


def test_a_crash_is_never_written_as_golden(bundle):
    write(bundle, {"lister.py": "raise KeyError('oops')"})
    result = run(bundle, "--update")
    assert result.exit_code == 1
    assert "did not end with a single DONE" in result.output and "KeyError" in result.output
    assert not (bundle / "golden").exists()


@pytest.mark.parametrize(
    ("cases", "complaint"),
    [
        ({"version": 2, "cases": [CASE]}, "$.version"),
        ({"version": 1, "cases": [{**CASE, "optoins": {}}]}, "optoins"),
        ({"version": 1, "cases": [CASE, CASE]}, "its own plain name"),
        ({"version": 1, "cases": [{**CASE, "cassette": "a.json"}]}, "cassette"),
    ],
)
def test_wrong_cases_are_wrong_usage(bundle, cases, complaint):
    result = run(write(bundle, {"cases.json": cases}))
    assert result.exit_code == 2 and complaint in result.output


def test_a_case_without_a_cassette_still_runs_as_a_replay(bundle):
    write(bundle, {"lister.py": f"import os\nassert os.environ['PDPP_REPLAYING'] == '1'{LISTER}"})
    assert run(bundle, "--update").exit_code == 0


def test_an_unknown_connector_is_wrong_usage():
    result = run("chatgtp")
    assert result.exit_code == 2 and "chatgpt" in result.output


def test_a_hung_connector_is_stopped(bundle, tmp_path):
    hung = find_bundle(write(bundle, {"lister.py": "import time; time.sleep(60)"}))
    environment = scratch_environment(tmp_path)
    outcome = run_connector(hung, start_message(hung, {}), environment, timeout=0.1)
    assert outcome.ending_fault() == "it did not end in time"
