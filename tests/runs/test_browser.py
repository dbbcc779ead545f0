"""The browser bindings, and the example bundle in real Chromium."""

import os
import runpy
import shlex
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.runs.process import chromium
from pdpp_pipeline.runs.process.browser import browser_bindings, checked_address
from pdpp_pipeline.runs.process.control import call, waiting_prompt
from pdpp_pipeline.runs.process.launch import allowed_environment, browser_profile, prepare
from pdpp_pipeline.runs.year_list import list_years
from tests.support import ROOT, Source, eventually, program

EXAMPLE = ROOT / "examples" / "order_history"
PASSWORD, CODE = "example-password-1", {"code": "246810"}


def needs(required=True):
    bindings = {"browser_automation": {"required": required}, "browser_profile": {}}
    return {"runtime_requirements": {"bindings": bindings}}


def browser_processes(profile):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if f"--user-data-dir={profile}" in " ".join(process.cmdline()):
                found.append(process)
    return found


@pytest.fixture
def offline_chromium(tmp_path, monkeypatch):
    """The real one, unable to look up any name."""
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    log = f"--log-net-log={tmp_path / 'requests.json'}"
    command = shlex.join([program("chromium"), rules, "--no-proxy-server", log])
    wrapper = tmp_path / "offline-chromium"
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"')
    wrapper.chmod(0o700)
    monkeypatch.setenv("PDPP_CHROMIUM", str(wrapper))
    return str(wrapper)


@pytest.fixture
def shop(offline_chromium):
    with runpy.run_path(str(EXAMPLE / "shop.py"))["Shop"]().serving() as server:
        yield server


@pytest.fixture
def screen(monkeypatch):
    command = [program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield
        server.terminate()


def connect(bench, shop, password=PASSWORD, **settings):
    values = {"base_url": shop.url, "pace_seconds": "0"}
    values |= {"shop_username": "ada", "shop_password": password} if password else {}
    table = {"connector": str(EXAMPLE), "logins_per_hour": 9, "logins_per_day": 9, **settings}
    add_connection(bench.home, "shop", table | {"prompt_timeout": 120}, values, {})
    return Source(bench, "shop")


def sync_with_owner(source, **answers):
    """By kind of prompt, in order: the answer, or a function that acts and returns it."""
    home, name = source.bench.home, source.name
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(source.sync)
        for kind, answer in answers.items():
            prompt = eventually(lambda: run.done() or waiting_prompt(home, name), 300)
            assert not run.done(), run.result()
            assert prompt["kind"] == kind
            data = answer() if callable(answer) else answer
            call(
                home, name, "POST", "/v1/answer", {"request_id": prompt["request_id"], "data": data}
            )
        return run.result()


@pytest.mark.parametrize(
    "url", ["http://shop.invalid:9222", "127.0.0.1:9222", "http://127.0.0.1", "ftp://[::1]:1", ""]
)
def test_a_cdp_address_is_on_loopback_and_whole(url):
    with pytest.raises(UsageError, match="on loopback"):
        checked_address(url)


def test_the_sandbox_is_off_only_for_root(monkeypatch, tmp_path):
    for user in (0, 1000):
        monkeypatch.setattr(os, "geteuid", lambda user=user: user)
        assert ("--no-sandbox" in chromium.arguments(tmp_path, visible=True)) == (user == 0)


def test_without_a_browser_nothing_is_started(bench, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    source = bench.add(top=needs()).plays(b"")
    broken = source.folder / "broken"
    broken.write_text("#!/bin/sh\necho no such library >&2; exit 9")
    broken.chmod(0o700)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for settings, words in [
            ({"env": {"PATH": str(source.folder)}}, "no Chromium or Chrome on the PATH"),
            ({"env": {"PDPP_CHROMIUM": "nothing"}}, "nothing, which is no program"),
            ({"env": {"PDPP_CHROMIUM": str(broken)}}, "status 9.*\n  no such library"),
            ({"show_browser": True}, "no screen"),
            ({"browser_cdp_url": f"http://127.0.0.1:{closed.getsockname()[1]}"}, "No browser"),
        ]:
            source.configure(**settings)
            with pytest.raises(UsageError, match=words):
                source.sync()
    assert source.starts == []


@pytest.mark.parametrize("host", ["127.0.0.2", "shop.invalid"])
def test_the_browser_of_a_stand_in_resolves_no_other_host(bench, host, monkeypatch):
    echo = bench.folder / "echo"
    echo.write_text('#!/bin/sh\necho "$@" >&2; exit 9')
    echo.chmod(0o700)
    monkeypatch.setenv("PDPP_CHROMIUM", str(echo))
    table = {"connector": str(EXAMPLE)}
    add_connection(bench.home, "shop", table, {"base_url": f"https://{host}"}, {})
    with pytest.raises(UsageError, match="status 9") as raised:
        Source(bench, "shop").sync()
    rules = "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2"
    assert (rules in str(raised.value)) == (host == "127.0.0.2")


def test_an_optional_browser_may_be_absent(bench):
    source = bench.add(top=needs(required=False), env={"PATH": str(bench.folder)})
    assert source.send().status == "succeeded"
    bindings, profile = source.starts[0]["bindings"], browser_profile(source.connection)
    assert bindings == {"interactive": {}, "browser_profile": {"profile_path": str(profile)}}
    assert profile.stat().st_mode & 0o777 == 0o700


@pytest.mark.system
def test_the_example_signs_in_once_and_freezes_its_years(bench, shop):
    source = connect(bench, shop, freeze_years=True)
    assert sync_with_owner(source, otp=CODE).status == "succeeded"
    requests = (bench.folder / "requests.json").read_text()
    assert f"{shop.url}/login" in requests and "passwordsleakcheck" not in requests
    stored = {row["id"]: row for row in source.rows("id, title, total_cents", "orders")}
    assert stored == {
        o["id"]: {"id": o["id"], "title": o["title"], "total_cents": o["cents"]}
        for o in shop.orders
    }
    assert source.finding("source_totals", "orders").passed and source.failing() == []

    shop.requests.clear()
    assert source.sync().status == "succeeded"
    assert not any(request.startswith("POST") for request in shop.requests)
    years = {e.year: e.status for e in list_years(source.connection, bench.now).years}
    assert years == dict.fromkeys(range(2022, 2026), "frozen") | {2026: "open"}

    shop.requests.clear()
    assert source.sync().status == "succeeded"
    assert shop.requests == ["GET /", "GET /orders?year=2025"]  # For the last 60 days of 2025.

    shop.unlisted = {"2024-5"}
    assert source.sync(years=(2024, 2024), refetch_frozen=True).status == "partial"
    assert "orders_missing" in [stored.gap.reason for stored in source.gaps()]

    profile = browser_profile(source.connection)
    eventually(lambda: not browser_processes(profile))
    wide = PASSWORD.encode("utf-16-le").decode()
    assert bench.files_with(PASSWORD) == bench.files_with(wide) == []


@pytest.mark.system
def test_a_failed_login_extracts_nothing(bench, shop):
    source = connect(bench, shop)
    shop.mode = "refuses"
    assert source.sync().error.recovery_hint == "refresh_credentials"
    shop.mode = "signs_out"
    assert sync_with_owner(source, otp=CODE).error.code == "login_needed"
    assert not any("/orders" in request for request in shop.requests)


@pytest.mark.system
def test_the_owner_signs_in_in_a_window_and_later_syncs_need_none(bench, shop, screen):
    xdotool = program("xdotool")
    shop.cookie_life = ""  # As a bank's, the session would end with the browser.
    source = connect(bench, shop, password=None)
    assert "pdpp login shop" in source.sync().error.message

    def fill_in(path, *keys):
        def is_sent():
            subprocess.run([xdotool, "sleep", "1", "key", "ctrl+a", *keys, "Return"], check=True)
            time.sleep(1)
            return f"POST {path}" in shop.requests

        eventually(is_sent, 60)

    with bench.start("login", "shop") as login:
        try:
            assert "asks you to sign in" in login.stderr.readline()
            search = [xdotool, "search", "--sync", "--onlyvisible", "--name", "Example shop"]
            subprocess.run([*search, "windowfocus", "--sync"], check=True, timeout=60)
            fill_in("/login", *"ada", "Tab", *["minus" if c == "-" else c for c in PASSWORD])
            fill_in("/code", *CODE["code"])
            assert "You are signed in" in login.communicate(timeout=120)[0]
        finally:
            login.kill()
    shop.requests.clear()
    assert (source.sync().status, len(source.keys("orders"))) == ("succeeded", len(shop.orders))
    assert shop.requests.count("GET /") == 1  # No tab of the login was opened again.
    assert bench.files_with(PASSWORD) == []


@pytest.mark.system
def test_the_owners_own_browser_is_used_and_left_open(bench, shop, offline_chromium):
    own = bench.folder / "own-profile"
    with chromium.running_chromium(offline_chromium, own, False, allowed_environment()) as url:
        source = connect(bench, shop, browser_cdp_url=f"http://{urlsplit(url).netloc}")
        assert sync_with_owner(source, otp=CODE).status == "succeeded"
        with browser_bindings(source.connection, prepare(source.connection)) as launch:
            assert launch.bindings["browser_automation"]["ws_url"] == url
    assert list(browser_profile(source.connection).iterdir()) == []


@pytest.mark.system
def test_the_browser_listens_on_loopback_and_ends_with_a_killed_run(bench, offline_chromium):
    source = bench.add(top=needs()).script("start(); sys.stdin.read()")
    profile = browser_profile(source.connection)
    with bench.start("sync", "c") as run:
        try:
            [start] = eventually(lambda: source.starts, 300)
            address = urlsplit(start["bindings"]["browser_automation"]["ws_url"])
            sockets = [s for p in browser_processes(profile) for s in p.net_connections("tcp")]
            assert {s.laddr for s in sockets if s.status == "LISTEN"} == {
                ("127.0.0.1", address.port)
            }
        finally:
            run.kill()
    eventually(lambda: not browser_processes(profile))
    assert source.send().status == "succeeded"


@pytest.mark.system
def test_the_example_gives_its_recorded_output(bench):
    """The browser template, which is on the same kit, is the one that goes through `verify`."""
    program("chromium")
    assert "1 of 1 cases passed" in bench.pdpp("smoke", EXAMPLE)
