"""The report, the pages and `pdpp status` tell the same of a home. Links from Dagster open."""

import html
import json
import re

import pytest
from starlette.testclient import TestClient

from pdpp_pipeline import api
from pdpp_pipeline.checks.report import html_report
from pdpp_pipeline.home.settings.connection import BUILT_IN
from pdpp_pipeline.home.web_address import page_url, remember_port, run_page_url
from pdpp_pipeline.web.app import make_app
from tests.support import MAYBE_TEXT, Bench, done, record, stream, wire

PRIVATE = "what the owner wrote"
GAP = {"since": "2021-01-01T00:00:00Z", "until": "2023-01-01T00:00:00Z"}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("health"))
    fields = dict.fromkeys(("text", "rare"), MAYBE_TEXT)
    rows = [
        record(
            f"key{n}",
            at=f"{2020 if n % 2 else 2023}-06-01T00:00:00Z",
            text=PRIVATE if n else None,
            rare=None if n else PRIVATE,
        )
        for n in range(250)
    ]
    skip = {"type": "SKIP_RESULT", "stream": "items", "reason": "period_not_covered"}
    bench.add(stream(when="at", fields=fields), name="holed").send(
        *rows, skip | {"time_range": GAP}
    )
    parts = json.loads((BUILT_IN / "kit" / "unrecognised.json").read_bytes())
    bench.add(stream(), parts, name="crashed").plays(b"oops\n").sync()
    error = {"message": "Sign in again.", "recovery_hint": "refresh_credentials"}
    bench.add(name="locked").plays(wire(done(0, "failed", error=error)), 1).sync()
    bench.add(name="idle")
    (bench.add(name="unloadable").folder / "manifest.json").write_text("{")
    return bench


def browser(bench, token=None):
    client = TestClient(make_app(bench.home, 3001, "token"), "http://127.0.0.1:3001")
    if token:
        assert client.get(f"/pdpp/?token={token}").status_code == 200
    return client


def words(page):
    page = re.sub(r"(?s)<style>.*?</style>|</?code>|`", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def report(bench):
    return html_report(
        api.audit(["holed", "crashed", "locked", "idle"], home=bench.home.root), bench.home
    )


def test_every_connection_has_the_state_and_the_sentences_of_status(bench):
    documents = bench.pdpp("status", "--json", status=2)
    assert {d["connection"]: d["state"] for d in documents} == {
        "holed": "partial",
        "crashed": "failed",
        "locked": "paused",
        "idle": "never synced",
        "unloadable": "broken",
    }
    overview, written = browser(bench, "token").get("/pdpp/health").text, report(bench)
    for text in map(words, (overview, written)):
        for document in documents:
            assert re.search(rf"{document['connection']} (\w+ )?{document['state']}", text)
            assert all(words(html.escape(notice)) in text for notice in document["attention"])
        assert "4 of 5" in text and "no data" in text and " ok " not in text
    errors, warnings = (sum(d.get(key, 0) for d in documents) for key in ("errors", "warnings"))
    assert f"Errors: {errors}. Warnings: {warnings}." in words(written)
    assert re.search(rf" {errors} errors? {warnings} warnings? ", words(overview))


def test_missing_years_have_a_row_and_only_all_is_100_percent(bench):
    page = browser(bench, "token").get("/pdpp/connections/holed/streams/items").text
    for text in map(words, (page, report(bench))):
        assert "2021 missing" in text and "2022 missing" in text and "2023 missing" not in text
        assert "99.6%" in text and "0.4%" in text
        assert PRIVATE not in text


def test_a_link_from_dagster_opens_a_summary_and_nothing_else(bench):
    guest, link = browser(bench), page_url(bench.home, "holed", "items")
    (gap,) = [f for f in api.audit(["holed"], home=bench.home.root) if f.is_error]
    for url in (link, page_url(bench.home, "holed")):
        summary = guest.get(url)
        assert words(html.escape(gap.message)) in words(summary.text)
        assert words(html.escape(gap.next_step)) in words(summary.text)
        assert PRIVATE not in summary.text and "key1" not in summary.text
        for target in re.findall(r'(?:href|src)="(?!data:|#)([^"]*)"', summary.text):
            assert guest.get(target).status_code == 200
    assert "Why null?" in browser(bench, "token").get(link).text
    assert "is broken" in guest.get(page_url(bench.home, "unloadable")).text

    (trace,) = bench.home.traces.glob("crashed-*Z.jsonl")
    run_link = run_page_url(bench.home, trace.stem)
    assert "Unreadable output" in guest.get(run_link).text
    assert "oops" not in guest.get(run_link).text
    assert "/trace?" in browser(bench, "token").get(run_link).text

    for other in (
        link.partition("?")[0],
        link.replace("holed", "crashed"),
        link.replace("?", "/why-null?field=text&"),
        run_link.replace("?", "/trace?"),
        link.replace("/pdpp", "/guest/pdpp"),
    ):
        assert guest.get(other).status_code == 401, other
    assert guest.get(link, headers={"Origin": "http://example.test"}).status_code == 403
    assert guest.get(link, headers={"Host": "example.test"}).status_code == 403


def test_links_follow_the_port_that_was_last_served(tmp_path):
    home = Bench(tmp_path).home
    remember_port(home, 4001)
    assert page_url(home, "c").startswith("http://127.0.0.1:4001/pdpp/connections/c?")
