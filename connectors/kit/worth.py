"""Tells the values that are worth keeping, words and money, from ids, times, counts and flags."""

import re
from decimal import Decimal
from functools import lru_cache

_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TEXT_NAMES = frozenset(
    "answer body caption comment content description label memo message name note notes payee "  # noqa: SIM905
    "merchant prompt query question subject summary tag tags text title topic".split()
)
_MONEY_NAMES = frozenset(
    "amount balance budgeted cashback cents charge cost credit debit discount fee fees funded "  # noqa: SIM905
    "interest milliunits paid payment price refund subtotal surcharge tax tip total usd".split()
)
_ID_NAMES = frozenset(
    "at count etag guid hash id ids index ms sha signature time timestamp tokens ts uuid uuids "  # noqa: SIM905
    "version".split()
)
_FLAGS = frozenset(("yes", "no", "true", "false", "none", "null", "n/a"))
_AMOUNT = re.compile(r"[-+(]*(?:\$[\d,.]+|[\d,.]*\d[.,]\d\d)[-)]?")
_NUMBER = re.compile(r"[-+]?[\d,.]+")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+ ?(?:Z|UTC|[-+][\d:]+)?")
_TOKEN = re.compile(r"[\w.:+/=-]*", re.ASCII)
_WORD = re.compile(r"[A-Z][a-z]+\.?")
_PATH = re.compile(r"[A-Za-z]+://|~?/[\w.-]{1,40}/|[\w.-]{1,80}\.[a-z]{2,4}$")


def holds_words_or_money(value: object, name: str = "") -> bool:
    """`name` is the key or column that the value stands under. A doubt counts as words."""
    if isinstance(value, dict):
        return any(
            not _TOKEN.fullmatch(key) or holds_words_or_money(item, key)
            for key, item in value.items()
        )
    if isinstance(value, list | tuple):
        return any(holds_words_or_money(item, name) for item in value)
    if not value or value is True:
        return False
    meaning = _meaning(name)
    if isinstance(value, int | float | Decimal):
        return meaning == "money"
    text = str(value).strip()
    if not text or text.lower() in _FLAGS or _TIME.fullmatch(text):
        return False
    if meaning == "id":
        return " " in text or not text.isascii()
    if meaning == "text" or (meaning == "money" and _NUMBER.fullmatch(text)):
        return True
    return not _TOKEN.fullmatch(text) or bool(
        _AMOUNT.fullmatch(text) or _WORD.fullmatch(text) or _PATH.match(text)
    )


@lru_cache(maxsize=1024)
def _meaning(name: str) -> str | None:
    parts = [part.lower() for part in _NAME_PARTS.findall(name)] or [""]
    if parts[-1] in _ID_NAMES:
        return "id"
    if parts[-1] in _TEXT_NAMES:
        return "text"
    return "money" if _MONEY_NAMES.intersection(parts) else None
