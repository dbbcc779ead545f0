"""The built-in connectors through the real engine, and the manual's queries over them."""

import hmac
import json
import re
import zipfile

import pytest
from starlette.datastructures import Headers

from pdpp_pipeline.authoring.life.cast import write_zip
from pdpp_pipeline.authoring.life.scoring import score_payments, score_people
from pdpp_pipeline.checks.audit import audit
from pdpp_pipeline.cli.demo_data import add_samples
from pdpp_pipeline.home.inbox import Inbox
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import BUILT_IN
from pdpp_pipeline.joins.tables import Joined
from pdpp_pipeline.operations.serving.webhooks import receive
from pdpp_pipeline.runs.request import RunRequest
from pdpp_pipeline.runs.sync import sync
from pdpp_pipeline.store.traces.store import Trace
from tests.connectors.api_server import TOKEN
from tests.connectors.github_server import LiveGitHub
from tests.support import ROOT


def changes(result):
    return sum(c["inserted"] + c["updated"] + c["deleted"] for c in result.streams.values())


def test_the_demo_s_samples_land_once_and_answer_the_manual_s_queries(bench):
    connections, demo = add_samples(bench.home), bench.home.root / "demo"
    for name, connection in connections.items():
        assert [changes(sync(connection)) > 0 for _ in range(2)] == [True, False], name
        failing = [finding.check for finding in audit(connection) if not finding.passed]
        assert failing == (["no_open_gaps"] if name == "chase" else []), name

    export = demo / "chatgpt" / "export.zip"
    with zipfile.ZipFile(export) as archive:
        first, *_ = json.loads(archive.read("conversations.json"))
    renamed = first | {"title": "Renamed", "update_time": first["update_time"] + 1}
    write_zip(export.with_stem("later"), {"conversations.json": json.dumps([renamed])})
    sync(connections["chatgpt"])

    page = (ROOT / "docs" / "queries.md").read_text()
    answers = list(map(bench.sql, re.findall(r"```sql\n(.*?)```", page, re.S)))
    assert all(answers)
    assert [(row["was"], row["is_now"]) for row in answers[-1]] == [("Sourdough timing", "Renamed")]
    truth = json.loads((demo / "truth.json").read_text())
    spent = {row["month"]: row["spent"] for row in answers[0]}
    assert spent.keys() == truth["spending"].keys()
    # The budget fills December's gap by its own dates, which may lie across the month's ends.
    differing = {month for month in spent if spent[month] != truth["spending"][month]}
    assert differing <= {"2024-11", "2024-12", "2025-01"}
    with Joined(bench.home).open("payments", "payment_links", "identities") as database:
        people, money = score_people(database, truth), score_payments(database, truth)
    assert people.precision == money["charges"].precision == 1
    assert people.recall > 0.8 and money["charges"].recall > 0.9


@pytest.mark.parametrize(
    ("connector", "fixture"),
    [("usaa", "bad/row-removed.pdf"), ("chase", "bad/Chase5678_Activity_20250203.CSV")],
)
def test_a_row_removed_from_a_statement_turns_source_totals_red(bench, connector, fixture):
    path = str(BUILT_IN / connector / "fixtures" / fixture)
    connection, _ = add_connection(bench.home, "bank", {"connector": connector}, {"path": path}, {})
    sync(connection)
    assert "source_totals" in [finding.check for finding in audit(connection) if finding.is_error]


def test_github_is_recorded_takes_a_webhook_and_replays_with_no_server(bench):
    secrets = {"GITHUB_PERSONAL_ACCESS_TOKEN": TOKEN, "GITHUB_WEBHOOK_SECRET": "hook-5d1e77"}

    def connect(name, **env):
        table, options = {"connector": "github"}, {"base_url": server.url}
        return add_connection(bench.home, name, table, options, env)[0]

    with LiveGitHub() as server:
        server.add_issue(1, title="First")
        live = connect("live", **secrets)
        recorded = sync(live, RunRequest(record_http=True))
        late = server.event(1)
        server.edit(1, title="Second")
        events = [server.event(1), late]
    for number, event in enumerate(events):
        body = event["body"].encode()
        signature = hmac.new(b"hook-5d1e77", body, "sha256").hexdigest()
        headers = {"x-hub-signature-256": f"sha256={signature}", "x-github-delivery": str(number)}
        assert receive(bench.home, "live", Headers(event["headers"] | headers), body)[0] == 202
    sync(live, RunRequest(deliveries=tuple(Inbox(bench.home, "live").take())))
    assert bench.column("SELECT title FROM live.issues") == ["Second"]
    assert [finding.check for finding in audit(live) if finding.is_error] == []

    cassette = Trace(bench.home, recorded.run_id).cassette
    assert sync(connect("again"), RunRequest(cassette=cassette)).streams == recorded.streams
    assert bench.files_with(TOKEN) == []
