"""How a decision names a source row, so that it is found again after its key has changed."""

import hashlib
from datetime import date, timedelta

_NEARBY_DAYS = (-1, 1, -2, 2, -3, 3, -4, 4)  # A statement may date a row unlike an export did.
PER_ROW = 2 + len(_NEARBY_DAYS)


def of_keyed_row(connection: str, stream: str, key: str) -> list[str]:
    return [f"{connection}|{stream}|{key}"] * PER_ROW


def of_bank_row(
    source: tuple[str, str, str],
    payment_id: str,
    account: str,
    currency: str | None,
    amount: int,
    day: date,
) -> list[str]:
    """In order of trust: its key, its payment's id, and the ids it would have on nearby days."""
    start = "|".join(str(part) for part in (account, currency, amount) if part is not None)
    nearby = (f"{start}|{day + timedelta(days)}|1".encode() for days in _NEARBY_DAYS)
    ids = (f"pay_{hashlib.md5(text, usedforsecurity=False).hexdigest()[:12]}" for text in nearby)
    return ["|".join(source), payment_id, *ids]
