"""The gmail connector over a real socket, against a server with Gmail's extensions."""

import hashlib
import json
import threading
from collections import Counter

import pytest

from pdpp_pipeline.connectors.gmail.imap_session import connect as open_session
from pdpp_pipeline.connectors.gmail.settings import ImapSettings
from tests.connectors.gmail_server import (
    ADDRESS,
    CREDENTIALS,
    FIXTURES,
    PASSWORD,
    GmailServer,
    Reply,
    make_certificate,
)
from tests.connectors.harness import write

TAKEOUT = FIXTURES / "takeout-20250701T000000Z-001.zip"
CHOIR, BILL, GARDEN = "1786842080870404242", "1792687472640004242", "1800637356441604242"
KOREAN, SPAM, NEW = "1822939309670404242", "1831274230579204242", "1854376457011204242"
NOTE = b"Subject: note\r\n\r\nhello\r\n"


@pytest.fixture
def server(tmp_path):
    gmail = GmailServer(make_certificate(tmp_path))
    yield gmail
    gmail.close()


@pytest.fixture
def mail(connect, server):
    connection = connect("gmail", **server.options)
    connection.env |= CREDENTIALS
    return connection


def reasons(mail):
    return [gap["reason"] for gap in mail.gaps]


def refuse(server, word, *reply, after=0):
    """Commands with `word` get this reply, once `after` of them have been served."""
    served = Counter()

    def before(command):
        served[word] += word in command
        if word in command and served[word] > after:
            raise Reply(*reply)

    server.before = before


def test_three_states_of_one_account(mail, server):
    mail.sync()
    counts = {"labels": 13, "threads": 7, "messages": 8, "message_bodies": 8, "attachments": 3}
    counts |= {"contacts": 0, "settings": 0, "unrecognised": 0}
    assert mail.counts() == counts
    assert mail.years("messages") == mail.years("message_bodies") == {2023: 1, 2024: 4, 2025: 3}
    assert mail.years("threads") == {2023: 1, 2024: 3, 2025: 3}
    assert mail.years("attachments") == {2024: 2, 2025: 1}
    assert mail.findings() == []
    bill = mail.row("messages", id=BILL)
    assert bill["labels"] == ["\\Starred", "Bills, paid", "Work/2024", 'Tax (2024) "final"']
    assert mail.row("messages", is_answered=True, is_seen=True)["id"] == CHOIR
    assert mail.row("labels", name="[Gmail]/Entwürfe", message_count=1)["is_system"]
    assert not mail.row("labels", name="Reçus", message_count=1)["is_system"]
    assert mail.row("labels", canonical_name="spam")["message_count"] is None

    server.commands.clear()
    assert mail.sync().records == []
    assert not any("FETCH" in command for command in server.commands)

    server.load(2)
    run = mail.sync()
    assert mail.counts() == counts | {"threads": 6}
    assert mail.years("messages") == {2023: 1, 2024: 4, 2025: 2, 2026: 1}
    assert run.deleted == {"threads": 1, "messages": 1, "message_bodies": 1}
    assert KOREAN not in mail.lake["messages"]
    assert mail.row("threads", id=CHOIR)["message_count"] == 3
    assert (
        mail.row("messages", id=GARDEN, is_seen=True, labels=["Work"])["subject"] == "Garden news"
    )
    assert any("(CHANGEDSINCE 9008)" in command for command in server.commands)

    server.load(3)
    assert mail.sync().records == []
    assert len(server.downloaded) == len(set(server.downloaded)) == 9
    verbs = {command.removeprefix("UID ").split()[0] for command in server.commands}
    assert verbs == {"CAPABILITY", "LOGIN", "LIST", "EXAMINE", "SEARCH", "FETCH", "LOGOUT"}


def test_both_routes_give_the_same_ids_and_content(mail, connect):
    takeout = connect("gmail", path=TAKEOUT, store_attachments=True)
    takeout.sync()
    mail.sync(store_attachments=True)
    by_route = {"labels", "canonical_labels", "is_answered", "is_seen"}
    for stream in ("messages", "message_bodies", "attachments"):
        for key, row in mail.lake[stream].items():
            other = takeout.lake[stream][key]
            assert {field for field in row if row[field] != other[field]} <= by_route
    assert len(mail.lake["messages"]) == 8
    for connection in (mail, takeout):
        assert connection.row("messages", id=CHOIR)["canonical_labels"][:2] == [
            "inbox",
            "important",
        ]


def test_after_a_takeout_imap_downloads_only_what_it_lacks(mail, server):
    mail.sync(path=TAKEOUT, imap=False)
    assert server.commands == []
    run = mail.sync(imap=True)
    assert not any(message.startswith("Reading") for message in run.progress)
    assert (server.downloaded, len(mail.lake["messages"])) == ([], 11)
    assert mail.row("labels", canonical_name="inbox")["name"] == "INBOX"

    server.load(2)
    server.deliver(SPAM, NOTE, internaldate="05-May-2025 10:00:00 +0000")  # "Not spam" ...
    mail.sync()
    assert server.downloaded == [NEW]
    assert mail.row("messages", id=SPAM)["labels"] == []
    server.remove(SPAM)  # ... and spam again.
    mail.sync(full=True)
    assert mail.row("messages", id=SPAM)["labels"] == ["Spam", "Unread"]
    assert KOREAN not in mail.lake["messages"], "the old export must not bring it back"
    assert mail.findings() == []


def test_once_imap_is_off_a_newer_takeout_has_the_say(mail, tmp_path):
    mail.sync()
    mail.sync(imap=False, path=TAKEOUT)
    assert mail.row("messages", id=GARDEN)["labels"] == ["\\Inbox"]
    newer = write(tmp_path / "in", {"takeout-29990101T000000Z-001.zip": TAKEOUT.read_bytes()})
    mail.sync(path=newer)
    assert mail.row("messages", id=GARDEN)["labels"][0] == "Inbox"


def test_a_restored_message_returns_whole_without_a_download(mail, server):
    mail.sync()
    whole = json.dumps(mail.lake, sort_keys=True)
    message = server.remove(BILL)
    assert mail.sync().deleted["attachments"] == 2
    del message["uid"]
    server.deliver(BILL, **message)
    mail.sync()
    assert json.dumps(mail.lake, sort_keys=True) == whole
    assert server.downloaded.count(BILL) == 1


def test_a_first_sync_goes_in_slices_and_survives_crashes(mail, server):
    run = mail.sync(imap_slice_messages=3)
    assert mail.years("messages") == {2025: 3}
    assert run.skips[0]["message"].startswith("5 message(s)")
    mail.sync(lose="everything")
    assert reasons(mail) == ["historical_backfill_pending"]
    assert mail.sync().sent["messages"] == 5
    assert (mail.findings(), len(server.downloaded)) == ([], 8)


def test_the_daily_allowance_holds_across_runs(mail, server):
    mail.sync(imap_daily_megabytes=0.0005)
    assert "imap_daily_megabytes" in mail.sync().skips[0]["message"]
    assert len(server.downloaded) == len(mail.lake["messages"]) == 2
    mail.sync(imap_daily_megabytes=1)
    assert (mail.gaps, len(server.downloaded)) == ([], 8)


@pytest.mark.parametrize(
    "reply", [(), ("NO [OVERQUOTA] Account exceeded command or bandwidth limits.",)]
)
def test_an_interrupted_download_keeps_its_progress(mail, server, reply):
    for number in range(1, 200):
        server.deliver(str(number), NOTE)
    refuse(server, "BODY", *reply, after=1)
    mail.sync()
    assert (len(mail.lake["messages"]), reasons(mail)) == (200, ["historical_backfill_pending"])
    server.before = lambda command: None
    assert mail.sync().sent["messages"] == 7
    assert (mail.gaps, len(server.downloaded)) == ([], 207)


def test_a_renumbering_that_breaks_off_deletes_nothing(mail, server):
    server.load(2)
    mail.sync()
    server.load(3)
    refuse(server, "FETCH")
    assert mail.sync(fails="imap_connection_failed").records == []
    server.before = lambda command: None
    server.remove(GARDEN)
    assert mail.sync().deleted["messages"] == 1


def test_one_message_that_cannot_be_fetched_is_a_gap_until_it_can(mail, server):
    server.unfetchable = {9}
    (gap,) = mail.sync().skips
    assert (gap["reason"], gap["record_key"]) == ("message_unavailable", BILL)
    assert len(mail.lake["messages"]) == 7
    server.unfetchable = set()
    assert mail.sync().sent["messages"] == 1
    assert mail.gaps == []


def test_changes_are_followed_without_condstore_and_with_odd_labels(mail, server):
    server.capabilities.remove("CONDSTORE")
    mail.sync()
    server.change(server.messages[0], x_gm_labels=["a[b", "NIL", "2024", "R&-D", "x) (y", "{3}x"])
    assert mail.sync().sent["messages"] == 1
    assert mail.row("messages", id=CHOIR)["labels"] == [
        "a[b",
        "NIL",
        "2024",
        "R&D",
        "x) (y",
        "{3}x",
    ]


def test_nothing_is_removed_on_a_listing_that_may_be_short(mail, server):
    mail.sync()
    server.messages.pop()
    assert (mail.sync().deleted, reasons(mail)) == ({}, ["listing_incomplete"])
    server.mailbox["exists"] = 7
    for number in range(1, 994):
        server.deliver(str(number), NOTE)
    assert mail.sync(imap_slice_messages=1).deleted == {}
    assert reasons(mail) == ["folder_size_limit", "historical_backfill_pending"]
    server.deliver("994", NOTE)
    assert mail.sync().deleted["messages"] == 1


def test_another_account_is_refused_and_another_address_is_not(mail, server):
    mail.sync()
    server.addresses += ["a.da@example.com", "bo@example.org"]
    mail.env["GMAIL_ADDRESS"] = "a.da@example.com"
    assert mail.sync().records == []
    for message in server.messages:
        message["x_gm_msgid"] = "9" + message["x_gm_msgid"][2:]
    mail.env["GMAIL_ADDRESS"] = "bo@example.org"
    assert mail.sync(fails="other_account").records == []


def test_a_time_range_downloads_only_its_own_mail(mail, server):
    year = {"since": "2025-01-01T00:00:00Z", "until": "2026-01-01T00:00:00Z"}
    mail.sync(scope=[{"name": "messages", "time_range": year}])
    assert len(mail.lake["messages"]) == len(server.downloaded) == 3
    mail.sync(scope=[{"name": "threads", "time_range": {"until": "2024-01-01T00:00:00Z"}}])
    assert mail.row("threads")["message_count"] == 2
    mail.sync()
    assert len(mail.lake["messages"]) == len(server.downloaded) == 8


@pytest.mark.parametrize(("keep", "downloads"), [(False, 10), (True, 8)])
def test_attachments_can_be_stored_later(mail, server, keep, downloads):
    mail.sync(keep_sources=keep)
    assert mail.sync(store_attachments=True).sent == {"attachments": 3}
    row = mail.row("attachments", content_type="text/csv")
    assert mail.blob_server.blobs[row["blob_ref"]["blob_id"]] == b"item,eur\nrope,40\n"
    assert row["content_sha256"] == hashlib.sha256(b"item,eur\nrope,40\n").hexdigest()
    assert len(server.downloaded) == downloads


def test_no_password_goes_to_an_unverified_server(connect, mail, server, tmp_path_factory):
    del mail.options["imap_ca_file"]
    mail.sync(fails="tls_untrusted")
    mail.sync(imap_ca_file=TAKEOUT, fails="ca_file_unusable")
    misnamed = GmailServer(make_certificate(tmp_path_factory.mktemp("tls"), "127.0.0.2"))
    try:
        assert "mismatch" in mail.sync(**misnamed.options, fails="tls_untrusted").error["message"]
    finally:
        misnamed.close()
    assert server.commands == misnamed.commands == []


def test_credentials(mail, server):
    mail.env["GOOGLE_APP_PASSWORD_PDPP"] = "hunter2-of-ada"
    run = mail.sync(path=TAKEOUT, fails="auth_failed")
    assert "hunter2" not in json.dumps(run.outcome.messages) + run.outcome.stderr
    assert run.sent["messages"] == 11, "the export lands all the same"
    mail.env["GOOGLE_APP_PASSWORD_PDPP"] = "two\r\nlines"
    mail.sync(fails="credentials_invalid")
    del mail.env["GOOGLE_APP_PASSWORD_PDPP"]
    mail.sync(fails="credentials_missing")
    mail.sync(answer={"GOOGLE_APP_PASSWORD_PDPP": PASSWORD})
    mail.env["GMAIL_APP_PASSWORD"] = "qzxw vkjh\xa0gfds plmn\n"
    mail.sync()
    assert PASSWORD.encode() not in (mail.work_dir / "index.sqlite").read_bytes()


@pytest.mark.parametrize(
    ("word", "reply", "code"),
    [
        ("LOGIN", "NO [ALERT] Your account is not enabled for IMAP use.", "imap_disabled"),
        ("LOGIN", "NO [ALERT] Too many simultaneous connections. (Failure)", "rate_limited"),
        ("LOGIN", "NO [UNAVAILABLE] Temporary System Problem", "imap_refused"),
        ("SEARCH", "NO System Error (Failure)", "imap_refused"),
        ("EXAMINE", "OK but it says nothing of the mailbox", "imap_reply_unreadable"),
    ],
)
def test_a_refusal_names_its_cause(mail, server, word, reply, code):
    refuse(server, word, reply)
    assert mail.sync(fails=code).records == []


def test_a_hidden_all_mail_and_a_server_that_is_not_gmail(mail, server):
    server.folders = [folder for folder in server.folders if "\\All" not in folder["attributes"]]
    assert mail.sync(fails="all_mail_hidden").records == []
    server.capabilities.remove("X-GM-EXT-1")
    mail.sync(fails="not_gmail")


def test_a_silent_server_is_given_up_on(mail, server):
    released = threading.Event()
    server.before = lambda command: released.wait(30)
    run = mail.sync(imap_timeout_seconds=0.2, fails="imap_connection_failed")
    released.set()
    assert run.error["retryable"]


def test_a_search_reply_may_pass_a_megabyte(server):
    server.messages = [{"uid": uid} for uid in range(1_000_000, 1_150_000)]
    options = server.options
    settings = ImapSettings("127.0.0.1", options["imap_port"], options["imap_ca_file"], 30, 1, 1)
    with open_session(settings) as session:
        session.sign_in(ADDRESS, PASSWORD)
        session.examine(next(one for one in session.folders() if one.role == "all_mail"))
        assert len(session.uids()) == 150_000
