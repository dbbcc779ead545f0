"""Answering a connector in Chromium."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.process.control import give_answer
from tests.support import program
from tests.web.story import serving
from tests.web.test_pages_in_browser import PATIENCE_MS, QUIET, picture

pytestmark = pytest.mark.system
SIGNS_IN = """
    import os, time
    start()
    fields = {
        "BANK_USERNAME": {"type": "string", "description": "As on your card."},
        "pw": {"type": "string", "title": "Password", "format": "password"},
        "remember_device": {"type": "boolean"},
        "days": {"type": "integer"},
        "send_code_by": {"enum": ["sms", "call"]},
    }
    ask = {"type": "INTERACTION", "request_id": "q", "timeout_seconds": 300}
    send(ask | {"kind": "credentials", "message": "Sign in.", "schema": {"properties": fields}})
    login = hear()["data"]
    send({"type": "ASSISTANCE", "message": "Approve the sign-in on your phone."})
    for _ in range(3000):
        if not os.path.exists("approved"):
            time.sleep(0.1)
    send(ask | {"kind": "otp", "message": "Enter the code."})
    code = hear()["data"]["code"]
    rest = [login["remember_device"], login["days"], login["send_code_by"], code == "048151"]
    send(record("a", text=repr(rest)), done(1))
"""


@pytest.fixture
def page():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 980, "height": 300})
        page.set_default_timeout(PATIENCE_MS)
        yield page
        browser.close()


def test_a_login_an_approval_and_a_code_that_outlives_a_restart(bench, page):
    source = bench.add(name="bank").script(SIGNS_IN)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(source.sync)
        try:
            with serving(bench) as url:
                page.goto(url.replace("/?", "/connections/bank/live?"))
                sign_in(page)
                expect(page.locator("#prompt")).to_contain_text("Approve the sign-in on your phone")
                expect(page.locator("#outcome")).to_have_text("The connector has your answer.")
                picture(page, "look-assistance")
                assert "on your phone" in page.request.get(url.partition("?")[0]).text()
                (source.folder / "approved").touch()
                page.get_by_label("Code", exact=True).fill("  ")
                page.get_by_role("button", name="Send").click()
                expect(page.locator("#outcome")).to_contain_text("lacks code")
                page.get_by_label("Code", exact=True).fill("048151")
            page.get_by_role("button", name="Send").click()
            expect(page.locator("#outcome")).to_contain_text("What you typed is kept")
            picture(page, "look-server-down")
            with serving(bench, port=httpx2.URL(url).port):
                expect(page.locator("#restarted")).to_be_visible()
                refuses_a_guest_with_no_form(page)
                page.get_by_role("button", name="Send").dblclick()
                expect(page.locator("#outcome")).to_have_text("The connector has your answer.")
                picture(page, "look-restarted")
            assert run.result().status == "succeeded"
        finally:
            (source.folder / "approved").touch()
            while not run.done():
                with suppress(UsageError):
                    give_answer(bench.home, "bank", "q", None)
                time.sleep(0.1)
    assert source.rows("text") == [{"text": "[False, 30, 'call', True]"}]
    assert not bench.files_with("correct horse")


def sign_in(page):
    expect(page.get_by_label("Bank username")).to_have_attribute("type", "text")
    expect(page.get_by_label("Password")).to_have_attribute("type", "password")
    page.get_by_label("Bank username").fill("ada")
    page.get_by_label("Password").fill("correct horse")
    page.get_by_label("Remember device").select_option("no")
    page.get_by_label("Send code by").select_option("call")
    page.get_by_label("Days").fill("a month")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#outcome")).to_contain_text("days must be a whole number")
    picture(page, "look-form")
    page.get_by_label("Days").fill("30")
    page.get_by_role("button", name="Send").dblclick()


def refuses_a_guest_with_no_form(page):
    target, origin = page.url.replace("/live", "/answer"), page.url.partition("/pdpp")[0]
    for guess in ({}, {"prompt_id": "a guess"}):
        form = {"request_id": "q", "field:code": "1"} | guess
        posted = httpx2.post(target, data=form, headers={"Origin": origin}, trust_env=False)
        assert posted.status_code == 401
