"""What a display name says about a person, and whether an address spells it."""

import re
import unicodedata
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TITLES = _words("dr mr mrs ms miss mx prof professor sir rev phd md esq cpa dds rn mba")
_SUFFIXES = _words("jr sr ii iii iv")
# Words of a role, a group or a machine, in a name or before an address's @.
_ROLES = _words("""
    account accounting accounts admin administrator alert alerts announce announcements automated
    billing booking bookings bot bounce bounces calendar care careers committee community contact
    corp customer customers daemon department dept desk devops digest donotreply enquiries everyone
    events family feedback finance frontdesk gmbh group hello help helpdesk hr inc info inquiries
    invitations invite invites invoice invoices it jobs legal list lists llc ltd mailer management
    marketing members news newsletter noreply notification notifications notify office operations
    ops orders payroll postmaster press receipts reception recruiting relay reply reservations
    sales security service services shop staff store support system team tickets unknown updates
    user webmaster""")
_RELAYED = re.compile(r"\b(via|on behalf of)\s+\S|\S\s+\((through|from)\s", re.IGNORECASE)
_SEVERAL = re.compile(r"\s(&|and|\+)\s", re.IGNORECASE)
_ASIDE = re.compile(r"\([^)]*\)|\[[^\]]*\]|\s[|@–—-]\s.*|(?<=\s)[\"“][^\"”]*[\"”](?=\s)")
_NO_REPLY = re.compile(r"(do[\W_]?not|no)[\W_]?reply")
_LETTERS, _WORD = re.compile("[a-z]+"), re.compile(r"[^\W_]+")
_MARK_IN_A_WORD, _DOTTED_DEGREE = re.compile("[-'’]"), re.compile(r"\b(ph|m)\.d\b")
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})


class Spelling(IntEnum):
    NONE = 0
    PARTLY = 1  # The given name alone, or with an initial.
    FULLY = 2  # The family name, with the given name or its initial.


@dataclass(frozen=True)
class Name:
    """A full name, in lower case and without accents."""

    given: str
    middle: tuple[str, ...]
    family: str
    suffix: str

    @property
    def key(self) -> tuple[str, str]:
        return self.given, self.family

    def shares_a_word_with(self, other: "Name") -> bool:
        return not {self.given, *self.middle, self.family}.isdisjoint(other.key)

    def has_the_given_name_of(self, other: "Name") -> bool:
        """Also when one is short for the other, or the two are in the other order."""
        a, b = self.given, other.given
        return a.startswith(b) or b.startswith(a) or self.key == other.key[::-1]

    def contradicts(self, other: "Name") -> bool:
        """Of two names with one key."""
        middles = zip(self.middle, other.middle, strict=False)
        if any(not (a.startswith(b) or b.startswith(a)) for a, b in middles):
            return True
        return self.suffix != other.suffix

    def spelling_in(self, handle: str) -> Spelling:
        """`handle` is a login, or what stands before an address's @."""
        letters = "".join(re.findall(r"[a-z]", handle.partition("+")[0].lower()))
        given, family, middle = self.given, self.family, "".join(self.middle)
        initials = "".join(word[0] for word in self.middle)
        if letters in {
            *(first + m + family for first in (given, given[0]) for m in ("", middle, initials)),
            *(m + family + first for first in (given, given[0]) for m in ("", middle)),
            given + middle if len(middle) > 2 else given + family,
        }:
            return Spelling.FULLY
        if len(given + family) > 6 and given in letters and family in letters:
            return Spelling.FULLY
        return Spelling.PARTLY if letters in (given, given + family[0]) else Spelling.NONE


@lru_cache(maxsize=2**16)
def is_relayed(text: str) -> bool:
    return bool(_RELAYED.search(text))


def names_several(text: str) -> bool:
    return bool(_SEVERAL.search(text))


def is_role(text: str) -> bool:
    """Of a name, or of what stands before an address's @."""
    folded = _NO_REPLY.sub(" noreply ", text.lower())
    return not _ROLES.isdisjoint(_LETTERS.findall(folded))


@lru_cache(maxsize=2**16)
def full_name(text: str) -> Name | None:
    """None for a lone word, a role, a relay's wording, several people, or an address."""
    plain = _ASIDE.sub(" ", text.strip("\"' "))
    if is_relayed(text) or names_several(plain) or is_role(plain) or re.search(r"[@\d/]", plain):
        return None
    parts = [[w for w in _folded(part) if w not in _TITLES] for part in plain.split(",")]
    suffix = "".join(word for part in parts for word in part if word in _SUFFIXES)
    parts = [kept for part in parts if (kept := [w for w in part if w not in _SUFFIXES])]
    words = [word for part in reversed(parts) for word in part]
    if len(parts) > 2 or not 2 <= len(words) <= 5 or 1 in (len(words[0]), len(words[-1])):
        return None
    return Name(words[0], tuple(words[1:-1]), words[-1], suffix)


def tidied(text: str) -> str:
    """For showing: "VALE, ROBIN" is "Robin Vale"."""
    text = " ".join(text.strip("\"' ").split())
    if (name := full_name(text)) is None:
        return text
    family, comma, given = text.partition(",")
    if comma and _folded(given)[:1] == [name.given]:
        text = f"{given.strip()} {family}"
    return text.title() if text.isupper() or text.islower() else text


def _folded(text: str) -> list[str]:
    bare = _MARK_IN_A_WORD.sub("", text.casefold())
    if not bare.isascii():
        decomposed = unicodedata.normalize("NFKD", bare.translate(_UNACCENTED))
        bare = "".join(c for c in decomposed if not unicodedata.combining(c))
    return _WORD.findall(_DOTTED_DEGREE.sub(r"\1d", bare) if "." in bare else bare)
