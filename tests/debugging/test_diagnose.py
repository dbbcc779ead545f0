"""A planted fault for each category, made by a real connector process."""

import json
import shlex
import sys
from datetime import timedelta

import dagster as dg
import msgspec
import pytest

from pdpp_pipeline.assets.collection import Caller
from pdpp_pipeline.assets.in_process import run_in_process
from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.debugging.diagnosis.crash import crash_of
from pdpp_pipeline.debugging.diagnosis.diagnosing import diagnose
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import BUILT_IN, load_connection
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.store.traces.store import Trace
from tests.in_process import pdpp
from tests.support import (
    INTEGER,
    MAYBE_TEXT,
    done,
    progress,
    record,
    skip,
    state,
    stream,
    whole_run,
    wire,
)

ITEMS = stream(fields={"text": MAYBE_TEXT, "n": INTEGER})
PRIVATE = "private-value"
CRASH = f"start(); send(record('x', text='a', n=1)); {{}}['{PRIVATE}']"


def items(first, count=12, **changes):
    return [
        record(f"k{n}", **{"text": PRIVATE, "n": n} | changes) for n in range(first, first + count)
    ]


def working(bench, name="c", **settings):
    source = bench.add(ITEMS, name=name, top={"version": "1.0"}, **settings)
    source.good_run = source.send(*items(0), state(1)).run_id
    return source


@pytest.fixture
def source(bench):
    return working(bench)


@pytest.fixture
def judged(bench):
    def judged(result):
        diagnosis = diagnose(Trace(bench.home, result.run_id))
        assert PRIVATE not in msgspec.json.encode(diagnosis).decode()
        return diagnosis

    return judged


def verdict(diagnosis):
    return diagnosis.category, diagnosis.owner


def cited(diagnosis, kind):
    return [item for item in diagnosis.evidence if item.kind == kind]


def install(source, version):
    for old in source.folder.glob("sdk-*.dist-info"):
        old.rmdir()
    (source.folder / f"sdk-{version}.dist-info").mkdir()


def test_a_changed_type_in_a_run_that_succeeded_is_schema_drift(source, judged):
    (source.folder / "AGENTS.md").write_text("# c")
    result = source.send(*items(20, 2), *items(30, 2, n=PRIVATE))
    diagnosis = judged(result)
    assert (result.status, *verdict(diagnosis)) == ("succeeded", "schema_drift", "source")
    (check,) = cited(diagnosis, "check")
    assert (check.run_id, check.line, check.field) == (result.run_id, 3, "n")
    assert check.byte_offset == len(wire(*items(20, 2)))
    assert "connector.validate, failed: stream items" in cited(diagnosis, "span")[0].text
    assert diagnosis.last_good_run == source.good_run
    assert diagnosis.agents_md == str(source.folder / "AGENTS.md")


def test_a_renamed_field_is_schema_drift_and_a_lost_one_a_transform_bug(bench, judged):
    renamed = working(bench, "renamed").send(*items(20, text=None, body=PRIVATE))
    assert verdict(judged(renamed)) == ("schema_drift", "source")
    lost = judged(working(bench, "lost").send(*items(20, text=None)))
    assert verdict(lost) == ("transform_bug", "connector")
    assert shlex.split(lost.reproduce)[:4] == ["pdpp", "why-null", "lost.items", "text"]


def test_the_same_misfit_after_a_new_release_is_a_transform_bug(source, judged):
    source.declare(ITEMS, version="1.1")
    diagnosis = judged(source.send(*items(20, n="7")))
    assert verdict(diagnosis) == ("transform_bug", "connector")
    assert "1.0 to 1.1" in cited(diagnosis, "change")[0].text


def test_data_that_never_fitted_is_not_blamed_on_the_source(bench, judged):
    assert verdict(judged(bench.add(ITEMS).send(*items(0, n="7")))) == ("schema_drift", "connector")


def test_a_crash_is_a_transform_bug_at_its_line(source, judged):
    result = source.script(CRASH).sync()
    diagnosis = judged(result)
    line = len((source.folder / "connector.py").read_text().splitlines())
    assert verdict(diagnosis) == ("transform_bug", "connector")
    assert f"KeyError in connector.py, line {line}" in cited(diagnosis, "stderr")[0].text
    assert cited(diagnosis, "span")[0].span.startswith("S1")


def test_a_kit_connector_that_misses_a_field_in_its_input_is_schema_drift(bench, judged):
    source = bench.add(ITEMS, command=[sys.executable, "connector.py"]).script("""
        from pathlib import Path
        from pdpp_pipeline.connectors.kit import main
        def collect(run):
            item = json.loads(Path("input.json").read_bytes())
            run.emit("items", {"id": "a", "text": item["title"], "n": 1})
        main(collect, Path("manifest.json"))
    """)
    (source.folder / "input.json").write_text(json.dumps({"title": PRIVATE}))
    assert source.sync().status == "succeeded"
    (source.folder / "input.json").write_text(json.dumps({"name": PRIVATE}))
    diagnosis = judged(source.sync())
    assert verdict(diagnosis) == ("schema_drift", "source")
    assert "field title" in cited(diagnosis, "span")[0].text


def test_a_delivery_of_another_form_is_webhook_contract_drift(source, judged):
    delivery = {"id": "d", "headers": {}, "body": json.dumps({"item": {"id": PRIVATE}})}
    source.script("send(record(json.loads(start()['webhook_deliveries'][0]['body'])['id']))")
    drift = ("webhook_contract_drift", "source")
    assert verdict(judged(source.sync(deliveries=(delivery,)))) == drift
    assert verdict(judged(source.send(skip("malformed_delivery"), deliveries=(delivery,)))) == drift


def test_a_short_count_or_a_shrunken_full_run_is_pagination_drift(bench, judged):
    total = progress(source_totals=[{"stream": "items", "value": 50}])
    short = working(bench, "short").send(*items(12), total)
    shrunken = working(bench, "shrunken")
    lacking = shrunken.send(*items(0, 5), full=True)
    for result in (short, lacking):
        assert verdict(judged(result)) == ("pagination_or_version_drift", "connector")
    assert judged(lacking).last_good_run == shrunken.good_run


def test_a_reported_failure_is_named_by_its_code(source, judged):
    for error, *expected in [
        ({"code": "paging_loop"}, "pagination_or_version_drift", "source"),
        ({"message": "The API answered HTTP 410."}, "pagination_or_version_drift", "source"),
        ({"code": "not_found"}, "pagination_or_version_drift", "source"),
        ({"code": "auth_failed"}, "auth_or_config_drift", "source"),
        ({"recovery_hint": "refresh_credentials"}, "auth_or_config_drift", "source"),
        ({"message": "401 Unauthorized"}, "auth_or_config_drift", "source"),
        ({"code": "input_missing"}, "auth_or_config_drift", "source"),
        ({"code": "missing_column"}, "schema_drift", "source"),
        ({"code": "server_error"}, "platform_failure", "source"),
        ({"code": "blobs_unavailable"}, "platform_failure", "runtime"),
        ({"message": "It broke at item 401."}, "unknown", "connector"),
    ]:
        diagnosis = judged(source.send(error={"message": "No."} | error))
        assert list(verdict(diagnosis)) == expected, error


def test_a_changed_dependency_is_sdk_drift_unless_the_source_refused(bench, judged):
    source = bench.add(ITEMS)
    install(source, "1.4")
    source.send(*items(0))
    install(source, "2.0")
    diagnosis = judged(source.script("start(); json.gone").sync())
    assert verdict(diagnosis) == ("sdk_drift", "connector")
    assert "sdk 1.4 to 2.0" in cited(diagnosis, "change")[0].text
    refused = source.send(error={"message": "No.", "code": "auth_failed"})
    assert judged(refused).category == "auth_or_config_drift"


def test_broken_output_is_a_protocol_violation_at_its_byte(source, judged):
    for output in [
        wire(*items(20, 1), b"Logging in...\n", done(1)),
        wire(*items(20, 1), done(5)),
        wire(*items(20, 2))[:-9],  # It exited before its output had drained.
    ]:
        result = source.plays(output).sync()
        diagnosis = judged(result)
        (fault,) = cited(diagnosis, "fault")
        assert verdict(diagnosis) == ("protocol_violation", "connector")
        assert (fault.line, fault.byte_offset) == (2, result.error.byte_offset)


def test_a_killed_connector_or_a_damaged_table_is_a_platform_failure(bench, source, judged):
    killed = source.script("start(); os.kill(os.getpid(), signal.SIGKILL)").sync()
    assert verdict(judged(killed)) == ("platform_failure", "runtime")
    result = source.send(*items(20))
    next((bench.home.lake / "c" / "items").rglob("*.parquet")).write_bytes(b"damage")
    diagnosis = judged(result)
    assert verdict(diagnosis) == ("platform_failure", "runtime")
    assert "pdpp rebuild c" in diagnosis.next_step


def test_connectors_that_fail_alike_at_once_point_at_the_runtime(bench, judged):
    one, other, third = (working(bench, name) for name in ("one", "other", "third"))
    bad_output = whole_run(b"oops\n")
    third.script(CRASH).sync()
    first = one.plays(bad_output).sync()
    assert verdict(judged(first)) == ("protocol_violation", "connector")
    second = other.plays(bad_output).sync()
    diagnosis = judged(first)
    assert verdict(diagnosis) == ("platform_failure", "runtime")
    assert second.run_id in cited(diagnosis, "peers")[0].text
    bench.now += timedelta(days=1)
    assert judged(other.sync()).owner == "connector"


def test_two_accounts_of_one_connector_are_no_pattern(bench, source, judged):
    twin = bench.add(ITEMS, name="twin", cwd=str(source.folder))
    twin.sync()
    source.script(CRASH).sync()
    assert verdict(judged(twin.sync())) == ("transform_bug", "connector")


def test_a_run_answers_for_what_had_begun_and_is_not_accepted(source, judged):
    good = source.send(*items(20))
    assert verdict(judged(good)) == (None, None)
    bad = source.send(*items(40, extra=1))
    quiet = judged(source.send())
    assert (quiet.category, quiet.last_good_run) == ("schema_drift", good.run_id)
    assert bad.run_id in cited(quiet, "history")[0].text
    assert (judged(good).category, bad.run_id in judged(good).next_step) == (None, True)
    source.configure(accept=[{"check": "no_undeclared_fields", "reason": "Known."}])
    assert judged(bad).category is None


def test_a_built_in_connector_given_a_changed_delivery(bench, judged):
    add_connection(bench.home, "code", {"connector": "github"}, {}, {})
    connection, fixtures = load_connection(bench.home, "code"), BUILT_IN / "github" / "fixtures"
    good = sync(connection, RunRequest(cassette=fixtures / "run1-full.cassette.jsonl"))
    assert judged(good).category is None
    delivery = json.loads((fixtures / "deliveries.json").read_bytes())[0]
    delivery["body"] = json.dumps({"event": json.loads(delivery["body"])})
    diagnosis = judged(sync(connection, RunRequest(deliveries=(delivery,))))
    assert verdict(diagnosis) == ("webhook_contract_drift", "source")
    assert "connector.webhook." in cited(diagnosis, "span")[0].text
    assert diagnosis.agents_md.endswith("connectors/github/AGENTS.md")


def test_a_crash_of_node_is_read_without_its_text(bench):
    trace = Trace(bench.home, "c-000001-20260101T000000Z")
    trace.stderr.write_text(
        f"TypeError: Cannot read properties of undefined (reading '{PRIVATE}')\n"
        "    at parse (/app/node_modules/mime/index.js:9:3)\n"
        "    at toRecord (file:///app/gmail.js:41:17)\n"
        "    at process.run (node:internal/process/task_queues:95:5)\n\nNode.js v24.1.0\n"
    )
    assert crash_of(trace) == ("TypeError", "gmail.js, line 41", None)
    trace.stderr.write_text(
        "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'tsx' imported from /app/\n"
        "    at packageResolve (node:internal/modules/esm/resolve:751:25)\n"
    )
    assert crash_of(trace).exception == "MODULE_NOT_FOUND"


def test_a_failed_run_in_dagster_shows_the_diagnosis(bench, source, monkeypatch):
    monkeypatch.setenv("PDPP_SANDBOX_PORT", "3001")
    caller = Caller()
    run_in_process(source.script(CRASH).connection, caller)
    with open_instance(bench.home) as instance:
        run_id = instance.get_runs()[0].run_id
        (failure,) = instance.all_logs(run_id, dg.DagsterEventType.STEP_FAILURE)
        assert PRIVATE not in str(instance.all_logs(run_id))
    shown = failure.dagster_event.step_failure_data.user_failure_data
    assert "transform_bug (owner: connector)" in shown.description
    assert "KeyError in connector.py" in str(shown.metadata["evidence"])
    assert f":3001/pdpp/runs/{caller.result.run_id}?" in shown.metadata["sandbox"].value


def test_the_command_and_the_command_that_it_prints(bench, source):
    result = source.plays(whole_run(b"oops\n")).sync()
    document = bench.pdpp("diagnose", result.run_id, "--json")
    assert (document["category"], document["owner"]) == ("protocol_violation", "connector")
    assert document["evidence"][0]["line"] == 1 and document["next_step"]
    bench.pdpp(*shlex.split(document["reproduce"])[1:], status=1)
    assert result.error.message in bench.stderr
    pdpp(bench, "diagnose", "nobody", status=2)
