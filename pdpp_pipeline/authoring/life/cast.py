"""The people of an invented life, with every trap that joining them must meet."""

import random
import unicodedata
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

ZONE = ZoneInfo("America/Chicago")
WORK = "tinderbox.example"
_GIVEN = """Ada Amara Andrés Beatrix Bo Callum Chiara Dara Dmitri Elif Emeka Farah Felix Greta Hana
    Hugo Imani Inés Jonas Jun Kavya Kofi Lena Luca Maeve Mateo Mei Nadia Noor Olek Oona Pablo Priya
    Quinn Rafael Renée Sanjay Sofia Tariq Thea Uma Viktor Wen Ximena Yusuf Zoë"""
_FAMILY = """Abara Bergström Castillo Dunleavy Eze Falk Gallo Haddad Iyer Jansen Kowalczyk Lindqvist
    Marsh Müller Nakamura O'Dell Okafor Park Quill Reyes-Tan Sato Thornby Ulrich Varga Whitlock Xu
    Yilmaz Zamora Ashby Brandt Cole Devlin Ferro Holt Kerr Lund Moss Nair Orr Pike Roth Sayer"""
_PROVIDERS = ("postbox.example", "lettermail.example", "inkwell.example")
_NICKNAMES = ("bluebird", "tinkerer", "northwind", "pixelfern", "oldkettle", "riverstone")


@dataclass(eq=False)
class Person:
    given: str
    family: str
    addresses: list[str] = field(default_factory=list)
    slack: str | None = None
    slack_email: str | None = None
    login: str | None = None
    has_card: bool = False

    @property
    def name(self) -> str:
        return f"{self.given} {self.family}"

    @property
    def identities(self) -> list[list[str]]:
        accounts = [["slack", self.slack or ""], ["github", self.login or ""]]
        return [["email", each] for each in self.addresses] + [a for a in accounts if a[1]]

    def mailbox(self, pattern: str, domain: str) -> str:
        given, family = _letters(self.given), _letters(self.family)
        return f"{pattern.format(given=given, family=family, g=given[0], f=family[0])}@{domain}"


@dataclass(frozen=True)
class Cast:
    owner: Person
    colleagues: list[Person]
    friends: list[Person]
    strangers: list[Person]  # Each has the name, or a part of the name, of someone else.

    @property
    def everyone(self) -> list[Person]:
        return [self.owner, *self.colleagues, *self.friends, *self.strangers]


@dataclass(frozen=True)
class Calendar:
    chance: random.Random
    start: date
    end: date

    def moment(self) -> datetime:
        """In waking hours, with room for replies before the end."""
        day = self.start + timedelta(
            self.chance.randrange(max((self.end - self.start).days - 3, 1))
        )
        return datetime.combine(day, time(7), ZONE) + self.pause(15 * 60)

    def uuid(self) -> str:
        return str(UUID(int=self.chance.getrandbits(128), version=4))

    def pause(self, most_minutes: int) -> timedelta:
        return timedelta(seconds=self.chance.randrange(30, most_minutes * 60))


def invent_cast(chance: random.Random) -> Cast:
    names = zip(chance.sample(_GIVEN.split(), 36), chance.sample(_FAMILY.split(), 36), strict=True)
    people = [Person(given, family) for given, family in names]
    owner = Person("Robin", "Vale", ["robin.vale@postbox.example"], login="rvale")
    owner.addresses += ["robin.vale+shopping@postbox.example", f"robin@{WORK}"]
    owner.slack, owner.slack_email = _slack_id(chance), owner.addresses[-1]
    colleagues, friends = people[:20], people[20:]
    for person in colleagues:
        _hire(person, chance)
        if chance.random() < 0.35:
            _give_home_address(person, chance)
    for person in friends:
        _give_home_address(person, chance)
        if chance.random() < 0.4:
            person.addresses.append(person.mailbox("{g}{family}", "lakeshore-college.example"))
        if chance.random() < 0.3:
            person.addresses.append(person.addresses[0].replace("@", "+choir@"))
        person.has_card = chance.random() < 0.5
    twin = Person(colleagues[0].given, colleagues[0].family)  # A namesake in the same workspace.
    twin.addresses, twin.slack = [twin.mailbox("{given}.{family}2", WORK)], _slack_id(chance)
    strangers = [
        Person(friends[0].given, friends[0].family, ["office@quickdrain-plumbing.example"]),
        Person(colleagues[1].given, colleagues[1].family, ["vintagefinds88@inkwell.example"]),
        Person(owner.given, owner.family, ["rv1961@lettermail.example"]),
        Person(friends[1].given, "Penhallow"),
        Person("Gideon", friends[2].family),
    ]
    for person in strangers[3:]:
        person.addresses.append(person.mailbox("{given}", "garden-club.example"))
    return Cast(owner, [*colleagues, twin], friends, strangers)


def write_zip(path: Path, files: Mapping[str, str | bytes]) -> None:
    """The same bytes for the same files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, (2025, 7, 1, 0, 0, 0))
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _hire(person: Person, chance: random.Random) -> None:
    pattern = chance.choice(("{given}.{family}", "{given}.{family}", "{g}{family}", "{given}"))
    person.addresses.append(person.mailbox(pattern, WORK))
    person.slack = _slack_id(chance)
    person.slack_email = person.addresses[0] if chance.random() < 0.8 else None
    if chance.random() < 0.3:
        person.login = person.mailbox(chance.choice(("{given}-{family}", "{g}{family}")), "")[:-1]
        number = chance.choice(("", f"{chance.randrange(10**6, 10**7)}+"))
        person.addresses.append(f"{number}{person.login}@users.noreply.github.com")


def _give_home_address(person: Person, chance: random.Random) -> None:
    """Some spell nothing, so that only a contact card can tell whose they are."""
    opaque = f"{chance.choice(_NICKNAMES)}{chance.randrange(100, 1000)}"
    patterns = ("{given}.{family}", "{given}{family}", "{family}.{given}", "{g}.{family}84", opaque)
    (pattern,) = chance.choices(patterns, (4, 2, 1, 2, 1))
    person.addresses.append(person.mailbox(pattern, chance.choice(_PROVIDERS)))


def _slack_id(chance: random.Random) -> str:
    return "U" + "".join(chance.choices("ABCDEFGHJKLMNPQRSTUVWXYZ0123456789", k=9))


def _letters(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", name.lower()) if "a" <= c <= "z")
