"""The gmail connector on Takeouts and other mailboxes."""

import email
import email.policy
import gzip
import json
import re
import zipfile

import pytest

from tests.connectors.gmail_server import FIXTURES
from tests.connectors.harness import tar_bytes, write, zip_bytes
from tests.connectors.planting import Planter, unrecognised
from tests.support import ROOT, shared

TAKEOUT = FIXTURES / "takeout-20250701T000000Z-001.zip"
LATER = FIXTURES / "takeout-20260201T000000Z-001.zip"
MBOX = (FIXTURES / "takeout.mbox").read_bytes()
ENTRIES = re.split(rb"(?m)^(?=From \d+@xxx)", MBOX)[1:]
CHOIR, REPLY, BILL = "1786842080870404242", "1786968539136004242", "1792687472640004242"
GARDEN, DRAFT = "1800637356441604242", "1828465724620804242"
# id: received_at, date, subject, labels, body_text
EXPECTED = {
    "1409726545920004242": ("2012-08-08T10:00:00", None, None, ["Chat"], "see you at six"),
    CHOIR: (
        "2023-12-31T23:30:00",
        "2023-12-31T23:30:00",
        "Choir rota",
        ["Inbox", "Important", "Opened", "Category Personal"],
        "Hello Ada,\n\nFrom January we meet on Tuesdays.\n>From the old minutes: Mondays.",
    ),
    REPLY: (
        "2024-01-02T09:00:00",
        "2024-01-02T09:00:00",
        "Re: Choir rota",
        ["Sent"],
        "Tuesdays suit me.\n\nFrom what I hear, the hall is free.",
    ),
    BILL: (
        "2024-03-05T12:00:00",
        "2024-03-05T12:00:00",
        "Grüße aus Köln",
        ["Archived", "Starred", "Opened", "Bills, paid", "Work/2024"],
        "Die Rechnung über 40 € liegt bei.",
    ),
    GARDEN: (
        "2024-06-01T06:00:00",
        "2024-06-01T06:00:00",
        "Garden news",
        ["Inbox", "Unread", "Category Promotions"],
        "Tulips & leeks\u2028half price",
    ),
    "1800637361684484242": (
        "2024-06-01T06:00:05",
        None,
        "Café reçu",
        ["Archived", "Opened", "Reçus"],
        "Merci, à bientôt.",
    ),
    "1822939309670404242": (
        "2025-02-02T10:00:00",
        "2025-02-02T10:00:00",
        "안녕하세요",
        ["Inbox", "Opened"],
        "회의는 금요일입니다.",
    ),
    "1825566621696004242": (
        "2025-03-03T10:00:00",
        "2025-03-03T10:00:00",
        "Fwd: tickets",
        ["Inbox", "Opened"],
        "See the attached mail.",
    ),
    DRAFT: ("2025-04-04T10:00:00", None, None, ["Drafts"], ""),
    "1831274230579204242": (
        "2025-05-05T10:00:00",
        "2037-01-01T00:00:00",
        "You won",
        ["Spam", "Unread"],
        "Claim a teapot.",
    ),
    "1834173333504004242": (
        "2025-06-06T10:00:00",
        "2025-06-06T10:00:00",
        "Scan",
        ["Trash", "Opened"],
        None,
    ),
}


@pytest.fixture
def synced(connect, tmp_path_factory):
    """A connection after one run over a folder of these files."""

    def make(files, **arguments):
        mail = connect("gmail", path=write(tmp_path_factory.mktemp("in") / "exports", files))
        mail.run = mail.sync(**arguments)
        return mail

    return make


def test_the_sample_takeout(connect):
    mail = connect("gmail", path=TAKEOUT)
    mail.sync()
    counts = {"labels": 16, "threads": 10, "messages": 11, "message_bodies": 11, "attachments": 4}
    assert mail.counts() == counts | {"contacts": 0, "settings": 0, "unrecognised": 0}
    assert mail.years("message_bodies") == {2012: 1, 2023: 1, 2024: 4, 2025: 5}
    assert mail.years("threads") == {2012: 1, 2023: 1, 2024: 3, 2025: 5}
    assert mail.years("attachments") == {2024: 2, 2025: 2}
    for key, (received, date, subject, labels, text) in EXPECTED.items():
        row, body = mail.row("messages", id=key), mail.row("message_bodies", id=key)
        assert (row["received_at"], row["date"]) == (f"{received}.000Z", date and f"{date}.000Z")
        assert (row["subject"], row["labels"]) == (subject, labels)
        assert (body["body_text"] and body["body_text"].strip()) == text
        source = "html_stripped" if key == GARDEN else "text_plain" if text else "empty"
        assert body["body_source"] == source
    assert {k: (v["filename"], v["content_type"]) for k, v in mail.lake["attachments"].items()} == {
        f"{BILL}:1.2": (None, "image/png"),
        f"{BILL}:2": ("Rechnung März.csv", "text/csv"),
        "1825566621696004242:2": ("tickets.eml", "message/rfc822"),
        "1834173333504004242:1": ("scan.png", "image/png"),
    }
    assert mail.row("messages", id=REPLY)["to"] == [
        {"name": "Tester, Bo", "email": "bo@example.org"},
        {"name": "Quill, Cy", "email": "cy@example.net"},
    ]
    assert mail.row("messages", id=GARDEN, is_seen=False)["to"] == []
    assert mail.row("messages", is_flagged=True)["id"] == BILL
    assert mail.row("messages", is_draft=True)["id"] == DRAFT
    choir = mail.row("threads", message_count=2, subject="Choir rota")
    assert choir["participant_emails"] == ["ada@example.com", "bo@example.org", "cy@example.net"]
    assert mail.row("labels", name="Inbox", canonical_name="inbox")["message_count"] == 4
    assert mail.row("labels", parent_name="Work")["name"] == "Work/2024"
    assert mail.findings() == []
    assert mail.blob_server.blobs == {}
    assert mail.sync().records == []


def test_every_packing_and_saving_gives_the_same_rows(synced):
    clean = synced({"a.mbox": MBOX}).lake
    parts = {
        "t-001.zip": zip_bytes({"Takeout/archive_browser.html": "<html>"}),
        "t-002.tgz": tar_bytes({"Takeout/E-Mail/Posteingang.mbox": b"".join(ENTRIES[:7])}),
        "deep/er/All mail-003.mbox.gz": gzip.compress(b"".join(ENTRIES[4:])),
        "Takeout/Mail/Empty label.mbox": b"",
        "Takeout/Drive/not mine.mbox": ENTRIES[0].replace(b"From 18", b"From 19"),
    }
    assert synced(parts).lake == clean
    assert synced({"mail.txt": b"\xef\xbb\xbf\n" + MBOX.replace(b"\r\n", b"\n")}).lake == clean
    twice = synced({"t.zip": zip_bytes({"a.mbox": MBOX, "b.mbox": b"".join(ENTRIES[:3])})})
    assert (twice.lake, twice.run.left_out["messages", "repeated_message"]) == (clean, 3)


def test_overlapping_exports_give_the_same_rows_in_either_order(connect):
    forward, backward = connect("gmail"), connect("gmail")
    for first, second in ((TAKEOUT, LATER), (LATER, TAKEOUT)):
        forward.sync(path=first)
        backward.sync(path=second)
    assert forward.lake == backward.lake
    assert len(forward.lake["messages"]) == 12
    assert forward.row("messages", id=GARDEN)["labels"] == ["Archived", "Opened", "Work"]
    assert forward.row("threads", id=CHOIR, unread_count=1)["message_count"] == 3


def test_a_whole_copy_wins_over_one_that_lost_its_last_lines(synced):
    short = MBOX[: MBOX.index(b"From what I hear")]
    for files in ({"a": short, "b": MBOX}, {"a": MBOX, "b": short}):
        assert "hall is free" in synced(files).row("message_bodies", id=REPLY)["body_text"]


def test_flags_are_null_where_the_language_leaves_doubt(synced):
    def flags(labels):
        mail = synced({"a.mbox": ENTRIES[0].replace(b"Spam,Unread", labels.encode())})
        row = mail.row("messages")
        return row["is_seen"], row["is_flagged"], row["canonical_labels"]

    assert flags("Posteingang,Ungelesen") == (False, None, ["inbox", "unread"])
    assert flags("受信トレイ,未読,Spam") == (None, None, ["受信トレイ", "未読", "spam"])
    assert flags("Inbox,Opened,Ungelesen") == (True, False, ["inbox", "opened", "ungelesen"])


def test_one_bad_message_is_a_gap_and_the_rest_land(synced):
    damaged = MBOX.replace(b"Tue Jan 02 09:00:00 +0000 2024", b"Tue Jan 0")
    mail = synced({"a.mbox": damaged})
    (gap,) = mail.gaps
    assert gap["locator"] == f"exports/a.mbox, message 2 at byte {len(ENTRIES[0])}"
    assert mail.lake["messages"].keys() == EXPECTED.keys() - {REPLY}
    assert mail.row("message_bodies", id="1831274230579204242")["body_text"] == "Claim a teapot.\n"
    write(mail.options["path"], {"a.mbox": MBOX})
    mail.sync()
    assert mail.findings() == []


@pytest.mark.parametrize(
    ("files", "code", "landed"),
    [
        ({"a.mbox": MBOX[: MBOX.index(b"the hall")]}, "cut_off_input", 1),
        ({"a.mbox": MBOX[: MBOX.index(b"Subject: Fwd")]}, "cut_off_input", 2),
        ({"a.zip": TAKEOUT.read_bytes()[:1500], "b.zip": LATER.read_bytes()}, "cut_off_input", 2),
        ({"a.mbox": MBOX[100:]}, "invalid_mbox", 0),
        ({"a.mbox": b"", "notes.txt": "From me to you\n"}, "no_input", 0),
    ],
)
def test_a_bad_input_is_an_error_that_names_it(synced, files, code, landed):
    mail = synced(files, fails=code)
    assert next(iter(files)) in mail.run.error["message"]
    assert len(mail.lake["messages"]) == landed


def test_nothing_lands_from_an_archive_that_fails_its_checksum(synced):
    long = MBOX + ENTRIES[0].replace(b"From 18", b"From 19") + b"more text\r\n" * 300_000
    packed = zip_bytes({"a.mbox": long}, zipfile.ZIP_STORED).replace(b"teapot", b"teacup")
    mail = synced({"a.zip": packed, "b.zip": LATER.read_bytes()}, fails="damaged_archive")
    assert (len(mail.lake["messages"]), len(mail.lake["message_bodies"])) == (2, 2)


def test_a_connection_needs_something_to_read(connect, tmp_path):
    connect("gmail").sync(fails="option_missing")
    connect("gmail", path=tmp_path / "absent").sync(fails="input_missing")


def test_scope_and_crashes_lose_nothing(connect):
    mail = connect("gmail", path=TAKEOUT)
    year = {"since": "2024-01-01T00:00:00Z", "until": "2025-01-01T00:00:00Z"}
    scope = [
        {"name": "messages", "time_range": year, "fields": ["subject"]},
        {"name": "attachments", "resources": [f"{BILL}:2"]},
    ]
    assert mail.sync(scope=scope, store_attachments=True).sent == {"messages": 4, "attachments": 1}
    assert list(mail.blob_server.blobs.values()) == [b"item,eur\nrope,40\n"]
    mail.sync(lose="everything")
    assert mail.sync().sent["messages"] == 11
    assert len(mail.rows("attachments", hydration_status="hydrated")) == 4


def test_a_kept_export_gives_its_attachments_after_it_is_gone(synced):
    mail = synced({"a.mbox": MBOX}, keep_sources=True)
    (mail.options["path"] / "a.mbox").unlink()
    assert mail.sync(store_attachments=True).sent == {"attachments": 4}
    scan = mail.row("attachments", filename="scan.png")
    assert mail.blob_server.blobs[scan["blob_ref"]["blob_id"]].startswith(b"\x89PNG\r\n")


def test_a_groups_mailbox_is_read_only_when_pointed_at(synced):
    group = ENTRIES[0].replace(b"X-Gmail-Labels: Spam,Unread", b"X-Google-Groups: choir")
    name = "Takeout/Groups/choir@googlegroups.com/Themen.mbox"
    mail = synced({name: group, "a.mbox": ENTRIES[1]})
    assert list(mail.lake["messages"]) == [REPLY]
    assert mail.run.left_out == {("messages", "google_groups_mailbox"): 1}
    assert mail.sync(path=mail.options["path"] / name).sent["messages"] == 1


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("suitenumerique-messages/messages.mbox", (3, 2, 3, 3, 1)),
        ("mboxshell/simple.mbox", (0, 4, 5, 5, 0)),
        ("mboxshell/encoded_words.mbox", (0, 3, 3, 3, 0)),
        ("mboxshell/google_groups.mbox", (0, 2, 3, 3, 0)),
    ],
)
def test_other_peoples_files(connect, name, counts):
    mail = connect("gmail", path=shared(f"public/gmail/{name}"))
    mail.sync()
    assert (tuple(mail.counts().values()), mail.gaps) == ((*counts, 0, 0, 0), [])


@pytest.mark.parametrize(
    ("name", "subject", "text"),
    [
        (
            "text-after-inline-image",
            "Kitchen",
            "Here is the leak under the sink:\n\nThe plumber comes on Thursday at nine.\n\nInes",
        ),
        ("iso-2022-jp-circled-digits", "遠足のお知らせ", "遠足の持ち物です。\n①水筒\n②雨具"),
    ],
)
def test_bodies_that_were_once_lost(connect, name, subject, text):
    mail = connect("gmail", path=shared(f"failing/gmail/{name}/input"))
    mail.sync()
    assert mail.row("messages")["subject"] == subject
    assert mail.row("message_bodies")["body_text"].strip() == text


def test_bodies_that_the_first_release_stored_are_corrected(connect):
    mail = connect("gmail", path=shared("failing/gmail"))
    old = gzip.decompress((ROOT / "tests/data/gmail-1.0.0-index.sqlite.gz").read_bytes())
    write(mail.work_dir, {"index.sqlite": old})
    mail.sync()
    texts = "".join(row["body_text"] or "" for row in mail.rows("message_bodies"))
    assert (len(mail.rows("messages")), texts.count("The plumber"), texts.count("①")) == (11, 1, 1)


def plant_in_message(planter, raw):
    """A new part, header, preamble or epilogue, somewhere in the message's tree."""
    message = email.message_from_bytes(raw, policy=email.policy.SMTP)
    if message.get_content_type() != "multipart/mixed":
        message.make_mixed()

    def multiparts(part):
        if part.get_content_maintype() == "multipart":
            yield part
            for inner in part.get_payload():
                yield from multiparts(inner)

    target = planter.random.choice(list(multiparts(message)))
    kinds = ("text/plain", "text/html", "text/calendar", "message/rfc822", "text/x-a", "audio/x-a")
    kind = planter.random.choice((*kinds, "header", "preamble", "epilogue"))
    sentence = planter.sentence(f"{kind} in {target.get_content_type()}")
    if kind == "header":
        message["X-Note"] = sentence
    elif kind in kinds:
        part = email.message_from_string(f"Content-Type: {kind}\n\n\n{sentence}\n")
        parts = target.get_payload()
        parts.insert(planter.random.randint(0, len(parts)), part)
    else:
        setattr(target, kind, sentence)
    return message.as_bytes()


def test_a_new_sentence_anywhere_in_a_takeout_lands(synced):
    planter = Planter(14)
    raws = [path.read_bytes() for path in sorted((FIXTURES / "imap/eml").iterdir())]
    mbox = b"".join(
        b"From %d@xxx Mon May 05 10:00:00 +0000 2025\r\n%b\r\n"
        % (number, plant_in_message(planter, raw))
        for number, raw in enumerate(raws * 12, 1)
    )
    files = {"Takeout/Mail/a.mbox": mbox, "Takeout/Mail/notes.txt": planter.sentence("a file")}
    for path in sorted((FIXTURES / "Takeout").rglob("*.*")):
        content = path.read_text()
        if path.suffix == ".json":
            content = planter.in_json(json.loads(content), 5)
        else:
            content = re.sub("(?=END:)", lambda _: f"X-NEW:{planter.sentence('vCard')}\n", content)
        files[str(path.relative_to(FIXTURES))] = content
    mail = synced({"a.zip": zip_bytes(files)})
    assert (planter.lost(mail), mail.gaps) == ([], [])
    paths = {path for path, key, _ in unrecognised(mail) if key}
    assert paths == {"MIME part text/x-a", "MIME part audio/x-a", "vCard X-NEW"}


def test_each_file_is_read_left_out_by_name_or_unrecognised(synced):
    takeout = ("Keep/a.json", "Contacts/All Contacts/Jo.jpg", "archive_browser.html", "Mail/a.txt")
    packed = zip_bytes({f"Takeout/{name}": "Some words" for name in takeout})
    mail = synced({"a.mbox": MBOX, "t.zip": packed, "else.zip": zip_bytes({"a": "a", "b": "b"})})
    assert {row["file"]: row["value"] for row in mail.rows("unrecognised")} == {
        "exports/t.zip/Takeout/Mail/a.txt": "Some words",
        "exports/else.zip": None,
    }
    assert mail.run.left_out == {
        ("contacts", "photo"): 1,
        ("messages", "file_of_another_google_product"): 1,
    }


def test_contacts_and_settings(connect):
    mail = connect("gmail", path=FIXTURES / "Takeout")
    mail.sync()
    bo = mail.row("contacts", display_name="Bo Tester", given_name="Bo", family_name="Tester")
    assert bo["emails"] == [
        {"value": "bo@example.org", "types": ["INTERNET", "HOME"]},
        {"value": "bo.tester@choir.example", "types": ["INTERNET", "Choir"]},
    ]
    assert (bo["note"], bo["org"]) == ("Tenor, sings\non Tuesdays", "Köln Choir, Tenors")
    assert (bo["urls"][0]["value"], bo["groups"]) == ("https://bo.example", ["myContacts", "Choir"])
    assert bo["addresses"][0]["value"].startswith("1 Kiln Lane\nKöln")
    assert (len(mail.rows("contacts")), mail.rows("unrecognised"), mail.findings()) == (3, [], [])
    assert sorted((row["category"], row["name"]) for row in mail.rows("settings")) == [
        ("blocked_sender", "prizes@example.net"),
        ("filter", "from:(garden@example.net)"),
        ("signature", "Short"),
    ]
    assert json.loads(mail.row("settings", category="filter")["value"])["labelsToAdd"] == ["Garden"]


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_the_newest_takeout_has_the_contacts_and_settings(connect, tmp_path, order):
    mail = connect("gmail")
    for year in order:
        cards = ["FN:Jo\nNOTE:" + str(year), f"FN:Only in {year}", "FN:Twin", "FN:Twin"]
        files = {
            "Takeout/Kontakte/a/a.vcf": "".join(f"BEGIN:VCARD\n{c}\nEND:VCARD\n" for c in cards),
            "Takeout/E-Mail/x/Blockierte Adressen.json": {"addresses": [f"{year}@x"]},
        }
        name = f"takeout-202{year}0101T000000Z-001.zip"
        mail.sync(path=write(tmp_path, {name: zip_bytes(files)}) / name)
    assert sorted((row["display_name"], row["note"]) for row in mail.rows("contacts")) == [
        ("Jo", "2"),
        ("Only in 2", None),
        *[("Twin", None)] * 2,
    ]
    assert mail.row("settings", category="blocked_sender")["name"] == "2@x"


def test_broken_contacts_and_settings_are_reported(synced):
    good = "BEGIN:VCARD\nFN:Jo\nEND:VCARD\n"
    mail = synced({"a.vcf": "BEGIN:VCARD\nNo colon here\nEND:VCARD\n" + good})
    assert [gap["locator"] for gap in mail.gaps] == ["exports/a.vcf, card 1"]
    assert mail.row("contacts") and "No colon here" in mail.row("unrecognised")["value"]
    synced({"a.vcf": good + good[:18]}, fails="cut_off_input")
    synced({"User Settings/Filters.json": ""}, fails="cut_off_input")


def test_the_second_process_gives_the_rows_that_the_first_would(connect, tmp_path):
    def filler(number):
        head = b"From %d@xxx Mon May 26 20:18:05 +0000 2025\r\nSubject: filler\r\n\r\n" % number
        return head + (b"x" * 998 + b"\r\n") * 600 + b"\r\n"

    nested = b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n"
    too_deep = filler(99).partition(b"Subject")[0] + b"".join(nested % (n, n) for n in range(120))
    ours = MBOX + too_deep + b"\r\n" + ENTRIES[0]
    large = b"".join([*map(filler, range(1, 9)), ours, filler(9), filler(10)[:-9]])
    write(tmp_path, {"small.mbox": ours, "large.mbox": large})
    alone = connect("gmail", path=tmp_path / "small.mbox", store_attachments=True)
    helped = connect("gmail", path=tmp_path / "large.mbox", store_attachments=True)
    alone.sync()
    helped.sync(fails="cut_off_input")

    for stream in "messages", "message_bodies", "attachments":
        assert alone.lake[stream].items() <= helped.lake[stream].items()
    assert len(helped.lake["messages"]) == len(alone.lake["messages"]) + 9
    assert alone.blob_server.blobs == helped.blob_server.blobs != {}
    reasons = [[gap["reason"] for gap in mail.gaps] for mail in (alone, helped)]
    assert reasons == [["malformed_message"], ["malformed_message", "cut_off_input"]]
