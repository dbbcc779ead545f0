"""The JSON files in a Takeout's `Mail/User Settings`: filters, lists of addresses, signatures."""

import hashlib
import json
import re

from ..kit import Entry, InputError, Json, Shape, Source, decode_text, encode
from ..kit.errors import cut_off

# File names are in the account's language. The keys within the files are not.
_BY_NAME = {
    "filter": r"filt(er|re|ro)s?",
    "signature": r"signatur(es|en)?",
    "vacation_responder": r"vacation responder|abwesenheitsnotiz",
    "blocked_sender": r".*(blocked|blockiert|bloqu|geblokkeerd).*",
    "forwarding_address": r".*(forwarding|weiterleitung|transf[eé]r|reenv[ií]o|encaminh|doorstu).*",
    "send_as_address": r".*(d[eé]l[eé]g[aiu]|gemachtigd).*",
}
_BY_KEY = {"filter": "filter", "signature": "signature", "multipleSignatureEntry": "signature"}
_FIRST_KEY = re.compile(r'\s*\{\s*"(\w+)"\s*:\s*\[')
_LISTS = {"filter": ["filter"], "signature": ["signature", "multipleSignatureEntry"]}
_ENGLISH_FOLDER = "user settings"


def category_of(entry: Entry) -> str | None:
    """Of a settings file. A name in a folder of another language needs the keys to agree."""
    stem, _, suffix = entry.base_name.lower().rpartition(".")
    if suffix != "json":
        return None
    named = next((name for name, word in _BY_NAME.items() if re.fullmatch(word, stem)), None)
    if named and entry.folder.lower().endswith(_ENGLISH_FOLDER):
        return named
    first = _FIRST_KEY.match(decode_text(entry.head))
    if first and first[1] == "addresses" and named and named not in _LISTS:
        return named
    return _BY_KEY.get(first[1]) if first else None


def read_settings(source: Source, entry: Entry, category: str, exported: str | None) -> list[Json]:
    text = entry.text().read()
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        if not text.rstrip().endswith("}"):
            raise cut_off(entry.name) from None
        raise InputError("invalid_json", entry.name, "it is not JSON. Download it again.") from None
    if category == "vacation_responder" or not isinstance(content, dict):
        items = content if isinstance(content, list) else [content] if content else []
    else:
        keys = _LISTS.get(category, ["addresses"])
        source.unrecognised.check(Shape(whole=keys), content, row=("settings", {}))
        values = [content[key] for key in keys if content.get(key)]
        items = [item for one in values for item in (one if isinstance(one, list) else [one])]
    return [_setting(category, item) | {"exported_at": exported} for item in items]


def _setting(category: str, item: object) -> Json:
    """The value is the whole item, so that a key which Google adds lands too."""
    value = item if isinstance(item, str) else encode(item).decode()
    details = item if isinstance(item, dict) else {}
    names = (details.get("query"), details.get("title"), details.get("subject"), item, category)
    return {
        "id": f"{category}:{hashlib.sha256(encode(item)).hexdigest()[:16]}",
        "category": category,
        "name": next(name for name in names if name and isinstance(name, str)),
        "value": value,
        "value_type": "string" if isinstance(item, str) else "json",
    }
