"""The github connector's webhook runs."""

import json
import random
import shutil
from urllib.parse import urlencode

import pytest

from tests.connectors.api_server import TOKEN
from tests.connectors.github_server import delivery, with_issue_and_pull


@pytest.fixture
def server():
    with with_issue_and_pull("First") as live:
        yield live


@pytest.fixture
def github(connect, server):
    connection = connect("github", base_url=server.url, max_wait_seconds=0)
    sync(connection)
    return connection


def sync(github, **how):
    return github.sync(answer={"GITHUB_PERSONAL_ACCESS_TOKEN": TOKEN}, **how)


@pytest.fixture
def deliver(github, server):
    def run(*deliveries, **how):
        before = len(server.requests)
        result = github.sync(deliveries=list(deliveries), **how)
        assert len(server.requests) == before and not result.outcome.of_type("INTERACTION")
        return result

    return run


def titles(github):
    return [row["title"] for stream in ("issues", "pull_requests") for row in github.rows(stream)]


def test_deliveries_give_the_rows_that_a_sync_would(github, server, deliver):
    server.edit(1, title="Ünïcode & more + 100%", state="closed")
    server.edit(2, title="Merged", state="closed")
    server.pulls[2] |= {"additions": 7}
    server.add_issue(3)
    form = server.event(1)
    form["body"] = urlencode({"payload": form["body"]})
    deliver(form, server.event(2, "closed"), server.event(3, "opened"))
    assert github.row("issues", number=1)["title"] == "Ünïcode & more + 100%"
    assert github.row("pull_requests", id="5002")["additions"] == 7
    delivered = json.loads(json.dumps(github.lake))
    sync(github)
    assert github.lake == delivered and github.gaps == []


def test_no_order_repeat_or_crash_undoes_newer_data(github, server, deliver):
    events = []
    for version in range(4):
        for number in (1, 2):
            server.edit(number, title=f"Version {version}")
            events.append(server.event(number))
    deliver(*events[-2:], lose="everything")
    chance = random.Random(6)
    for _ in range(3):
        late = [
            event | {"received_at": server.tick()} for event in chance.choices(events[:-2], k=4)
        ]
        assert deliver(*late).left_out.total() == 4
        assert titles(github) == ["Version 3"] * 3

    for number in (1, 2):
        server.edit(number, after=0, title="By sync")
    same_second = [server.event(1), server.event(2)]
    for number in (1, 2):
        server.edit(number, after=0, title="By sync, later that second")
    sync(github)
    assert deliver(*events, *same_second).records == []
    assert titles(github) == ["By sync, later that second"] * 3


def test_changes_within_one_second_keep_their_order(github, server, deliver):
    server.add_issue(3, title="Opened")
    opened = server.event(3, "opened")
    server.edit(3, after=0, title="Labelled")
    labelled = server.event(3, "labeled")
    server.edit(3, after=0, title="Assigned")
    deliver(labelled, server.event(3, "assigned"))
    deliver(opened, labelled | {"id": "again", "received_at": server.tick()})
    assert github.row("issues", number=3)["title"] == "Assigned"


def test_a_deleted_or_transferred_issue_stays_gone(github, server, deliver):
    server.add_issue(3)
    late = [server.event(1), server.event(3, "opened")]
    elsewhere = server.add_repository(2)
    server.add_issue(4, elsewhere)
    moved = {"new_issue": server.issues[4], "new_repository": elsewhere}
    deliver(server.event(1, "deleted"), server.event(3, "transferred", changes=moved))
    deliver(*late)
    assert set(github.lake["issues"]) == {"5002", "5004"}
    sync(github, full=True)  # Its search still lists them, as a lagging one does.
    assert set(github.lake["issues"]) == {"5002", "5004"}


def test_a_new_pull_request_waits_for_the_sync_that_knows_its_key(github, server, deliver):
    server.add_issue(3, pull=True)
    run = deliver(server.event(3, "opened"))
    assert run.records == [] and run.left_out == {("pull_requests", "webhook_awaits_sync"): 1}

    def lagging(request):
        if request.path != "/search/issues":
            return None
        hidden = server.issues.pop(3)
        response = server.respond(request)
        server.issues[3] = hidden
        return response

    server.intercept = lagging
    sync(github)
    server.edit(3, title="Known by its issue")
    deliver(server.event(3))
    assert github.row("pull_requests", id="5003")["title"] == "Known by its issue"
    sync(github)
    server.heal()
    assert sync(github).left_out == {} and set(github.lake["pull_requests"]) == {"5002", "5003"}


def test_other_events_are_left_out_and_malformed_ones_are_gaps(github, server, deliver):
    server.edit(1, title="Good")
    good = server.event(1)
    undated = json.loads(good["body"])
    undated["issue"]["updated_at"] = "yesterday"
    bad = [good["body"][:50], "[]", "", '{"action": "opened"}', undated]
    run = deliver(
        delivery("ping", {"zen": "Hello"}),
        *(delivery("issues", body, delivery_id=f"bad{n}") for n, body in enumerate(bad)),
        delivery(None, good["body"], delivery_id="bad5"),
        good,
    )
    assert run.left_out == {("issues", "webhook_event_not_handled"): 1}
    assert [gap["ground"] for gap in run.skips] == [f"delivery bad{n}" for n in range(6)]
    assert run.sent == {"issues": 1}
    deliver(good | {"id": "bad0"})
    assert len(github.gaps) == 5


def test_without_its_index_a_delivery_waits_rather_than_risk_newer_rows(github, server, deliver):
    shutil.rmtree(github.work_dir)
    run = deliver(server.event(1))
    assert run.records == [] and run.left_out == {("issues", "webhook_awaits_sync"): 1}
