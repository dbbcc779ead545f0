"""The life's Google Takeout: mail, contacts and a filter."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, formataddr
from pathlib import Path

from pdpp_pipeline.authoring.life.attachments import Attachment, attachment_for
from pdpp_pipeline.authoring.life.cast import WORK, Calendar, Cast, Person, write_zip
from pdpp_pipeline.authoring.life.topics import topics

_Party = tuple[str, str]  # A display name and an address.
_LIST = "choir@lists.harmony.example"
_NEWSLETTER = """<h1 style="color: #2d6a4f">What to sow now</h1>
<table><tr><th>Seed</th><th>Days to harvest</th></tr>
<tr><td>Peas</td><td>60</td></tr><tr><td>Radishes</td><td>25</td></tr></table>
<p><a href="https://seedhouse.example/sowing">The whole calendar</a>
<img src="https://seedhouse.example/opened.gif" alt=""></p>"""


@dataclass
class _Letter:
    at: datetime
    sender: _Party
    to: list[_Party]
    subject: str
    body: str
    headers: dict[str, str] = field(default_factory=dict)
    html: str | None = None
    attachment: Attachment | None = None


def write_takeout(path: Path, cast: Cast, calendar: Calendar) -> None:
    threads = [*_conversations(cast, calendar), *([each] for each in _notices(cast, calendar))]
    letters = [text for thread in threads for text in _mbox_entries(thread, cast.owner)]
    filters = {"filter": [{"query": f"list:{_LIST}", "labelsToAdd": ["Choir"]}]}
    files = {
        "Takeout/Mail/All mail Including Spam and Trash.mbox": "".join(letters),
        "Takeout/Mail/User Settings/Filters.json": json.dumps(filters),
        "Takeout/Contacts/All Contacts/All Contacts.vcf": "".join(_cards(cast)),
    }
    write_zip(path, files)


def _conversations(cast: Cast, calendar: Calendar) -> Iterator[list[_Letter]]:
    chance, owner = calendar.chance, cast.owner
    for person in cast.everyone[1:]:
        for address in person.addresses:
            at_work = address.endswith((WORK, "github.com"))
            styles = [person.name, f"{person.family}, {person.given}", person.name.upper()]
            other = chance.choices(styles, (6, 2, 1))[0], address
            for _ in range(1 if person in cast.strangers else chance.randint(1, 3)):
                own = (
                    owner.name,
                    owner.addresses[-1] if at_work else chance.choice(owner.addresses[:2]),
                )
                title, *turns = chance.choice(topics("work" if at_work else "home"))
                copied = chance.choice(cast.colleagues[2:-1] if at_work else cast.friends[3:])
                also = [(copied.name, copied.addresses[0])] * (copied is not person)
                also, at, thread = also[: chance.randrange(2)], calendar.moment(), []
                for number, body in enumerate(turns):
                    sender, to = (own, other) if number % 2 else (other, own)
                    subject = f"Re: {title}" if number else title
                    thread.append(_Letter(at, sender, [to, *also], subject, body))
                    at += calendar.pause(300)
                thread[0].attachment = attachment_for(title)
                yield thread


def _notices(cast: Cast, calendar: Calendar) -> Iterator[_Letter]:
    """Senders that bear a person's name, or the same name, and are not that person."""
    chance, to = calendar.chance, [(cast.owner.name, cast.owner.addresses[0])]

    def letter(sender: _Party, subject: str, body: str, **headers: str) -> _Letter:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return _Letter(calendar.moment(), sender, to, subject, body, named)

    for person in chance.sample(cast.friends, 5):
        sender = f"'{person.name}' via Choir", _LIST
        yield letter(sender, "Rehearsal", "We start at seven this week.", List_Id="<choir.harmony>")
    for person in chance.sample(cast.colleagues, 6):
        sender = person.name, "notifications@github.com"
        yield letter(sender, "[tinderbox/app] New comment", f"{person.given} commented.")
    for person in chance.sample(cast.friends, 3):
        sender = person.name, f"reply+{chance.getrandbits(32):08x}@invites.example"
        yield letter(sender, "You are invited", f"{person.given} invites you to a picnic.")
    for shop in ("bikeparts", "seedhouse", "lampworks"):
        yield letter(("Support", f"support@{shop}.example"), "Your request", "It is resolved.")
    seeds = letter(("Seedhouse", "news@seedhouse.example"), "What to sow now", "Peas and radishes.")
    yield replace(seeds, html=_NEWSLETTER)
    for domain in ("yoga-studio.example", "dental-care.example"):
        given = cast.friends[3].given
        sender = given, cast.friends[3].mailbox("{given}", domain)
        yield letter(sender, "Your appointment", f"See you on Monday. {given}")


def _mbox_entries(thread: list[_Letter], owner: Person) -> Iterator[str]:
    def number(letter: _Letter) -> int:
        return int(letter.at.timestamp() * 1000) << 20 | len(letter.sender[1])

    for position, letter in enumerate(thread):
        headers = {
            "X-GM-THRID": number(thread[0]),
            "X-Gmail-Labels": "Sent" if letter.sender[1] in owner.addresses else "Inbox,Opened",
            "Date": format_datetime(letter.at),
            "Message-ID": f"<{number(letter)}@mail.example>",
            "From": formataddr(letter.sender),
            "To": ", ".join(map(formataddr, letter.to)),
            "Subject": letter.subject,
            **letter.headers,
        }
        if position:
            headers["In-Reply-To"] = f"<{number(thread[position - 1])}@mail.example>"
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        received = f"{letter.at.astimezone(UTC):%a %b %d %H:%M:%S +0000 %Y}"
        yield f"From {number(letter)}@xxx {received}\r\n{lines}{_content(letter)}\r\n"


def _content(letter: _Letter) -> str:
    """The MIME headers and the body."""
    message = EmailMessage(SMTP)
    message.set_content(letter.body)
    if letter.html:
        message.add_alternative(letter.html, "html")
    if file := letter.attachment:
        message.add_attachment(file.content, *file.media_type.split("/"), filename=file.name)
    if message.is_multipart():
        message.set_boundary("part")  # The default is random.
    return message.as_bytes().decode()


def _cards(cast: Cast) -> Iterator[str]:
    """The first two share a house, and so a number."""
    for number, person in enumerate(each for each in cast.friends if each.has_card):
        lines = [
            *("BEGIN:VCARD", "VERSION:3.0", f"FN:{person.name}"),
            f"N:{person.family};{person.given};;;",
            *(f"EMAIL;TYPE=INTERNET:{each}" for each in person.addresses if "+" not in each),
            f"TEL;TYPE=HOME:+1 312 555 01{max(number, 1):02}",
            "END:VCARD",
        ]
        yield "".join(f"{line}\r\n" for line in lines)
