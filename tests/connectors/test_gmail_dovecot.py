"""The standard half of IMAP, against a server that we did not write."""

import pytest

from tests.connectors.gmail_dovecot import ALL_MAIL, GmailRelay, run_dovecot
from tests.connectors.gmail_server import CREDENTIALS, FIXTURES, make_certificate

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def dovecot(tmp_path_factory):
    with run_dovecot(make_certificate(tmp_path_factory.mktemp("tls"))) as server:
        yield server


@pytest.fixture
def relay(dovecot):
    server = GmailRelay(dovecot)
    yield server
    server.close()


def ok(reply):
    assert reply[0] == "OK", reply
    return reply[1]


def test_a_mailbox_is_followed_through_every_kind_of_change(connect, dovecot, relay):
    mail = connect("gmail", **relay.options, imap_slice_messages=5)
    mail.env |= CREDENTIALS
    *first, later = (path.read_bytes() for path in sorted((FIXTURES / "imap/eml").iterdir()))
    with dovecot.client(CREDENTIALS["GMAIL_ADDRESS"]) as owner:
        assert mail.sync().sent["messages"] == 0  # An empty mailbox is no error.
        for raw in first:
            ok(owner.append(ALL_MAIL, None, '" 1-Jan-2024 00:30:00 +0100"', raw))
        assert [gap["reason"] for gap in mail.sync().skips] == ["historical_backfill_pending"]
        assert mail.sync().sent["messages"] == 3
        assert mail.gaps == []
        assert sorted(row["size_bytes"] for row in mail.rows("messages")) == sorted(map(len, first))
        assert mail.years("messages") == {2023: 8}
        assert mail.row("labels", canonical_name="all_mail")["name"] == "[Gmail]/Tous les éléments"
        assert mail.sync().records == []

        ok(owner.select(ALL_MAIL))
        assert ok(owner.search(None, "SEEN")) == [b""]
        assert ok(owner.search(None, "RECENT")) == [b"1 2 3 4 5 6 7 8"]
        for row in mail.rows("attachments"):  # Dovecot numbers and measures the parts as we do.
            size = str(mail.row("messages", id=row["message_id"])["size_bytes"])
            number = str([str(len(raw)) for raw in first].index(size) + 1)
            part = ok(owner.fetch(number, f"(BODY.PEEK[{row['part_index']}])"))[0][1]
            assert len(part) == row["size_bytes"]
        assert len(mail.rows("attachments")) == 3

        ok(owner.store("4", "+FLAGS", "(\\Seen \\Flagged)"))
        ok(owner.store("3", "+FLAGS", "(\\Deleted)"))
        ok(owner.expunge())
        ok(owner.append(ALL_MAIL, None, None, later))
        changed = mail.sync()
        assert any("CHANGEDSINCE" in command for command in relay.commands)
        assert (changed.sent["messages"], changed.sent["message_bodies"]) == (2, 1)
        assert (changed.deleted["messages"], changed.deleted["attachments"]) == (1, 2)
        assert mail.row("messages", is_seen=True, is_flagged=True)["subject"] == "Garden news"

        before = ok(owner.status(ALL_MAIL, "(UIDVALIDITY)"))
        ok(owner.close())
        ok(owner.rename(ALL_MAIL, "Old"))
        ok(owner.select("Old"))
        ok(owner.copy("1:*", ALL_MAIL))
        assert ok(owner.status(ALL_MAIL, "(UIDVALIDITY)")) != before
        relay.commands.clear()
        renumbered = mail.sync()
        assert (renumbered.sent, renumbered.deleted) == ({"labels": 1}, {})
        assert not any("BODY" in command for command in relay.commands)


def test_dovecot_itself_is_verified_and_then_refused_as_not_gmail(connect, dovecot):
    mail = connect("gmail", imap=True, imap_host="127.0.0.1", imap_port=dovecot.port)
    mail.env |= CREDENTIALS
    mail.sync(fails="tls_untrusted")
    mail.sync(imap_ca_file=dovecot.certificate.file, fails="not_gmail")
    mail.env["GOOGLE_APP_PASSWORD_PDPP"] = "wrong"
    assert mail.sync(fails="auth_failed").error["recovery_hint"] == "refresh_credentials"
