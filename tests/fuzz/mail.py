"""An mbox through the Gmail connector, and single messages through its MIME reader."""

import json

from pdpp_pipeline.connectors.gmail import mbox
from pdpp_pipeline.connectors.gmail.mime import Unreadable
from pdpp_pipeline.connectors.gmail.records import read_content
from pdpp_pipeline.connectors.kit import InputError, encode
from tests.fuzz.connector import Collected, fixtures, validator
from tests.fuzz.driver import Target
from tests.fuzz.mutation import pieces

_AWKWARD_MAIL = b"""\
From: "Doe, Jo" (work (old)) <jo@example.org>
To: Team: =?utf-8?q?B=C3=B6?= =?utf-8?b?w7Y=?= <bo@example.org>, cy@[127.0.0.1];, Doe, Al <al@x>
Date: 31 Dec 99 23:59 -0000
References: <a@example.org> <b@example.org>
Content-Type: multipart/mixed;
 boundary="outer"

--outer
Content-Type: text/html; charset=iso-8859-1
Content-Transfer-Encoding: quoted-printable

<title>t</title><style>p {}</style><!-- c --><p class=3D"a">caf=E9 &#233;&amp;=
</p>
--outer
Content-Type: application/pdf; name*0*=utf-8'en'a%20b; name*1=".pdf"
Content-Disposition: attachment; filename="=?shift_jis?b?gqA=?="
Content-Transfer-Encoding: base64

JVBERi0=
--outer--
"""
_WORDS = [
    *(b"\nFrom ", b"\n>From ", b"\nFrom 1@xxx Mon Jan 01 00:00:00 +9999 0001\n", b"\n\n", b"\n "),
    *(b"\nFrom a Fri Dec 31 23:59:60 9999\n", b"\nX-GM-THRID: 1\n", b"\nX-Gmail-Labels: "),
    *(
        b"=?",
        b"?=",
        b"=?utf-7?q?+2AA-?=",
        b"=?utf-8?b?",
        b"=?a?q?b?=",
        b"=?\0?q?b?=",
        b"a@b",
        b'""',
    ),
    *(b"utf-7", b"utf-16", b"idna", b"punycode", b"unicode_escape", b"hex", b"undefined"),
    *(b"\\ud800", b"+2AA-", b"; name*=utf-7''+2AA-", b"; boundary*=utf-7''+2AA-", b"; a*1=", b" a"),
    *(b"multipart/digest", b"message/rfc822", b"base64", b"\n--outer\n", b"\n--outer--\n"),
    *(b"\nContent-Type: multipart/mixed; boundary=outer\n\n--outer\n", b"\nTo: ", b"a, ", b'\\"'),
    *(b"<!--", b"<script", b"<title", b"<a b=", b"&#", b"&#x", b"</style", b"+2400", b"0001"),
]


def split_all(blocks, limit):
    found, blocks = [], iter(blocks)
    try:
        found.extend(mbox.split(lambda: next(blocks, b""), "fuzz", limit))
    except InputError as error:
        return found, error.message
    return found, None


def check_mbox(data, rng, folder):
    run = Collected("gmail", "All mail.mbox", data, folder)
    if set(run.failures) - {"cut_off_input"} or data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return
    small = rng.choice([300, 2000])
    for limit in (small, mbox.MAX_MESSAGE_BYTES):
        chunks, cut = whole = split_all([data], limit)
        assert whole == split_all(pieces(rng, data), limit), "the messages depend on the blocks"
    assert bool(cut) == bool(run.failures)
    joined = b"".join(chunk.separator + chunk.content for chunk in chunks)
    text = data.lstrip(b"\xef\xbb\xbf\r\n \t")
    assert text.startswith(joined) if cut else text == joined, "bytes are not accounted for"
    landed = len(run.rows("messages")) + run.left_out["repeated_message"]
    assert landed + run.skips["malformed_message"] == len(chunks), "a message is lost"


def check_mail(data, *_):
    try:
        content = read_content("1", "2025-01-01T00:00:00.000Z", data, with_files=True)
    except Unreadable:
        return
    assert json.loads(encode(content.message))["size_bytes"] == len(data)
    validator("gmail", "message_bodies").validate(json.loads(encode(content.body)))
    for record, file in content.attachments:
        validator("gmail", "attachments").validate(json.loads(encode(record)))
        assert len(file) <= record["size_bytes"]
    assert len({record["id"] for record, _ in content.attachments}) == len(content.attachments)
    assert sum(record["size_bytes"] for record, _ in content.attachments) <= len(data)


_OTHER_MBOX = b"From jo@example.org Sat Jan  3 01:05:34 1996\n%b\n" % _AWKWARD_MAIL
MBOX = Target(check_mbox, [*fixtures("gmail", "takeout.mbox"), _OTHER_MBOX * 2], _WORDS)
MAIL = Target(check_mail, [*fixtures("gmail", "*.eml"), *[_AWKWARD_MAIL] * 9], _WORDS, changes=6)
