"""Manifests, traces and records of the reference project's unmodified connectors."""

import json
from collections import Counter

import pytest

from pdpp_pipeline.home.settings.connection import read_manifest
from pdpp_pipeline.protocol.judge import start_for_all
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.importing import import_trace
from pdpp_pipeline.runs.replay import read_start
from pdpp_pipeline.store.lake.layout import layout_of
from tests.support import ROOT, shared, whole_run

REFERENCE = ROOT.parent / "shared" / "reference"
KINDS = {
    "undeclared_fields": ("no_undeclared_fields", "undeclared"),
    "missing_required": ("required_present", "missing"),
    "null_in_required": ("required_present", "null"),
    "null_in_optional_non_nullable": ("values_match_schema", "null"),
    "wrong_type": ("values_match_schema", "wrong_type"),
    "bad_format": ("values_match_schema", "bad_format"),
    "bad_enum": ("values_match_schema", "bad_enum"),
}


def names_in(folder):
    return sorted(path.name for path in (REFERENCE / folder).glob("*/")) or ["absent"]


def expected(folder):
    return json.loads(shared(f"reference/{folder}/expected.json").read_text())


def connect(bench, manifest):
    source = bench.add()
    source.configure(manifest=str(REFERENCE / manifest))
    return source


def land(source, case):
    folder = REFERENCE / "traces" / case
    start, ending = (
        read_start(folder / "start.json"),
        Ending(int((folder / "exit_code").read_text())),
    )
    return import_trace(source.connection, folder / "stdout.jsonl", start, ending, print)


def assert_layer1(findings, stream, truth):
    problems = [(f.check, p) for f in findings if f.stream == stream for p in f.problems]
    found = {
        (check, p.kind, p.field): p.count for check, p in problems if check in dict(KINDS.values())
    }
    assert found == {(*KINDS[k], field): n for k in KINDS for field, n in truth[k].items()}
    never = {p.field for _, p in problems if p.kind == "never_populated"}
    assert never == {*truth["never_populated"], *truth["never_present"]}


def test_all_44_manifests_load_unchanged():
    manifests = [read_manifest(path) for path in shared("reference/manifests").glob("*.json")]
    layouts = [layout_of(stream) for manifest in manifests for stream in manifest.streams.values()]
    assert (len(manifests), len(layouts)) == (44, 168)


@pytest.mark.parametrize("case", names_in("traces"))
def test_a_trace_lands_with_its_counts_and_findings(bench, case):
    truth = expected("traces")[case]
    source = connect(bench, truth["manifest"])
    result = land(source, case)
    has_gap = {"SKIP_RESULT", "DETAIL_GAP"} & truth["message_counts"].keys()
    has_gap = has_gap or any("unhydrated" in flag for flag in truth["wire_flags"])
    is_partial = truth["status"] == "succeeded" and has_gap
    assert result.status == ("partial" if is_partial else truth["status"])
    assert {g.gap.reason for g in source.gaps() if g.gap.kind == "skip"} == set(
        truth["skip_reasons"]
    )
    findings = source.audit()
    rows = {f.stream: f.details["rows"] for f in findings if f.check == "records_accounted"}
    for stream, facts in truth["streams"].items():
        counts = result.streams[stream]
        assert (counts["received"], counts["deleted"]) == (
            facts["record_messages"],
            facts["deletes"],
        )
        # Spotify sends part of its key; the identity in the data has three values.
        keys = 3 if case == "spotify_compound_key" else facts["distinct_keys"]
        assert rows[stream] == keys - facts["deletes"]
        assert_layer1(findings, stream, facts["layer1"])
    failing = {f.check for f in findings if not f.passed}
    assert "records_accounted" not in failing
    assert ("source_totals" in failing) == any("unhydrated" in f for f in truth["wire_flags"])


@pytest.mark.parametrize("connector", names_in("records"))
def test_sample_records_have_their_true_findings(bench, connector):
    files = {name: t for name, t in expected("records").items() if name.startswith(f"{connector}/")}
    source = connect(bench, f"manifests/{connector}.json")
    messages = [
        {"type": "RECORD", "stream": truth["stream"], "data": json.loads(line)}
        for name, truth in files.items()
        for line in (REFERENCE / "records" / name).read_bytes().splitlines()
    ]
    (bench.folder / "trace").write_bytes(whole_run(*messages))
    start = start_for_all(source.connection.manifest, "run")
    result = import_trace(source.connection, bench.folder / "trace", start, Ending(), print)
    findings = source.audit()
    for truth in files.values():
        assert result.streams[truth["stream"]]["inserted"] == truth["records"]
        assert_layer1(findings, truth["stream"], truth)


@pytest.mark.parametrize(
    ("cases", "check", "kind"),
    [
        (
            ["claude_code_all_skipped", "claude_code_3_unchanged"],
            "no_open_gaps",
            "shape_check_failed",
        ),
        (["netflix_missing_silent"], "volume_steady", "never_had_a_row"),
        (["codex_1_first", "codex_2_incremental"], "fields_populated", "emptied"),
        (["whatsapp_1_first", "whatsapp_other_timezone"], "volume_steady", "keys_churned"),
    ],
)
def test_succeeded_proves_little(bench, cases, check, kind):
    source = connect(bench, expected("traces")[cases[0]]["manifest"])
    for case in cases:
        land(source, case)
    assert Counter(p.kind for f in source.audit() if f.check == check for p in f.problems)[kind]


def test_a_full_refresh_says_what_the_incremental_run_missed(bench):
    source = connect(bench, expected("traces")["ical_1_first"]["manifest"])
    results = [
        land(source, f"ical_{case}") for case in ("1_first", "2_incremental", "3_full_refresh")
    ]
    assert "found 1 new and 1 changed" in results[-1].notes[0]
    assert source.finding("volume_steady", "events").notes == results[-1].notes


def test_slack_s_gap_closes_when_it_is_recovered(bench):
    source = connect(bench, expected("traces")["slack_1_first"]["manifest"])
    open_after = [
        (land(source, f"slack_{c}"), len(source.gaps()))[1]
        for c in ("1_first", "2_detail_gap", "3_gap_recovered")
    ]
    assert open_after == [0, 1, 0]
