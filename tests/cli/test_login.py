"""`pdpp login` for tokens, `pdpp pages` and `pdpp request`."""

import os
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from pdpp_pipeline.connectors.kit.browser.stand_in import Reply, StandIn
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import BUILT_IN
from pdpp_pipeline.reading import archive_requests
from tests.in_process import pdpp
from tests.support import Source

TOKEN = "ghp_MadeUpForThisTest0123456789"


class Provider(StandIn):
    def page(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply.json({"message": request.headers["Authorization"]}, 401)
        account = Reply.json({"login": "ada", "data": {"user": {"id": "user-7"}}})
        account.headers["X-OAuth-Scopes"] = "repo, delete_repo"
        return account


def connect(bench, key, **values):
    add_connection(bench.home, key, {"connector": key}, values, {})
    return Source(bench, key)


@pytest.mark.parametrize(
    ("key", "secret", "words"),
    [
        ("github", "GITHUB_PERSONAL_ACCESS_TOKEN", ["ada", "lacks the scope gist", "delete_repo"]),
        ("ynab", "YNAB_PERSONAL_ACCESS_TOKEN", ["user-7", "never expires"]),
    ],
)
def test_a_token_is_stored_only_once_it_is_proven(bench, key, secret, words):
    with Provider().serving() as provider:
        connect(bench, key, base_url=provider.url)
        said = bench.pdpp("login", key, "--no-open", stdin="ghp_Wrong\n", status=1)
        assert "HTTP 401" in bench.stderr and "ghp_Wrong" not in said + bench.stderr
        assert bench.home.backend.secrets(key).get(secret) is None
        said = bench.pdpp("login", key, "--no-open", stdin=f" {TOKEN}\n")
    assert provider.requests == ["GET /user"] * 2
    assert all(word in said for word in words) and TOKEN not in said + bench.stderr
    assert bench.home.backend.secrets(key).get(secret) == TOKEN
    assert TOKEN not in bench.home.config.read_text()


def test_a_connection_that_reads_exports_needs_no_login(bench):
    connect(bench, "amazon", path=str(bench.folder))
    pdpp(bench, "login", "amazon", status=2)
    assert "pdpp set amazon live=true" in bench.stderr


def test_without_the_extra_a_live_sync_says_what_to_install(bench):
    (bench.folder / "sitecustomize.py").write_text("import sys; sys.modules['playwright'] = None")
    values = {"live": "true", "base_url": "http://127.0.0.1:9"}
    with Provider().serving() as browser:
        table = {"connector": "amazon", "browser_cdp_url": f"ws{browser.url[4:]}/devtools"}
        add_connection(bench.home, "amazon", table, values, {"PYTHONPATH": str(bench.folder)})
        message = Source(bench, "amazon").sync().error.message
    assert "pip install 'pdpp-pipeline[browser]'" in message and "\n" not in message


def test_kept_pages_are_tried_offline_and_pruned(bench):
    pytest.importorskip("bs4")
    connect(bench, "amazon", path=str(BUILT_IN / "amazon/fixtures/layout-b")).sync()
    page = bench.home.work("amazon") / "kept-pages" / "list-1.html"
    page.parent.mkdir()
    heading = '<!-- pdpp {"version": 1, "kind": "list"} -->\n'
    page.write_text(f"{heading}<h1>Your Orders</h1>")
    assert "nothing was found for card (.order-card" in pdpp(bench, "pages", "amazon", status=1)
    page.write_text(f'{heading}<b class="num-orders">0 orders</b>')
    [outcome] = pdpp(bench, "pages", "amazon", "--json")
    assert (outcome["problem"], outcome["read"]["stated"]) == (None, 0)

    pdpp(bench, "prune")
    assert page.exists()
    os.utime(page, (0, 0))
    assert "removed 1 kept page" in pdpp(bench, "prune").lower()
    assert not page.exists()


def test_a_request_follows_the_mail_and_ends_when_the_archive_lands(bench, monkeypatch):
    mailbox, now = bench.folder / "mail.mbox", datetime.now(UTC)

    def receive(*messages):
        with mailbox.open("a") as file:
            for hours, sender, subject in messages:
                sent = now + timedelta(hours=hours)
                file.write(
                    f"From {1000 + hours}@xxx {sent:%a %b %d %H:%M:%S +0000 %Y}\n"
                    f"X-GM-THRID: {1000 + hours}\nX-Gmail-Labels: Inbox\nFrom: {sender}\n"
                    f"Date: {format_datetime(sent)}\nSubject: {subject}\n\n"
                    "https://elsewhere.invalid/link\n\n"
                )
        assert mail.sync().status == "succeeded"

    def states():
        listed = pdpp(bench, "request", "--json")
        assert "invalid" not in str(listed)
        return [request["state"] for request in listed]

    mail = connect(bench, "gmail", path=str(mailbox))
    pdpp(bench, "request", "amazon", "--no-open")
    assert "privacy-central" in bench.stderr
    pdpp(bench, "request", "amazon", "--no-open")
    assert "open already" in bench.stderr and "privacy-central" not in bench.stderr
    receive(
        (-48, "no-reply@amazon.com", "Your data is ready"),
        (1, "no-reply@notamazon.com", "Your data is ready"),
    )
    assert states() == ["asked"]
    receive((2, "no-reply@amazon.com", "Your Data Request Confirmation"))
    assert states() == ["needs_confirming"]
    with monkeypatch.context() as later:
        later.setattr(archive_requests, "system_clock", lambda: now + timedelta(days=40))
        assert states() == ["overdue"]
    receive((3, "no-reply@amazon.com", "Your data is ready to download"))
    assert states() == ["ready"]
    assert "your Amazon archive is ready" in pdpp(bench, "status")

    orders = connect(bench, "amazon", path=str(BUILT_IN / "amazon/fixtures/layout-b"))
    orders.sync()
    assert states() == []
    pdpp(bench, "request", "amazon", "--no-open")
    orders.sync(full=True)  # The old export is no answer to a new request.
    assert len(states()) == 1
    pdpp(bench, "request", "amazon", "--cancel")
    assert states() == []
