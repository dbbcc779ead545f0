"""The spans that kit connectors add, in real runs."""

import json
import sys

import pytest

from pdpp_pipeline.debugging.spans.outline import failures, outline
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.spans.store import read_spans, spans_file
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.store.traces.store import Trace
from tests.connectors.api_server import TOKEN, Response
from tests.connectors.github_server import delivery, with_issue_and_pull


@pytest.fixture
def server():
    with with_issue_and_pull("Dear diary") as live:
        yield live


@pytest.fixture
def github(bench, server):
    values = {"base_url": server.url, "max_wait_seconds": "0"}
    env = {"GITHUB_PERSONAL_ACCESS_TOKEN": TOKEN}
    connection, _ = add_connection(bench.home, "gh", {"connector": "github"}, values, env)

    def run(**request):
        trace = Trace(bench.home, sync(connection, RunRequest(**request)).run_id)
        stored = spans_file(trace).read_text()
        assert [t for t in (TOKEN, "diary", server.home["full_name"]) if t in stored] == []
        return outline(read_spans(trace))

    return run


def kit_connector(bench, body):
    source = bench.add(command=[sys.executable, "connector.py"])
    (source.folder / "connector.py").write_text(
        "import sys\nfrom pathlib import Path\nfrom pdpp_pipeline.connectors.kit import main\n"
        "from pdpp_pipeline.connectors.kit.spans import span\n"
        f"def collect(run):\n    {body}\nmain(collect, Path('manifest.json'))\n"
    )
    return read_spans(Trace(bench.home, source.sync().run_id))


def test_each_request_is_a_span_that_shows_its_shape_and_its_retries(github, server):
    server.fail("/issues", Response({}, 503))
    placed = github()
    fetches = {
        s.attributes["url.template"]: (at, s) for at, s in placed if s.name.endswith("fetch")
    }
    assert "/repos/{id}/{id}/pulls/{id}" in fetches
    assert sum(1 + len(s.events) for _, s in placed if s.name.endswith("fetch")) == len(
        server.requests
    )
    position, issues = fetches["/issues"]
    assert position.startswith("S1.2.1.")
    assert [(e.name, e.attributes["error.type"]) for e in issues.events] == [
        ("retry", "server_error")
    ]
    wanted = {"connector.stream": "issues", "connector.api.version": "2022-11-28"}
    assert wanted.items() <= issues.attributes.items()
    assert failures(placed) == []


def test_a_refused_request_is_the_first_failure(github, server):
    server.fail("/gists", Response({"message": "Dear diary"}, 401, {"sunset": "soon"}))
    span = failures(github())[0].span
    wanted = {"error.phase": "fetch", "error.type": "auth_failed", "http.response.status_code": 401}
    assert span.name == "connector.api.fetch"
    assert (wanted | {"connector.api.deprecated": True}).items() <= span.attributes.items()


def test_an_item_that_became_a_gap_names_its_field(github, server):
    server.add_gist("g")
    server.fail("/gists", Response([{"description": "Dear diary", "updated_at": server.stamp}]))
    said = failures(github())[0].span.attributes
    assert (said["error.type"], said["connector.stream"]) == ("malformed_item", "gists")
    assert (said["error.field"], said["code.file.path"]) == ("files", "github/records.py")


def test_a_delivery_fails_where_it_is_decoded_or_where_it_is_handled(github, server):
    good = server.event(1)
    renamed = json.loads(good["body"])
    renamed["ticket"] = renamed.pop("issue")
    placed = github(
        deliveries=(good, delivery("issues", "{Dear diary"), delivery("issues", renamed))
    )
    assert sum(span.name == "connector.webhook.decode" for _, span in placed) == 3
    assert [(s.name, s.attributes.get("error.field")) for _, s in failures(placed)] == [
        ("connector.webhook.decode", None),
        ("connector.webhook.handle", "issue"),
    ]


@pytest.mark.parametrize(("key", "field"), [("'title'", "title"), ("run.work_dir.name * 3", None)])
def test_a_crash_names_its_line_and_a_key_only_if_the_code_spells_it(bench, key, field):
    said = failures(outline(kit_connector(bench, f"dict()[{key}]")))[0].span.attributes
    assert (said["exception.type"], said["code.line.number"]) == ("KeyError", 6)
    assert said.get("error.field") == field


def test_a_flood_of_spans_is_cut_and_counted_without_the_sdk(bench):
    spans = kit_connector(
        bench,
        "for _ in range(6000):\n        with span('step', 'fetch'): pass\n"
        "    with span('last', 'fetch', {'sdk': 'opentelemetry' in sys.modules}): 1 / 0",
    )
    named = {span.name: span for span in spans}
    dropped = named["connector.collect"].attributes["pdpp.spans.dropped"]
    assert 0 < dropped == 6000 - sum(span.name == "step" for span in spans)
    assert (named["last"].failed, named["last"].attributes["sdk"]) == (True, False)
