"""Mail as it is really written, and as it is broken."""

import base64
import io
import random
from email.message import EmailMessage
from email.policy import SMTP

import pytest

from pdpp_pipeline.connectors.gmail import mbox
from pdpp_pipeline.connectors.gmail.decoding import decode_base64, decode_charset
from pdpp_pipeline.connectors.gmail.headers import addresses, decode_words, instant, parameters
from pdpp_pipeline.connectors.gmail.html_text import html_text
from pdpp_pipeline.connectors.gmail.imap_replies import fetched, label_name
from pdpp_pipeline.connectors.gmail.labels import split_labels
from pdpp_pipeline.connectors.gmail.mime import Unreadable
from pdpp_pipeline.connectors.gmail.records import read_content
from pdpp_pipeline.connectors.kit import encode, walk
from tests.connectors.gmail_server import FIXTURES

SEPARATOR = b"From %d@xxx Mon May 05 10:00:00 +0000 2025\r\n"


def read(raw):
    return read_content("1", "2025-01-01T00:00:00.000Z", raw, with_files=True)


def split(content, step=1 << 20, limit=1 << 20):
    stream = io.BytesIO(content)
    return list(mbox.split(lambda: stream.read(step), "a.mbox", limit))


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("unknown-8bit", "cp1252", "reçu"),
        ("binary", "utf-8", "reçu"),
        ("us-ascii", "utf-8", "reçu"),
        ("UTF-8", "cp1252", "reçu"),
        ("iso-8859-1", "cp1252", "40 €"),
        ("iso-8859-8-i", "iso-8859-8", "שלום"),
        ("windows-874", "cp874", "สวัสดี"),
        ("cp-850", "cp850", "Köln"),
        ("x-gbk", "gbk", "你好"),
        ("gb2312", "gb18030", "朱镕基"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("iso-2022-jp", "iso-2022-jp", "日本語"),
        ("Shift-JIS", "cp932", "①髙"),
        ("ISO_8859-1", "cp1252", "“40 €”"),
        ("iso-8859-9", "cp1254", "“İş”"),
        ("big5", "cp950", "碁 €"),
        ("big5", "big5hkscs", "佢哋"),
        ("iso-2022-jp", "utf-8", "日本語"),
        ("hex", "utf-8", "beef"),
        ("a\0b", "utf-8", "é"),
    ],
)
def test_charsets(charset, codec, text):
    assert decode_charset(text.encode(codec), charset) == text


def test_windows_characters_in_japanese_mail():
    jis = b"\x1b$B-!?eE{-j|b\x1b(B ok"
    assert decode_charset(jis, "ISO-2022-JP") == "①水筒㈱髙 ok"
    assert decode_charset(bytes(b | 0x80 for b in jis[3:13]), "euc-jp") == "①水筒㈱髙"
    assert decode_charset(jis.replace(b"-j", b"/!"), "iso-2022-jp") == "①水筒\ufffd髙 ok"
    for subject in (jis, b"=?iso-2022-jp?b?%b?=" % base64.b64encode(jis)):
        assert read(b"Subject: %b\n\n" % subject).message["subject"] == "①水筒㈱髙 ok"


@pytest.mark.parametrize("content", [b"aGVsbG8", b"aGU=\r\nbGxv\r\n", b"aGVsbG8=\r\n-- \r\nA list"])
def test_base64_as_it_is_sent(content):
    assert decode_base64(content) == b"hello"


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("undisclosed-recipients:;", []),
        ("=?utf-8?Q?Doe,_Jo?= <j@x>, b@x", [("Doe, Jo", "j@x"), (None, "b@x")]),
        ('"=?utf-8?Q?Zo=C3=AB?=" <z@x>', [("Zoë", "z@x")]),
        ("Doe, Jo <j@x>", [("Doe, Jo", "j@x")]),
        (
            'Choir: a@x, "B \\"Bo\\" <3" <b@x>; c@x',
            [(None, "a@x"), ('B "Bo" <3', "b@x"), (None, "c@x")],
        ),
        ("j@x (Jo, at home)", [("Jo, at home", "j@x")]),
        ("Jo (work) <j@x>", [("Jo (work)", "j@x")]),
        ('"Jo <j@x>', [('"Jo', "j@x")]),
        ("Mail Delivery System <>", [("Mail Delivery System", None)]),
    ],
)
def test_addresses(header, expected):
    assert [(one["name"], one["email"]) for one in addresses(header)] == expected


def test_header_values():
    assert decode_words("a =?utf-8?q?=C3?= =?UTF-8*de?b?vA?= =?latin1?Q?=E9_?=b") == "a üé b"
    assert parameters("x; name*1=\" b.txt\"; name*0*=utf-8''%C3%A4; name=a")["name"] == "ä b.txt"
    assert parameters('x; filename="C:\\tmp\\a;b.doc"')["filename"] == "C:\\tmp\\a;b.doc"
    assert instant("Mon, 1 Jan 24 00:30 EST") == "2024-01-01T05:30:00.000Z"
    assert instant("1 Jan 1970 00:00:00 -0000") == "1970-01-01T00:00:00.000Z"
    assert instant("31 Feb 2024 00:00:00 +0000") is instant("31 Dec 9999 23:00:00 -0900") is None
    labels = '=?UTF-8?Q?Kategorie:_=22Foren=22,"a,_?= =?UTF-8?Q?b",,"c ""d"", e"?='
    assert split_labels(labels) == ['Kategorie: "Foren"', "a, b", 'c "d", e']
    raw = "Subject: Привет\nContent-Type: text/plain; charset=koi8-r\n\n".encode("koi8-r")
    assert read(raw).message["subject"] == "Привет"


def test_html():
    markup = '<title>t</title><!-- <p>x --><p title="a>b">1 < 2 &amp;\n<b>b</b>old<br>next'
    assert html_text(markup + "<script>if(a<b)c()</script>") == "1 < 2 & bold\nnext"
    body = read(b"Content-Type: text/html\n\n<img src=x>").body
    assert (body["body_source"], body["body_text"]) == ("text_html", None)


def test_bodies_are_whole_and_never_an_attachment():
    text = "> quoted\n" + "word " * 20_000
    content = read(
        b'Content-Type: multipart/mixed; boundary="b"\n\n'
        b"--b\nContent-Type: text/plain; name=../a.txt\n\nattached\n"
        b"--b\n\n" + text.encode() + b"\n--b2\n--b \n\na footer, and no closing boundary"
    )
    assert content.body["body_text"] == text + "\n--b2\na footer, and no closing boundary"
    assert content.message["snippet"] == "word " * 40
    assert [(one["id"], one["filename"]) for one, _ in content.attachments] == [("1:1", "../a.txt")]


def multipart(kind, *parts, boundary="b"):
    """Each part is its text, or a pair of its Content-Type and its text."""
    entities = (
        part if isinstance(part, str) else "Content-Type: {}\n\n{}".format(*part) for part in parts
    )
    inner = "".join(f"--{boundary}\n{entity}\n" for entity in entities)
    return f"Content-Type: multipart/{kind}; boundary={boundary}\n\n{inner}--{boundary}--\n"


ONE, TWO = ("text/plain", "one"), ("text/plain", "two")
ONE_HTML, TWO_HTML = ("text/html", "<b>one</b>"), ("text/html", "<b>two</b>")
PICTURE = ("image/png; name=a.png", "...")
BOTH_HTML = "<b>one</b>\n<b>two</b>"


@pytest.mark.parametrize(
    ("raw", "text", "html"),
    [
        (multipart("mixed", ONE, PICTURE, TWO), "one\ntwo", None),
        (multipart("mixed", ("text/plain", "\n"), PICTURE, TWO), "two", None),
        (multipart("mixed", ONE_HTML, PICTURE, TWO_HTML), "one\ntwo", BOTH_HTML),
        (multipart("mixed", ONE_HTML, TWO), "one\ntwo", "<b>one</b>"),
        (multipart("mixed", ONE, ONE_HTML), "one", "<b>one</b>"),
        (multipart("alternative", ("text/plain", " "), TWO_HTML), "two", "<b>two</b>"),
        (
            multipart(
                "alternative", ONE, multipart("mixed", ONE_HTML, PICTURE, TWO_HTML, boundary="c")
            ),
            "one",
            BOTH_HTML,
        ),
        (
            multipart(
                "mixed", multipart("alternative", ONE, ONE_HTML, boundary="c"), PICTURE, TWO_HTML
            ),
            "one\ntwo",
            BOTH_HTML,
        ),
    ],
)
def test_the_body_is_all_the_inline_text_in_order(raw, text, html):
    body = read(raw.encode()).body
    assert (body["body_text"], body["body_html"]) == (text, html)


def test_every_other_part_is_read_left_out_by_name_or_unrecognised():
    forwarded = "Subject: Keys\n" + multipart("mixed", TWO, PICTURE, ("a/b", "?"), boundary="d")
    raw = multipart(
        "mixed",
        multipart("alternative", ONE, ("text/x-amp-html", "one"), boundary="c"),
        ("text/calendar", "SUMMARY:Choir"),
        ("message/rfc822", forwarded),
        ("application/pgp-signature", "..."),
        ("image/gif\nContent-ID: <logo>", "..."),
        ("text/x-poll", "Tea or coffee?"),
    ).replace("\n\n", "\n\nThis is a multi-part message in MIME format.\n", 1)
    content = read(f"Received: by x\nX-Note: =?utf-8?q?=C3=A9?=\n{raw}A footer".encode())
    assert content.body["other_text"] == (
        "SUMMARY:Choir\nSubject: Keys\nAttachment: a.png\n\ntwo\nA footer"
    )
    assert content.body["other_headers"] == "x-note: é"
    assert [one["part_index"] for one, _ in content.attachments] == ["5"]
    assert content.left_out == [
        "other_form_of_the_body",
        "file_of_an_inline_message",
        "cryptographic_signature",
        "mime_notice",
    ]
    assert [(part.path, part.media_type) for part in content.unrecognised] == [
        ("3.3", "a/b"),
        ("6", "text/x-poll"),
    ]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("From: jo@x", {"is_automated": False, "list_id": None, "delivered_to": []}),
        (
            "Auto-Submitted: no\nSender: Cal <cal@x>",
            {"is_automated": False, "sender_email": "cal@x"},
        ),
        ("Auto-Submitted: auto-replied", {"is_automated": True}),
        ("List-Unsubscribe: <mailto:u@x>\nList-Post: NO", {"is_automated": True}),
        ("X-GitHub-Reason: mention\nList-Post: <mailto:r@x>", {"is_automated": True}),
        (
            "Precedence: bulk\nList-Id: Choir <choir.x>\nList-Post: <mailto:choir@x>\n"
            "X-Original-From: Jo <jo@x>\nDelivered-To: a@x\nDelivered-To: a@x",
            {"is_automated": False, "list_id": "choir.x"}
            | {"original_from_email": "jo@x", "delivered_to": ["a@x"]},
        ),
    ],
)
def test_lists_and_machines_are_told_from_people(headers, expected):
    assert expected.items() <= read(f"{headers}\n\nhi".encode()).message.items()


@pytest.mark.parametrize(
    "raw",
    [
        b"Subject: s\nthe text",
        b"To: a@x,\nbadly folded\nSubject: s\n\nthe text",
        b"Subject: s\nContent-Type: multipart/mixed; boundary=absent\n\nthe text",
        b"Subject: s\nContent-Type: nonsense\n\nthe text",
    ],
)
def test_a_broken_structure_keeps_its_text(raw):
    content = read(raw)
    assert (content.message["subject"], content.body["body_text"]) == ("s", "the text")


def test_endless_nesting_is_refused():
    level = b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n"
    with pytest.raises(Unreadable, match="nested"):
        read(b"".join(level % (number, number) for number in range(2000)))


def test_what_the_standard_library_writes_is_read_back():
    rng = random.Random(5)

    def words(most):
        return " ".join(
            rng.choices(["é", "日本語", "--", "a=b", "From", "x;y"], k=rng.randint(1, most))
        )

    for _ in range(40):
        message, subject, text = EmailMessage(SMTP), words(3), f"{words(300)}\n"
        message["Subject"] = subject
        message.set_content(text, cte=rng.choice(["base64", "quoted-printable", "8bit"]))
        files = [(words(30), rng.randbytes(rng.randrange(300))) for _ in range(rng.randrange(4))]
        for name, data in files:
            message.add_attachment(data, "application", "pdf", filename=name)
        content = read(message.as_bytes())
        assert (content.message["subject"], content.body["body_text"]) == (subject, text)
        assert [(one["filename"], file) for one, file in content.attachments] == files


def test_damage_anywhere_still_gives_a_record():
    rng = random.Random(5)
    samples = [path.read_bytes() for path in sorted((FIXTURES / "imap/eml").iterdir())]
    scraps = [b"\0", b"\xff", b'"', b"=?", b"?=", b"\r\n", b"<", b"(", b";", b"*0*=", b"--mix", b""]
    for _ in range(1000):
        raw = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 12)):
            at = rng.randrange(len(raw))
            raw[at : at + rng.randrange(6)] = rng.choice(scraps)
        content = read(bytes(raw))
        assert content.message["size_bytes"] == len(raw)
        assert encode([content.message, content.body, [one for one, _ in content.attachments]])
        assert all(len(file) <= len(raw) for _, file in content.attachments)


def test_an_mbox_splits_the_same_in_blocks_of_any_size():
    rng = random.Random(5)
    lines = [
        b"From me\r\n",
        b"From a@b Thu Jan  4 10:00:00 2024\r\n",
        b"\r\n",
        b"x" * 700 + b"\r\n",
    ]
    contents = [
        b"A: b\r\n\r\n" + b"".join(rng.choices(lines, k=rng.randrange(9))) for _ in range(30)
    ]
    whole = b"".join(SEPARATOR % number + content for number, content in enumerate(contents))
    for step in (1, 7, 1023, 1025, 1 << 20):
        chunks = split(whole, step)
        assert [chunk.content for chunk in chunks] == contents
        assert all(whole.startswith(chunk.separator, chunk.offset) for chunk in chunks)


@pytest.mark.parametrize("step", [100, 1 << 20])
def test_a_message_over_the_limit_is_passed_over_alone(step):
    small, large = b"A: b\r\n\r\nc\r\n", b"A: b\r\n\r\n" + base64.encodebytes(bytes(9000))
    whole = b"".join(SEPARATOR % n + one for n, one in enumerate([large, small, large]))
    chunks = split(whole, step, limit=2000)
    assert [chunk.content for chunk in chunks] == [None, small, None]
    assert all(whole.startswith(chunk.separator, chunk.offset) for chunk in chunks)
    with pytest.raises(Unreadable, match="limit"):
        mbox.read_message(chunks[0])


def test_another_programs_mbox_is_keyed_by_content(tmp_path):
    text = (
        "From - Thu Jan  4 10:00:00 2024\nMessage-ID: <a@x>\n\none\n\n"
        "From MAILER-DAEMON Thu Jan 4 12:00:00 2024 +0100\nIn-Reply-To: <a@x>\n\ntwo\n"
    )

    def messages(content):
        (tmp_path / "a").write_bytes(content)
        entries = (entry for entry in walk(tmp_path / "a") if mbox.first_headers(entry))
        return [mbox.read_message(chunk) for entry in entries for chunk in mbox.chunks(entry)]

    first, second = messages(text.encode())
    assert first.id != second.id
    assert first.thread_id == second.thread_id
    assert second.received_at == "2024-01-04T11:00:00.000Z"
    assert messages(text.replace("\n", "\r\n").encode("utf-16")) == [first, second]
    assert messages(text.replace("one\n", "one\r\n").rstrip().encode()) == [first, second]


def test_label_names():
    assert label_name(b"~peter/mail/&U,BTFw-/&ZeVnLIqe-") == "~peter/mail/台北/日本語"  # RFC 3501
    assert label_name(b"&2D3eAA- &- C++") == "😀 & C++"
    assert label_name("Q&A-été".encode()) == "Q&A-été"


def test_the_recorded_fetch_reply():
    wire = (FIXTURES / "imap/session-1.wire").read_bytes()
    stream = io.BytesIO(wire[wire.index(b"* 1 FETCH") : wire.index(b"a4 OK")])
    pieces = []
    for line in stream:  # Framed as imaplib does it.
        text = line.rstrip().removeprefix(b"* ").replace(b" FETCH", b"", 1)
        size = text.rpartition(b"{")[2][:-1] if text.endswith(b"}") else None
        pieces.append((text, stream.read(int(size))) if size else text)
    items = fetched(pieces)
    assert list(items) == [3, 4, 9, 10, 11, 20, 21, 25]
    assert items[9][b"X-GM-LABELS"][-1] == b'Tax (2024) "final"'
    assert items[10][b"FLAGS"] == []
    for one in items.values():
        eml = FIXTURES / f"imap/eml/{one[b'X-GM-MSGID'].decode()}.eml"
        assert one[b"BODY[]"] == eml.read_bytes()
