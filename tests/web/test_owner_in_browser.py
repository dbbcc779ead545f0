"""The owner's pages in Chromium, and the command that opens them."""

import os
import pty
import sys

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support import eventually
from tests.web import life
from tests.web.test_pages_in_browser import page  # noqa: F401

pytestmark = pytest.mark.system
PAGES = (
    *("", "search?q=boots", "timeline?on=2025-03", "people", "people/Bo Tester", "money"),
    *("matches", "data", "data/gmail/messages", "data/gmail/message_bodies/row?key=m1"),
    *("open/bank/items?key=charge", "open/slack/messages?key=C1:0", "open/gmail/messages?key=m1"),
    *("open/chatgpt/conversations?key=c", "health"),
)


def test_from_a_search_to_a_file_and_from_a_chart_to_a_decision(bench, page):  # noqa: F811
    """The fixture fails on a request to another host, and on any complaint of the browser."""
    for add in (life.add_mail, life.add_slack, life.add_chat, life.add_money):
        add(bench)
    root = page.url.removesuffix("health")
    page.goto(root)
    page.keyboard.press("/")
    page.keyboard.type("bring boots\n")
    expect(page.locator(".result mark").first).to_have_text("Bring")
    page.wait_for_load_state()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("The hike")
    expect(page.get_by_alt_text("The map")).to_have_js_property("naturalWidth", 1)
    page.get_by_text("Click", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="plan.html").click()
    assert download.value.suggested_filename == "plan.html"
    assert page.title() == "The hike · pdpp"

    page.get_by_role("link", name="Money").click()
    page.get_by_role("link", name="USD", exact=True).click()
    page.get_by_role("link", name="March 2025: 50.00 USD.").click()
    page.locator(".payments").get_by_role("link", name="River").first.click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("status")).to_contain_text("are confirmed")
    expect(page.locator(".badge", has_text="confirmed by you")).to_be_visible()

    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for path in PAGES:
        assert page.goto(root + path).ok, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 22, 26)")


def test_at_a_terminal_with_a_display_the_browser_opens_without_the_token(bench):
    opened, program = bench.folder / "opened", bench.folder / "browser.py"
    program.write_text(f"import sys; open({str(opened)!r}, 'w').write(sys.argv[1])")
    env = {"DISPLAY": ":none", "BROWSER": f"{sys.executable} {program} %s"}
    screen, terminal = pty.openpty()
    server = bench.start("sandbox", "--port", 0, env=env, stdout=terminal)
    try:
        url = eventually(lambda: opened.exists() and opened.read_text())
        assert os.read(screen, 1000).decode().partition("token=")[2].strip() not in url
        with httpx2.Client(trust_env=False, timeout=300, follow_redirects=True) as client:
            assert "Nothing is here yet" in client.get(url).text
    finally:
        server.terminate()
        server.communicate(timeout=120)
        os.close(screen)
        os.close(terminal)
