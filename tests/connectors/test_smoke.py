import json

import pytest
from click.testing import CliRunner

from pdpp_pipeline.authoring.conformance.findings import RuleResult
from pdpp_pipeline.authoring.conformance.subject import Target
from pdpp_pipeline.authoring.conformance.verify import verify
from pdpp_pipeline.cli.smoke import smoke
from tests.connectors.harness import write
from tests.support import done, record, wire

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
UPLOADER = """
import http.client, json, os
input()
client = http.client.HTTPConnection(os.environ["PDPP_RS_URL"].removeprefix("http://"))
token = {"Authorization": "Bearer " + os.environ["PDPP_OWNER_TOKEN"]}
client.request("POST", "/v1/blobs", iter([b"in ", b"chunks"]), token)
reply = json.load(client.getresponse())
assert (reply["object"], reply["size_bytes"]) == ("blob", 9)
print(json.dumps({"type": "DONE", "status": "succeeded", "records_emitted": 0}))
"""
CASE = {
    "name": "notes",
    "options": {"path": "before/notes"},
    "then": [{"options": {"path": "after/notes"}}],
}


@pytest.fixture
def bundle(tmp_path):
    manifest = {
        "connector_key": "lister",
        "command": ["{python}", "-S", "lister.py"],
        "options_schema": {"properties": {"path": {"format": "path"}}},
        "streams": [{"name": "files", "primary_key": ["id"], "schema": {"properties": {"id": {}}}}],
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
    assert "without sending DONE" in result.output and "KeyError" in result.output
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


@pytest.mark.parametrize(
    ("line", "complaint"), [('{"type":"BOGUS"}', "BOGUS is not a message type"), ("", None)]
)
def test_smoke_judges_a_line_as_a_sync_does(bundle, bench, line, complaint):
    write(bundle, {"lister.py": f"print({line!r}){LISTER}"})
    result = run(bundle, "--update")
    synced = bench.add().plays(wire(f"{line}\n".encode(), record("a"), done(1))).sync()
    assert (result.exit_code, synced.failed) == ((1, True) if complaint else (0, False))
    assert not complaint or (complaint in result.output and complaint in synced.error.message)


def test_an_upload_is_answered_as_in_a_sync(bundle, bench, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # Where verify keeps its traces.
    write(bundle, {"lister.py": UPLOADER})
    assert run(bundle, "--update").exit_code == 0
    report = verify(bench.home, Target.of_bundle(bundle))
    assert RuleResult("evidence_runs", "passed", []) in report.categories["wire"].rules
