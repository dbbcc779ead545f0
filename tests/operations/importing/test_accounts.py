"""Which connection an export goes into, and which of a bank's accounts."""

import json
import shutil

import pytest

from pdpp_pipeline import api
from pdpp_pipeline.errors import UsageError
from tests.connectors.harness import zip_bytes
from tests.operations.importing.conftest import fixture
from tests.operations.importing.test_finding import CHATGPT, MBOX, STATEMENT, members_of

CONTACTS = {"Takeout/Contacts/All Contacts/All Contacts.vcf": "BEGIN:VCARD\nFN:Al\nEND:VCARD\n"}
CHECKING_CSV = fixture("usaa/healthy/checking-4321/bk_download.csv")
CARD_CSV = fixture("usaa/older/credit-card-8765/bk_download.csv")


def mailbox(owner, *ids):
    return "".join(
        f"From {number}@xxx Mon May 26 20:18:05 +0000 2025\r\nX-GM-THRID: {number}\r\n"
        f"Delivered-To: {owner}\r\nSubject: {number}\r\n\r\nHello\r\n\r\n"
        for number in ids
    )


def changed(path, old, new):
    return zip_bytes({n: content.replace(old, new) for n, content in members_of(path).items()})


def test_each_account_has_its_own_connection(downloads):
    downloads.only("gmail", "slack", "chatgpt")
    slack, mail = fixture("slack/export.zip"), "Takeout/Mail/All mail.mbox"
    user = json.loads(members_of(CHATGPT)["user.json"])["id"].encode()
    downloads.put(
        {
            "takeout-20250101T000000Z-001.zip": zip_bytes({mail: mailbox("a@example.org", 1, 2)}),
            "takeout-20250202T000000Z-001.zip": zip_bytes({mail: mailbox("b@example.org", 3)}),
            "takeout-20250202T000000Z-003.zip": zip_bytes(CONTACTS),
            "alias.mbox": mailbox("other-name@example.org", 2),
            "s1.zip": slack,
            "s2.zip": changed(slack, b"T0INVENT1", b"T0ANOTHER"),
            "s3.json": fixture("slack/dump/C0GENERAL.json"),
            "g1.zip": CHATGPT,
            "g2.zip": changed(CHATGPT, user, b"user-another"),
        }
    )
    assert {path: name for path, (_, name) in downloads.run(dry_run=True).items()} == {
        "takeout-20250101T000000Z-001.zip": "gmail",
        "alias.mbox": "gmail",
        "takeout-20250202T000000Z-001.zip": "gmail_2",
        "takeout-20250202T000000Z-003.zip": "gmail_2",
        "s1.zip": "slack",
        "s2.zip": "slack_2",
        "s3.json": None,  # Both workspaces have its channel.
        "g1.zip": "chatgpt",
        "g2.zip": "chatgpt_2",
    }
    notes = {downloads.short(export.path): export.note for export in downloads.last.exports}
    assert "Part 002" in notes["takeout-20250202T000000Z-003.zip"]
    assert "--into NAME" in notes["s3.json"]
    assert [question.choices for question in downloads.owner.questions] == [["slack", "slack_2"]]


def test_a_connection_that_was_added_takes_its_own_account_and_no_other(downloads):
    downloads.only("gmail")
    downloads.put({"old/a.mbox": mailbox("a@example.org", 1)})
    api.add("mail", "gmail", home=downloads.bench.home, options={"path": downloads.folder / "old"})
    downloads.sync("mail")
    shutil.rmtree(downloads.folder)

    downloads.put({"a.mbox": mailbox("a@example.org", 2), "b.mbox": mailbox("b@example.org", 3)})
    assert downloads.run() == {"a.mbox": ("new", "mail"), "b.mbox": ("new", "gmail")}
    assert downloads.bench.column("SELECT id FROM mail.messages ORDER BY id") == ["1", "2"]

    downloads.put({"c.mbox": MBOX})
    assert downloads.run("c.mbox", into="mail", dry_run=True) == {"c.mbox": ("new", "mail")}
    api.add("gpt", "chatgpt", home=downloads.bench.home, options={"path": "none"})
    with pytest.raises(UsageError, match="not one of its connections"):
        downloads.run("c.mbox", into="gpt")


def test_a_bank_file_that_names_no_account_is_placed_by_its_rows_or_by_the_owner(downloads):
    downloads.only("usaa")
    downloads.put({"s.pdf": STATEMENT, "a.csv": CHECKING_CSV, "scans-0412/b.csv": CARD_CSV})
    accounts = "SELECT DISTINCT account_id FROM usaa.transactions ORDER BY 1"

    assert downloads.run()["scans-0412/b.csv"] == ("undecided", None)
    assert [question.choices for question in downloads.owner.questions] == [["checking-4321"]]
    assert "b.csv --account ACCOUNT" in downloads.last.exports[-1].note
    assert downloads.bench.column(accounts) == ["4321"]
    checking = downloads.count("usaa.transactions")
    assert checking == 9 + 7 - 5

    downloads.run(answers=["credit-card-1111"])
    assert downloads.bench.column(accounts) == ["1111", "4321"]
    with pytest.raises(UsageError, match="cannot name the account"):
        downloads.run("scans-0412/b.csv", account="../x")
    downloads.run("scans-0412/b.csv", account="credit-card-8765")
    assert downloads.bench.column(accounts) == ["4321", "8765"]
    assert downloads.count("usaa.transactions") == checking + 4


def test_files_that_name_no_account_are_not_merged_with_each_other(downloads):
    downloads.only("usaa")
    downloads.put({"a.csv": CHECKING_CSV, "b.csv": CARD_CSV})
    assert {state for state, _ in downloads.run(dry_run=True).values()} == {"undecided"}
    # Alone, it can be mistaken for nothing.
    assert downloads.run("a.csv", dry_run=True) == {"a.csv": ("new", "usaa")}
    assert "--account" in downloads.last.exports[0].note


def test_the_banks_share_a_folder_with_each_other_and_with_amazon(downloads):
    downloads.put(
        {
            "chase": fixture("chase/healthy/checking"),
            "checking-4321": CHECKING_CSV.parent,
            "orders.zip": fixture("amazon/layout-a/Your Orders.zip"),
        }
    )
    for bank in "chase", "usaa":
        api.add(bank, bank, home=downloads.bench.home, options={"path": downloads.folder})
        assert downloads.sync(bank).streams["accounts"]["inserted"] == 1
