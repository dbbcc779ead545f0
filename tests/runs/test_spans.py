import json
import os
import signal
import subprocess
import sys

import pytest

from pdpp_pipeline.debugging.spans import jaeger
from pdpp_pipeline.debugging.spans.markdown import render
from pdpp_pipeline.debugging.spans.outline import failures, outline
from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.runs.recovery import recover_if_free
from pdpp_pipeline.runs.spans import axiom
from pdpp_pipeline.runs.spans.collecting import MOST_BATCHES
from pdpp_pipeline.runs.spans.model import Span
from pdpp_pipeline.runs.spans.remote import one_trace
from pdpp_pipeline.runs.spans.store import read_spans, spans_file
from pdpp_pipeline.store.traces.store import Trace, traces_of
from tests.in_process import pdpp
from tests.runs import span_servers
from tests.support import INTEGER, TEXT, done, eventually, record, state, stream, whole_run, wire

TOKEN = {"credentials_schema": {"properties": {"TOKEN": {"type": "string", "format": "password"}}}}
BROKEN = b'{"type":"RECORD","stream":"items","key":"b","data":{"id":"b","text":"Dear "diary"}}\n'


@pytest.fixture(autouse=True)
def no_collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OTEL_", "AXIOM_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def axiom_url(monkeypatch):
    with span_servers.axiom() as url:
        monkeypatch.setenv("AXIOM_URL", url)
        monkeypatch.setenv("AXIOM_TOKEN", span_servers.AXIOM_TOKEN)
        monkeypatch.setenv("AXIOM_DATASET", span_servers.AXIOM_DATASET)
        yield url


def spans_of(bench, result):
    return read_spans(Trace(bench.home, result.run_id))


def cause_of(bench, result):
    return failures(outline(spans_of(bench, result)))[0].span


def failed_run(bench):
    return bench.add().plays(wire(record("a"), state(1), BROKEN, done(1))).sync()


def test_a_run_is_one_tree_with_its_checkpoints(bench):
    source = bench.add()
    source.send(state("Dear diary"))
    result = source.send(record("a"), record("b"), state(2), record("c", text="Dear diary"))
    placed = outline(spans_of(bench, result))
    assert [(at, span.name, [event.name for event in span.events]) for at, span in placed] == [
        ("S1", "connector.run", []),
        ("S1.1", "connector.state.get", ["checkpoint.loaded"]),
        ("S1.2", "connector.process", []),
        ("S1.2.1", "connector.batch.process", ["checkpoint.staged"]),
        ("S1.2.2", "connector.batch.process", []),
        ("S1.3", "connector.publish", ["stream.landed"]),
        ("S1.4", "connector.state.set", ["checkpoint.committed"]),
    ]
    assert [placed[n].span.attributes["pdpp.records"] for n in (3, 4)] == [2, 1]
    root = placed[0].span
    assert all(root.start_ns <= s.start_ns <= s.end_ns <= root.end_ns for _, s in placed)
    assert {(s.trace_id, s.attributes["connector.name"]) for _, s in placed} == {
        (root.trace_id, "test")
    }
    assert failures(placed) == []
    assert "diary" not in spans_file(Trace(bench.home, result.run_id)).read_text()


def test_an_unreadable_line_names_its_place_stream_and_field(bench):
    result = failed_run(bench)
    assert cause_of(bench, result).attributes == {
        "connector.name": "test",
        "connector.stream": "items",
        "error.phase": "decode",
        "error.type": result.error.code,
        "error.field": "text",
        "pdpp.trace.line": 3,
        "pdpp.trace.offset": result.error.byte_offset,
    }


@pytest.mark.parametrize(
    ("message", "code", "field"),
    [
        (record("a", n="Dear diary"), "wrong_type", "n"),
        (record("a"), "missing_field", "n"),
        (record("a", n=1) | {"key": "Dear diary"}, "unusable_key", "id"),
        ({"type": "STATE", "cursor": "Dear diary"}, "malformed_message", "stream"),
    ],
)
def test_the_failing_field_is_named_without_its_value(bench, message, code, field):
    source = bench.add(
        stream(
            fields={"n": INTEGER, "tags": {"type": "array", "items": TEXT}}, required=["id", "n"]
        )
    )
    result = source.send(record("fine", n=1), message)
    said = cause_of(bench, result).attributes
    assert (said["error.type"], said["error.field"]) == (code, field)
    assert said["pdpp.trace.offset"] == len(wire(record("fine", n=1)))
    assert "diary" not in spans_file(Trace(bench.home, result.run_id)).read_text()


def test_a_connector_adds_spans_and_they_are_masked(bench):
    source = bench.add(top=TOKEN, env={"TOKEN": "s3cr3t-Token-9876"}).script("""
        start()
        span = {"trace_id": "", "span_id": "a" * 16, "name": "login", "start_ns": time.time_ns()}
        span |= {"end_ns": time.time_ns(), "attributes": {"with": os.environ["TOKEN"]}}
        span["parent_id"] = os.environ["TRACEPARENT"].split("-")[2]
        open(os.environ["PDPP_SPANS_FILE"], "w").write("[no span\\n" + json.dumps(span))
        send(done(0, "failed", error={"message": "Dear diary", "code": "gave_up"}))
        sys.exit(1)
    """)
    result = source.sync()
    named = {span.name: (at, span) for at, span in outline(spans_of(bench, result))}
    assert (named["login"][0], named["login"][1].attributes["with"]) == ("S1.2.1", "*" * 17)
    assert cause_of(bench, result).attributes["error.type"] == "gave_up"
    assert bench.files_with("s3cr3t") == []
    assert "diary" not in spans_file(Trace(bench.home, result.run_id)).read_text()


def test_the_spans_of_a_long_run_are_bounded_and_count_every_record(bench):
    result = bench.add().send(*[m for n in range(1500) for m in (record(str(n)), state(n))])
    spans = spans_of(bench, result)
    batches = [span for span in spans if span.name == "connector.batch.process"]
    assert len(batches) == MOST_BATCHES + 1
    assert sum(span.attributes["pdpp.records"] for span in batches) == 1500
    assert sum(len(s.events) + s.attributes.get("pdpp.events.dropped", 0) for s in batches) == 1500
    assert "S1.2.6 to S1.2.196: 191 more" in render(result.run_id, "local", spans)
    assert "**S1.2.100**" in render(result.run_id, "local", spans, whole=True)


def test_spans_that_cannot_be_written_change_nothing(bench, capsys):
    (bench.home.traces / "c-000001-20260601T000100Z.spans.jsonl").mkdir()
    source = bench.add()
    assert source.send(record("a"), state(1)).status == "succeeded"
    assert (source.keys(), source.cursors()) == (["a"], {"items": 1})
    assert "cut short" in capsys.readouterr().err


def test_a_killed_run_keeps_its_spans_and_gets_the_rest(bench):
    bench.add(top=TOKEN, env={"TOKEN": "s3cr3t-Token-9876"}).script("""
        start()
        span = {"trace_id": "", "span_id": "a" * 16, "name": os.environ["TOKEN"]}
        span |= {"start_ns": time.time_ns(), "end_ns": time.time_ns(), "parent_id": "b" * 16}
        with open(os.environ["PDPP_SPANS_FILE"], "w") as file:
            json.dump(span, file)
        send(record("a"), state(1))
        hear()
    """)
    code = (
        "import sys; from pdpp_pipeline.home import Home; from pdpp_pipeline.runs.sync import sync;"
        "from pdpp_pipeline.home.settings.connection import load_connection;"
        "sync(load_connection(Home.locate(sys.argv[1]), 'c'))"
    )
    with subprocess.Popen([sys.executable, "-c", code, bench.home.root]) as runtime:
        try:
            (trace,) = eventually(lambda: traces_of(bench.home, "c"))
            eventually(lambda: len(read_spans(trace)) == 2)
        finally:
            runtime.send_signal(signal.SIGKILL)
    assert "not finished" in render(trace.run_id, "local", read_spans(trace))
    recover_if_free(bench.home, "c")
    placed = outline(read_spans(trace))
    assert [at for at, _ in placed] == ["S1", "S1.1", "S1.2", "S1.2.1", "S1.2.2", "S1.3", "S1.4"]
    assert (placed[3].span.name, bench.files_with("s3cr3t")) == ("*" * 17, [])
    assert failures(placed)[0].span.attributes["error.type"] == "lost"


def test_spans_of_a_newer_release_are_refused(bench):
    trace = Trace(bench.home, "c-000001-20260601T000100Z")
    spans_file(trace).write_text('{"version": 2}\n')
    with pytest.raises(UsageError, match="newer release"):
        read_spans(trace)


def test_orphans_and_circles_are_placed_and_their_text_stays_text():
    def span(own, parent, name="x"):
        return Span(trace_id="t", span_id=own, parent_id=parent, name=name, start_ns=0, end_ns=0)

    spans = [span("a", "b"), span("b", "a"), span("c", "gone", "<b>\n# [x](y)")]
    assert [(at, s.span_id) for at, s in outline(spans)] == [
        ("S1", "c"),
        ("S2", "a"),
        ("S2.1", "b"),
    ]
    assert r"\<b\> \# \[x\](y)" in render("run", "local", spans)


def test_traceview_puts_the_failure_first(bench):
    result = failed_run(bench)
    bench.pdpp("traceview", result.run_id)
    text = (bench.folder / "traces" / f"{result.run_id}.md").read_text()
    failure, tree = text.split("## Spans")
    assert "**S1.2.2 connector.batch.process**" in failure and "| error.field | text |" in failure
    assert "Unreadable output" in failure and "checkpoint.withheld" in tree
    assert "diary" not in text
    pdpp(bench, "traceview", "c-000009-20260601T000100Z", status=2)


def test_a_run_notes_the_versions_that_it_ran_with(bench):
    source = bench.add(env={"PYTHONPATH": "lib"}, top={"version": "2.0.0"})
    (source.folder / "lib" / "Some_SDK-1.4.dist-info").mkdir(parents=True)
    (source.folder / "node_modules" / "imap").mkdir(parents=True)
    (source.folder / "node_modules/imap/package.json").write_text('{"version": "3.1.0"}')
    (source.folder / "package.json").write_text(json.dumps({"dependencies": {"imap": "^3"}}))
    versions = Trace(bench.home, source.plays(whole_run()).sync().run_id).notes().dependencies
    wanted = {"manifest": "2.0.0", "some-sdk": "1.4", "imap": "3.1.0"}
    assert wanted.items() <= versions["connector"].items()
    assert {"python", "pdpp-pipeline", "pyarrow", "deltalake"} <= versions["runtime"].keys()


def assert_alike(bench, result, fetched):
    local = render(result.run_id, "there", spans_of(bench, result))
    assert render(result.run_id, "there", one_trace(fetched, None)) == local


def test_axiom_gives_back_what_was_exported(bench, axiom_url, monkeypatch):
    unexported = bench.add(name="other").send()
    monkeypatch.setenv("PDPP_EXPORT_SPANS", "axiom")
    result = failed_run(bench)
    assert_alike(bench, result, axiom.fetch_spans(result.run_id))
    assert axiom.fetch_spans(unexported.run_id) == []
    bench.pdpp("traceview", unexported.run_id, "--export=axiom", "--source=axiom", "--out-dir=x")
    assert "from axiom" in (bench.folder / "x" / f"{unexported.run_id}.md").read_text()


def test_the_homes_setting_exports_by_otlp(bench, axiom_url, monkeypatch):
    headers = f"authorization=Bearer%20{span_servers.AXIOM_TOKEN},x-axiom-dataset=pdpp-spans"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", axiom_url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", headers)
    bench.home.config.write_text('export_spans = ["otlp"]\n')
    result = failed_run(bench)
    assert_alike(bench, result, axiom.fetch_spans(result.run_id))


def test_a_refused_export_fails_no_run_and_shows_no_token(bench, axiom_url, monkeypatch, capsys):
    monkeypatch.setenv("PDPP_EXPORT_SPANS", "axiom,nowhere")
    monkeypatch.setenv("AXIOM_TOKEN", "xaat-revoked")
    result = bench.add().send(record("a"))
    said = capsys.readouterr().err
    assert result.status == "succeeded"
    assert "HTTP 403" in said and "'nowhere'" in said and "xaat" not in said
    with pytest.raises(PdppError, match="AXIOM_TOKEN"):
        axiom.fetch_spans(result.run_id)


@pytest.mark.system
def test_a_real_jaeger_gives_back_what_was_exported(bench, monkeypatch):
    with span_servers.jaeger(bench.folder) as (collector, query):
        monkeypatch.setenv("PDPP_EXPORT_SPANS", "zipkin")
        monkeypatch.setenv("OTEL_EXPORTER_ZIPKIN_ENDPOINT", collector)
        monkeypatch.setenv("PDPP_JAEGER_URL", query)
        result = failed_run(bench)
        eventually(
            lambda: len(jaeger.fetch_spans(result.run_id)) == len(spans_of(bench, result)), 30
        )
        assert_alike(bench, result, jaeger.fetch_spans(result.run_id))
        bench.pdpp("traceview", result.run_id, "--source=jaeger", "--home=elsewhere")
        assert "error.field | text" in (bench.folder / f"traces/{result.run_id}.md").read_text()
        bench.pdpp("traceview", "c-000009-20260601T000100Z", "--source=jaeger", status=1)
        assert "Jaeger has no spans" in bench.stderr
