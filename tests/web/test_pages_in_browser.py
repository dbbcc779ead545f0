"""The pages on health in Chromium. With SCREENSHOTS=docs/images it takes the manual's pictures."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from pdpp_pipeline.store.traces.store import Trace
from tests.support import done, program, record, wire
from tests.web.story import ASKS_FOR_A_CODE, lose_thoughts, serving

pytestmark = pytest.mark.system
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 180_000


@pytest.fixture
def page(bench):
    chromium, complaints, requests = program("chromium"), [], []
    expect.set_options(timeout=PATIENCE_MS)
    with serving(bench, env={"TZ": "UTC"}) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 980, "height": 300})
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url.replace("/?", "/health?"))
        assert "token" not in page.url
        yield page
        browser.close()
    assert complaints == []
    assert all(request.startswith(url.partition("?")[0]) for request in requests)


def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.mouse.move(0, 0)
        image = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
        few_colours = image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        few_colours.save(Path(folder) / f"{name}.png", optimize=True)


def test_from_a_red_check_to_the_offending_bytes(bench, page):
    trace = Trace(bench.home, lose_thoughts(bench).run_id)
    bench.add(name="notes", top={"display_name": "Notes"}).send(record("a", text="Buy milk."))
    page.reload()
    picture(page, "sandbox-health")
    page.locator("a.check.error", has_text="required_present").click()
    expect(page.locator("#required_present")).to_contain_text("content is null")
    page.evaluate("scrollTo(0, 0)")
    picture(page, "sandbox-check")
    page.get_by_role("link", name="Why is this null?").click()
    expect(page.locator(".lead")).to_contain_text("every row where content_type is thoughts")
    expect(page.locator("tr", has_text="began here")).to_contain_text(trace.run_id)
    picture(page, "sandbox-why-null")
    page.locator("#sent_as_null").get_by_role("link", name="m305").click()
    expect(page.locator(".focus mark")).to_have_text('"content": null')
    picture(page, "sandbox-bytes")
    offset = trace.path.read_bytes().index(b'"content": null')
    expect(page.locator("h1")).to_have_text(f"Line 6, byte {offset:,}")
    page.get_by_role("link", name="Diagnose the run").click()
    expect(page.locator("#diagnosis h2")).to_contain_text("transform_bug")
    picture(page, "sandbox-diagnosis")


def test_a_failed_run_opens_at_its_byte_and_a_record_stays_text(bench, page):
    markup = record("a", text="<b id='bold'>hello</b>")
    bench.add().plays(wire(markup, b'{"text": "caf\xe9"}\n', done(1))).sync()
    page.reload()
    page.get_by_role("link", name="See the cause").click()
    expect(page.locator("#diagnosis h2")).to_contain_text("protocol_violation")
    expect(page.locator(".focus mark")).to_have_text("\\xe9")
    expect(page.locator(".trace")).to_contain_text("<b id='bold'>hello</b>")
    assert page.locator("#bold").count() == 0


def test_the_live_page_follows_a_run_and_takes_its_answer(bench, page, monkeypatch):
    monkeypatch.setenv("PDPP_DEBUG", "1")
    source = bench.add(name="bank").script(ASKS_FOR_A_CODE)
    page.reload()
    page.get_by_role("link", name="bank").click()
    page.get_by_role("link", name="Live events").click()
    expect(page.locator("#run")).to_contain_text("No run is in progress")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(source.sync)
        page.get_by_label("Code").fill("48151623")
        expect(page.locator("#events")).to_contain_text("prompt.opened")
        expect(page.locator(".tiles")).to_contain_text("waiting")
        shown = page.locator("#run").inner_text()
        assert "cursor.staged" in shown and "before" not in shown
        # What was typed outlives a refresh.
        expect(page.locator("#run")).not_to_have_text(shown, use_inner_text=True)
        picture(page, "sandbox-live")
        page.get_by_role("button", name="Send").click()
        assert run.result().status == "succeeded"
    expect(page.locator("#run")).to_contain_text("succeeded")
    assert source.rows("text") == [{"text": "8 digits"}, {"text": "before"}]
