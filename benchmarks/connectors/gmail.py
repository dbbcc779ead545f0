"""`python -m benchmarks.connectors.gmail [MEGABYTES]`: a generated mbox, 2,000 MB by default."""

import base64
import quopri
import random
import sys
import time
from functools import partial
from pathlib import Path

from ..prose import Prose
from .measure import MB, Measured, first_and_second_run, within

LABELS = [b"Inbox,Opened", b"Inbox,Unread,Category Promotions", b"Sent", b"Archived,Work/2024"]
# In bytes: the first message's attachment, and the limit of the others'.
DEMANDING = 50 * MB, 400_000  # The first is the most that Gmail receives.
EVERYDAY = 0, 40_000
HEAD = b"""From %(id)d@xxx %(received)b
X-GM-THRID: %(thread)d
X-Gmail-Labels: %(labels)b
%(trace)bDate: Mon, 05 May 2025 11:00:00 +0100
Message-ID: <%(id)d@mail.example>
From: =?UTF-8?B?VGVzdGVyLCBCbw==?= <bo@example.org>
To: Ada Sample <ada@example.com>, "Quill, Cy" <cy@example.net>
Subject: Note %(id)d
Content-Type: multipart/mixed; boundary="part"
""".replace(b"\n", b"\r\n")
TRACE = b"Received: from a.example by b.example with ESMTPS id abcdef\r\n for <a@example.com>\r\n"
TEXT = (
    b"\r\n--part\r\nContent-Type: text/%b; charset=utf-8\r\n"
    b"Content-Transfer-Encoding: quoted-printable\r\n\r\n%b"
)
FILE = (
    b'\r\n--part\r\nContent-Type: application/pdf; name="a.pdf"\r\n'
    b"Content-Transfer-Encoding: base64\r\n\r\n"
)


def quoted(text: str) -> bytes:
    return quopri.encodestring(text.encode()).replace(b"\n", b"\r\n")


def write_mbox(path: Path, size: int, attachments: tuple[int, int] = DEMANDING) -> int:
    """Most messages have HTML, a tenth a file, and the first the largest file. Counts records."""
    rng = random.Random(1)
    prose, (largest, usual) = Prose(rng), attachments
    records = number = 0
    with path.open("wb") as out:
        while out.tell() < size + largest * 78 // 57:  # It comes on top.
            received = time.gmtime(1_400_000_000 + number * 3600)
            values = {
                b"id": 10**18 + number,
                b"thread": 10**18 + number - number % 3,
                b"received": time.strftime("%a %b %d %H:%M:%S +0000 %Y", received).encode(),
                b"labels": rng.choice(LABELS),
                b"trace": TRACE * 30,
            }
            out.write(HEAD % values)
            kind, words = rng.random(), prose.words(20, 900)
            cells = (" ".join(words[at : at + 12]) for at in range(0, len(words), 12))
            markup = "".join(f'<td style="padding:0">{cell}</td>' for cell in cells)
            out.write(TEXT % (b"plain", quoted(" ".join(words))) if kind < 0.8 else b"")
            out.write(TEXT % (b"html", quoted(markup)) if kind > 0.2 else b"")
            if number % 10 == 0:
                out.write(FILE)
                attached = rng.randrange(usual) if number else largest
                lines = (rng.randbytes(57) for _ in range(attached // 57))
                out.writelines(base64.b64encode(line) + b"\r\n" for line in lines)
            out.write(b"\r\n--part--\r\n\r\n")
            records += 2 + (number % 3 == 0) + (number % 10 == 0)
            number += 1
    return records + len({name for labels in LABELS for name in labels.split(b",")})


def runs(size: int) -> tuple[Measured, Measured]:
    write = partial(write_mbox, size=size)
    return first_and_second_run("gmail", "mail.mbox", write, f"{size // MB:5} MB")


def main() -> None:
    size = int(sys.argv[1] if len(sys.argv) > 1 else 2000) * MB
    small, _ = runs(size // 4)
    large, unchanged = runs(size)
    results = [
        within("peak memory over 400 MB", large.peak_bytes / (400 * MB), 1),
        within("peak memory for 4 times the input", large.peak_bytes / small.peak_bytes, 1.5),
        within("CPU for 4 times the input", large.cpu_seconds / small.cpu_seconds, 5.2),
        within("CPU unchanged over first", unchanged.cpu_seconds / large.cpu_seconds, 0.05),
    ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
