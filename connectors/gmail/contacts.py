"""A Takeout's contacts, from vCards."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..kit import Entry, Json, Run, Source, decode_text, encode
from ..kit.errors import cut_off
from ..kit.shapes import plain_name

_BEGIN = re.compile(r"\s*BEGIN:VCARD", re.IGNORECASE)
_CARD_START = re.compile(r"^(?=BEGIN:VCARD)", re.IGNORECASE | re.MULTILINE)
_CARD_END = re.compile(r"^END:VCARD\s*\Z", re.IGNORECASE | re.MULTILINE)
_TEXTS = {
    "UID": "uid",
    "FN": "display_name",
    "NICKNAME": "nickname",
    "ORG": "org",
    "TITLE": "title",
    "NOTE": "note",
    "BDAY": "birthday",
}
_LISTS = {"EMAIL": "emails", "TEL": "phones", "ADR": "addresses", "URL": "urls"}
_OTHER_DETAILS = {
    *("ROLE", "ANNIVERSARY", "GENDER", "RELATED", "IMPP", "LABEL", "X-ABRELATEDNAMES", "X-ABDATE"),
    *("X-PHONETIC-FIRST-NAME", "X-PHONETIC-MIDDLE-NAME", "X-PHONETIC-LAST-NAME", "X-MAIDENNAME"),
    *("X-FILE-AS", "X-SOCIALPROFILE", "X-AIM", "X-GTALK", "X-ICQ", "X-JABBER", "X-MSN", "X-QQ"),
    *("X-SKYPE", "X-YAHOO", "X-SIP"),
}
# The card's own bookkeeping. X-ABLABEL is read with the property that it labels.
_LEFT_OUT = {"VERSION", "PRODID", "REV", "X-ABLABEL", "X-ABADR", "X-ABSHOWAS"}


def is_vcard(entry: Entry) -> bool:
    return bool(_BEGIN.match(decode_text(entry.head[:256])))


def read_contacts(run: Run, source: Source, entry: Entry) -> Iterator[Json]:
    import vobject  # Slow to import, and most runs meet no card.

    cards = _CARD_START.split(entry.text().read().lstrip())[1:]
    keys: Counter[str] = Counter()
    for number, text in enumerate(cards, 1):
        place = f"card {number}"
        if number == len(cards) and "END:VCARD" not in text.upper():
            raise cut_off(entry.name, f"within {place}")
        try:
            if not _CARD_END.search(text):
                raise ValueError
            record, unknown = _contact(list(vobject.readOne(text, allowQP=True).getChildren()))
        except Exception:  # vobject lets many kinds of error through.
            source.unrecognised.keep("malformed card", text, place, ("contacts", {}))
            run.skip(
                "contacts",
                "malformed_contact",
                f"{entry.name}, {place} is no vCard. Export the contacts again, or accept the gap.",
                ground=source.name,
                locator=f"{entry.name}, {place}",
            )
            continue
        key = _key(record)
        keys[key] += 1
        record["id"] = key if keys[key] == 1 else f"{key}-{keys[key]}"
        for name, value in unknown:
            source.unrecognised.note(
                f"vCard {plain_name(name)}", value, place, ("contacts", record)
            )
        yield record


def _contact(lines: list[Any]) -> tuple[Json, list[tuple[str, str]]]:
    """The record, and the names and values of the properties that it has no place for."""
    record: Json = dict.fromkeys((*_TEXTS.values(), "given_name", "family_name"))
    record |= {name: [] for name in (*_LISTS.values(), "other_details", "groups")}
    record["has_photo"] = False
    labels = {line.group: line.value for line in lines if line.name == "X-ABLABEL" and line.group}
    unknown, full_name = [], None
    for line in lines:
        name, value = line.name, _text(line.value)
        if name == "PHOTO":
            record["has_photo"] = True
        elif name in _LEFT_OUT or not value:
            continue
        elif name in _TEXTS:
            record[_TEXTS[name]] = "\n".join(filter(None, (record[_TEXTS[name]], value)))
        elif name == "N":
            full_name = " ".join(value.split())
            record["given_name"] = _text(line.value.given) or None
            record["family_name"] = _text(line.value.family) or None
        elif name == "CATEGORIES":
            record["groups"] += line.value
        elif name in _LISTS or name in _OTHER_DETAILS:
            types = [*line.params.get("TYPE", ()), *line.singletonparams, labels.get(line.group)]
            types = types if name in _LISTS else [name, *types]
            # Google escapes the colons of links, which no version of the format does.
            detail = {"value": value.replace("\\:", ":"), "types": [one for one in types if one]}
            record[_LISTS.get(name, "other_details")].append(detail)
        else:
            unknown.append((name, value))
    record["display_name"] = record["display_name"] or full_name
    return record, unknown


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(filter(None, map(_text, value)))
    return "" if isinstance(value, bytes) else str(value).strip().strip(",").strip()


def _key(record: Json) -> str:
    """Google's cards have no UID. A name and a first address outlast most edits."""
    reach = [one["value"].lower() for one in record["emails"] + record["phones"]]
    identity = record["uid"] or [record["display_name"] or record["org"], reach[:1]]
    return hashlib.sha256(encode(identity)).hexdigest()[:24]
