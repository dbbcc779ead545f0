"""Which files are mailboxes or parts of a Takeout, and whose."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ..kit import Entry, InputError
from ..kit.recognition import Recogniser, Sign, beginning, depth_below
from . import mbox
from .contacts import is_vcard
from .headers import addresses
from .mime import Unreadable, split_headers
from .takeout import OTHER_PRODUCTS, OUR_FOLDERS, is_group
from .user_settings import category_of

_SAMPLE_MESSAGES, _SAMPLE_BYTES = 300, 8 << 20
_TAKEOUT_FOLDER = re.compile(r".*/Takeout[ (\d)-]*(?=/)")
_PART = re.compile(r"(?P<export>takeout-\d{8}T\d{6}Z)(?:-\d+)?-(?P<number>\d{3})\b[^/]*")
_GIT_PATCH = re.compile(r"From [0-9a-f]{40,} Mon Sep 17 00:00:00 2001")


def look(entry: Entry) -> Sign | None:
    start, takeout = beginning(entry), _TAKEOUT_FOLDER.match(entry.name)
    if not start or _GIT_PATCH.match(start):
        return None
    if headers := mbox.first_headers(entry):
        if is_group(entry, headers):
            return Sign(problem="it is the archive of a Google Group, not a mailbox of yours.")
        sign = _sample(entry)
        sign.what = "Gmail Takeout" if headers.first("x-gm-thrid") else "mailbox"
    elif takeout and (is_vcard(entry) or category_of(entry)):
        sign = Sign(what="Gmail Takeout")
    else:
        return None
    if takeout:
        sign.depth = depth_below(entry, takeout[0])
        sign.companions = rf"(?i)archive_browser\.html|({OUR_FOLDERS})/.+"
    if part := _PART.search(entry.name):
        sign.part_of, sign.note = part["export"], _absent_parts(part)
    return sign


def _sample(entry: Entry) -> Sign:
    """No mailbox names its owner. `x_pdpp_import` in the manifest asks the lake the same."""
    ids: list[str] = []
    delivered, sent, received = Counter[str](), Counter[str](), Counter[str]()
    with suppress(InputError):  # The sync reports it.
        for chunk in mbox.chunks(entry, _SAMPLE_BYTES):
            with suppress(Unreadable):
                message = mbox.read_message(chunk)
                headers, _ = split_headers(message.raw, 0, len(message.raw))
                ids.append(message.id)
                delivered.update(_emails(headers.first("delivered-to")))
                sent.update(_emails(headers.first("from")) if "Sent" in message.labels else ())
                received.update(_emails(headers.first("to")))
            if chunk.number >= _SAMPLE_MESSAGES or chunk.offset > _SAMPLE_BYTES:
                break
    counts = delivered or sent or received
    account = min(counts, key=lambda email: (-counts[email], email), default=None)
    if counts is received and 2 * received[account or ""] < len(ids):
        account = None
    return Sign(account=account, account_is_guess=True, keys={"messages": ids})


def _emails(header: str) -> list[str]:
    return [one["email"].lower() for one in addresses(header) if one["email"]]


def _absent_parts(part: re.Match[str]) -> str | None:
    """Nothing says how many parts there are, so only one before this can be missed."""
    folder = Path(part.string[: part.start()])
    names = " ".join(path.name for path in folder.glob("*-[0-9][0-9][0-9]*"))
    found = {other["number"] for other in re.finditer(_numbered(part["export"]), names)}
    absent = [n for n in map("{:03}".format, range(1, int(part["number"]))) if n not in found]
    if not absent:
        return None
    return (
        f"Part {', '.join(absent)} of {part['export']} is not beside it. Download and import it,"
        " unless you have."
    )


def _numbered(export: str) -> str:
    """A large mailbox is a part of its own, under its own name."""
    return rf"(?:{export}(?:-\d+)?|(?=-\d{{3}}\.mbox))-(?P<number>\d{{3}})\b"


RECOGNISER = Recogniser(
    look,
    promising=r"(?i)\.mbox|takeout[-/]",
    skip=lambda name: bool(OTHER_PRODUCTS.search(name)),
)
