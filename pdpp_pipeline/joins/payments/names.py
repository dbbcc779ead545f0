"""From a statement's text to a merchant's name, without prefixes, store numbers and towns."""

import html
import re
import tomllib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from importlib.resources import files
from itertools import takewhile

from pdpp_pipeline.joins.payments.wording import PERSON_SERVICES

_STATES = (
    "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]"
    "|T[NX]|UT|V[AT]|W[AIVY]"
)
_BANK_PREFIX = re.compile(
    r"^(?:(?:(?:RECURRING |PENDING )?(?:POS|DEBIT CARD|DEB CARD|DBT CRD|CHECK ?CARD|CARD|VISA|PIN"
    r"|ACH)(?: (?:DEBIT|CREDIT|PURCHASE|PURCH|PAYMENT|REFUND|RETURN|WITHDRAWAL|DEP(?:OSIT)?"
    r"|WITH PIN))+|POS|CHECKCARD|(?:PURCHASE|RECURRING PAYMENT)(?: RETURN)?(?: AUTHORIZED ON)?"
    r"|(?:REFUND|RETURN)(?: FROM)?(?= )|ORIG CO NAME|0000)\b[ :-]*)+(?=.*[A-Z])"
)
_PROCESSOR = re.compile(
    r"^(?:(?!UBR)[A-Z0-9]{2,3} ?\* ?|(?:PAYPAL|GOOGLE|TOAST|CLOVER|SUMUP|STRIPE|ZETTLE_?|SQUARE"
    r"|PADDLE\.NET) *\* ?|(?:SP|SQ|TST) +|PAYPAL +(?:INST XFER|PURCHASE|ECHECK) +|APLPAY +)"
    r"(?=[0-9 ]*[A-Z]{2})"
)
_PERSON = re.compile(
    rf"^.*?{PERSON_SERVICES}\b(?:.*?\b(?:TO|FROM) +| *[:*] *)(?P<name>[A-Z][A-Z .'-]+?)"
    r"(?= +\S*\d| +(?:ON|CONF|REF)\b|  |$)"
)
# A name ends at a wide gap, a reference, a store's or a telephone's number, or a web address.
_END = re.compile(
    r"  |\s*[*#]|\s(?:[A-Z]{0,3}-?\d{3}|\d{2}\b(?! [A-Z]+$)|[A-Z]*\d+[A-Z]+\d)|(?<=[A-Z]{3})\d{3}"
    r"|\.(?:COM|NET|ORG|CO|IO)\b|\s\S+\.(?:COM|NET)\b(?=.)|\s(?:PPD|WEB|CCD|ORIG|TEL) ID\b|\s-\s"
    r"|(?<=[A-Z]{4})/|\s\.{3}"
)
_PLACE = re.compile(rf"^(?P<before>.*\S) +(?:{_STATES})(?: +USA?)?(?: +0000)*$")
_TOWN_AFTER_MARK = re.compile(r"(?:\d| {2})\s*([A-Z][A-Z.]+(?: [A-Z]+){0,2})$")
_TOWN_OPENING = re.compile(
    r" (?:(?:SAN|SANTA|LOS|LAS|NEW|FORT|FT|ST|SAINT|EL|PALO|SALT LAKE) \S+|\S+ CITY|\S+)$"
)
_FILLER = re.compile(
    r"(?<!^AUTOMATIC)(?<!^MOBILE)(?<!^ONLINE)"
    r"(?:[ ,]+(?:STORES?|STR|INC|LLC|LTD|CORP|CO|COMPANY|COM|USA?|ONLINE|NO|&|BILL|BILLPAY"
    r"|AUTOPAY|PAYMENT|PYMT|PMT|PURCHASE|REFUND|RETURN|\d{1,2})\.?)+$"
)
_KNOWN = [
    (name, re.compile(pattern))
    for name, pattern in tomllib.loads(
        files(__package__).joinpath("spellings.toml").read_text("utf-8")
    ).items()
]
_CHANCE_ENDINGS = 2  # Two chains may each have a "Fuel".
_SHORTEST_CUT = 10  # No bank cuts a name shorter than this.


def merchant_names(texts: Iterable[str]) -> dict[str, str]:
    """By text, in capitals. The texts teach each other which words are towns."""
    bare = {text: _without_prefixes(text) for text in texts}
    towns = _towns(set(bare.values()))
    names = {text: _name(text, rest, towns) for text, rest in bare.items()}
    # Without a state, a last word is a town only if the name is also seen without it.
    towns |= _shared_endings({name.upper() for name in names.values()})
    stems = {name: _without_town(name, towns) or name for name in set(names.values())}
    spellings = defaultdict(set)
    for name, stem in stems.items():
        spellings[stem].add(name)
    return {
        text: stems[name] if len(spellings[stems[name]]) > 1 else name
        for text, name in names.items()
    }


def words_of(name: str) -> list[str]:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    words = re.findall(r"[^\W_]+", re.sub("['’]", "", plain.upper()))
    return [word for word in words if word not in ("THE", "AND")] or words


def families(names: Iterable[str]) -> dict[str, str]:
    """One name for each name and the only one that continues it: the shortest of whole words."""
    words = {name: words_of(name) for name in names}
    ordered = sorted(words, key=lambda name: ("".join(words[name]), name))
    letters = ["".join(words[name]) for name in ordered]
    fullest: dict[str, str] = {}
    for index in reversed(range(len(ordered))):
        name, start = ordered[index], letters[index]
        fullest[name] = name
        if len(name) >= _SHORTEST_CUT + 2 * (len(words[name]) == 1):
            later = range(index + 1, len(ordered))
            longer = takewhile(lambda other: letters[other].startswith(start), later)  # noqa: B023
            if len(found := {fullest[ordered[other]] for other in longer}) == 1:
                fullest[name] = found.pop()
    shortest: dict[str, str] = {}
    for name in ordered:
        if words[name] == words[fullest[name]][: len(words[name])]:
            shortest.setdefault(fullest[name], name)
    return {name: shortest[fullest[name]] for name in ordered}


def _without_prefixes(text: str) -> str:
    text = _BANK_PREFIX.sub("", html.unescape(text).upper().strip())
    return text if _known(text) else _PROCESSOR.sub("", text).removeprefix("WWW.")


def _known(text: str) -> str | None:
    return next((name for name, pattern in _KNOWN if pattern.match(text)), None)


def _towns(texts: set[str]) -> set[str]:
    """What follows a number or a gap at the end, or what several merchants have before a state."""
    towns = set()
    befores: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for text in texts:
        place = _PLACE.match(text)
        if town := _TOWN_AFTER_MARK.search(place["before"] if place else text):
            towns.add(town[1])
        elif place and len(words := place["before"].split()) > 1:
            befores[words[-1]].add(tuple(words[:-1]))
    shops = Counter(start for starts in befores.values() for start in starts)
    for last, starts in befores.items():
        if len(starts) > 1:
            # The word before belongs to the town if all share it, and no name is seen to end in it.
            is_longer = len({start[-1] for start in starts}) == 1 and all(
                len(start) > 1 and shops[start] == 1 and " ".join(start) not in texts
                for start in starts
            )
            towns.add(f"{min(starts)[-1]} {last}" if is_longer else last)
    return towns


def _shared_endings(names: set[str]) -> set[str]:
    """The last words that several names have both with and without."""
    splits = (name.rsplit(" ", n) for name in names for n in (1, 2) if name.count(" ") >= n)
    endings = Counter(" ".join(ending) for stem, *ending in splits if stem in names)
    return {ending for ending, count in endings.items() if count > _CHANCE_ENDINGS}


def _without_town(name: str, towns: set[str]) -> str | None:
    words = name.upper().split(" ")
    for count in (3, 2, 1):
        if len(words) > count and " ".join(words[-count:]) in towns:
            return " ".join(name.split(" ")[:-count]).rstrip(" ,-")
    return None


def _name(text: str, rest: str, towns: set[str]) -> str:
    if person := _PERSON.match(text):
        return _capitalised(person["name"])
    if known := _known(rest):
        return known
    rest = re.sub(r"(?: +0000)+$", "", rest) if _PLACE.match(rest) else rest
    if end := _END.search(rest, 2):
        rest = rest[: end.start()]
    elif place := _PLACE.match(rest):
        before = place["before"].rstrip(",")
        if shorter := _without_town(before, towns):
            rest = shorter
        elif not rest.endswith((" CO", " MD", " PA", " DRIVE IN")):  # As often part of a name.
            rest = _TOWN_OPENING.sub("", before)
    rest = _FILLER.sub("", rest.strip(" ,.-")) or rest
    return _known(rest) or _capitalised(rest or text)


def _capitalised(name: str) -> str:
    return " ".join(word.capitalize() for word in name.split())
