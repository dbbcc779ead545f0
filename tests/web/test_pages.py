"""The guard and the pages on health, as `pdpp sandbox` serves them on loopback."""

import json
import random
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from pdpp_pipeline.authoring.conformance.subject import Target
from pdpp_pipeline.authoring.conformance.verify import verify
from pdpp_pipeline.debugging.excerpt import excerpt, field_span
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.web_address import entry_url, page_url
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.store.traces import store
from pdpp_pipeline.store.traces.store import Trace
from tests.support import INTEGER, TEXT, Bench, done, eventually, record, stream, wire
from tests.web.story import ASKS_FOR_A_CODE, serving

MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("site"))
    user = {"HOME": str(bench.folder), "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
    with serving(bench, env=user) as url, httpx2.Client(trust_env=False, timeout=300) as client:
        client.base_url = url.partition("?")[0]
        assert client.get(url, follow_redirects=True).url == client.base_url
        yield bench, client


@pytest.mark.system
def test_every_page_needs_the_token_the_host_and_the_origin(site):
    _, client = site
    assert client.get("").status_code == 200
    with httpx2.Client(base_url=client.base_url, trust_env=False, timeout=300) as stranger:
        for path in ("", "?token=wrong", "?token=é", "static/style.css", "connections/c/live"):
            assert stranger.get(path).status_code == 401
    assert client.get("", headers={"Host": "example.test"}).status_code == 403
    for origin in ("http://example.test", "http://127.0.0.1:1", "null"):
        assert client.get("", headers={"Origin": origin}).status_code == 403
        assert client.post("connections/c/answer", headers={"Origin": origin}).status_code == 403
    assert client.post("connections/c/answer").status_code == 403
    assert "default-src 'none'" in client.get("").headers["content-security-policy"]


@pytest.mark.system
def test_every_link_leads_to_a_page_and_no_text_becomes_markup(site):
    bench, client = site
    declared = stream(MARKUP, fields={MARKUP: INTEGER, "kind": TEXT})
    source = bench.add(declared, name="odd", top={"display_name": MARKUP})
    rows = [{MARKUP: MARKUP, "kind": MARKUP}] * 2 + [{MARKUP: 1, "kind": "plain"}] * 2
    source.send(*(record(f"{MARKUP}{n}", MARKUP, **row) for n, row in enumerate(rows)))
    source.script(f"""
        start(); print({MARKUP!r}, file=sys.stderr)
        send(done(0, "failed", error={{"message": "`{MARKUP}` {MARKUP}"}})); sys.exit(1)
    """).sync()
    bench.add(name="idle")
    (bench.add(name="broken").folder / "manifest.json").write_text("{")
    waiting, pages = ["/pdpp/"], {}
    while waiting:
        if (path := waiting.pop().replace("&amp;", "&").partition("#")[0]) not in pages:
            response = client.get(client.base_url.join(path), follow_redirects=True)
            assert response.status_code == (404 if "broken" in path else 200), path
            pages[path] = response.text
            waiting += re.findall(r'(?:href|src)="(?!data:|#)([^"]*)"', response.text)
    assert all(path.startswith("/pdpp/") for path in pages)
    assert not [path for path, text in pages.items() if "<img" in text]
    for kind in ("/why-null", "/trace", "/streams/", "/runs/"):
        assert any(kind in path and "&lt;img" in text for path, text in pages.items())
    for path in ("/pdpp/", "/pdpp/health"):
        assert "is not JSON" in pages[path] and "never run" in pages[path]


@pytest.mark.system
def test_a_connections_page_says_how_far_to_trust_it(site, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # Where verify keeps its traces.
    bench, client = site
    add_connection(bench.home, "card", {"connector": "chase"}, {"path": str(bench.folder)}, {})
    assert (
        "Trust: published; protocol-conformant: unchecked;" in client.get("connections/card").text
    )

    source = bench.add(name="own")
    private = "Trust: generated/private, private schema; protocol-conformant: "
    assert private + "unchecked;" in client.get("connections/own").text
    source.script("start(); send(b'oops')")
    verify(
        bench.home,
        Target(source.folder / "manifest.json", source.folder, source.connection.command, {}, {}),
    )
    page = client.get("connections/own").text
    assert private + "no;" in page and "fails verify in wire" in page
    source.script("start(); send(done(0))")
    assert private + "void since a change;" in client.get("connections/own").text


@pytest.mark.system
def test_a_wrong_address_is_explained(site):
    bench, client = site
    run_id = bench.add(name="short").send().run_id
    for path, words in {
        "connections/nobody": "no connection",
        "connections/short/streams/itmes": "Did you mean items",
        "connections/short/streams/items/why-null": "has no field",
        "runs/nothing": "no run",
        f"runs/{run_id}/trace?at=-1": "number of bytes",
        f"runs/{run_id}/trace?at=99999": "ends at byte",
    }.items():
        response = client.get(path)
        assert (response.status_code, words in response.text) == (404, True), path


@pytest.mark.system
def test_the_form_answers_a_prompt_once_and_leaves_nothing_on_disk(site):
    bench, client = site
    source = bench.add(name="bank").script(ASKS_FOR_A_CODE)
    origin = {"Origin": str(client.base_url.join("/")).rstrip("/")}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(source.sync)
        eventually(lambda: "field:code" in client.get("connections/bank/live").text)
        assert "PDPP_DEBUG=1" in client.get("connections/bank/live").text
        for request_id, code, status in (
            ("stale", "48151623", 409),
            ("q", "", 409),
            ("q", "48151623", 303),
            ("q", "48151623", 303),  # A double click.
            ("q", "another", 409),
        ):
            form = {"request_id": request_id, "field:code": code}
            posted = client.post("connections/bank/answer", data=form, headers=origin)
            assert posted.status_code == status
        assert run.result().status == "succeeded"
    assert source.rows("text") == [{"text": "8 digits"}, {"text": "before"}]
    assert not bench.files_with("48151623")


@pytest.mark.system
def test_the_token_is_private_is_in_no_link_and_ends_with_the_server(bench, monkeypatch):
    assert page_url(bench.home, "c").startswith("http://127.0.0.1:3001/")
    with serving(bench) as url:
        port = httpx2.URL(url).port
        assert entry_url(bench.home, port) == url
        (path,) = bench.files_with(url.partition("token=")[2])
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert entry_url(bench.home, port) != url
    monkeypatch.setenv("PDPP_SANDBOX_PORT", "3001")
    link = "http://127.0.0.1:3001/pdpp/connections/c/streams/items"
    assert page_url(bench.home, "c", "items").startswith(f"{link}?summary=")


def test_an_excerpt_agrees_with_the_bytes_wherever_chunks_end(bench, monkeypatch):
    chance, trace = random.Random(3), Trace(bench.home, "c-000001-20260101T000000Z")
    for _ in range(300):
        monkeypatch.setattr(store, "CHUNK_BYTES", chance.choice([1, 3, 100]))
        text = "".join(chance.choices("ab\n", k=chance.randrange(30)))
        trace.path.write_text(text)
        offset = chance.randint(0, len(text))
        shown = excerpt(trace, offset)
        (focus,) = [line for line in shown.lines if line.is_focus]
        assert focus.number == shown.line == text.count("\n", 0, offset) + 1
        assert focus.marked == text[offset : offset + 1].strip()
        for line in shown.lines:
            assert line.before + line.marked + line.after == text.split("\n")[line.number - 1]


def test_a_long_line_is_cut_around_its_bad_byte_also_from_the_archive(bench):
    line = b'{"text": "' + b"x" * 10**6 + b"\xe9" + b"y" * 10**6 + b'"}\n'
    result = bench.add().plays(wire(record("a"), line, done(1))).sync()
    trace = Trace(bench.home, result.run_id)
    shown = excerpt(trace, result.error.byte_offset)
    focus = shown.lines[1]
    assert (focus.before[-1], focus.marked, focus.after[0]) == ("x", "\\xe9", "y")
    assert len(focus.before + focus.after) < 4000
    archive_runs(bench.home, "c")
    trace.path.unlink(missing_ok=True)
    assert excerpt(trace, result.error.byte_offset) == shown


def test_a_field_is_found_in_the_data_alone():
    data = {"a": {"n": 0}, "b": '"n": 1, }', "n": [2, {"n": 3}], "é": None}
    line = json.dumps({"n": -1, "data": data, "more": {"n": 4}}).encode()
    assert line[slice(*field_span(line, "n"))] == b'"n": [2, {"n": 3}]'
    assert line[slice(*field_span(line, "é"))] == b'"\\u00e9": null'
    assert field_span(line, "data") is None
