"""How many decimal places each currency has, in Python and in SQL."""

from decimal import Decimal

_PLACES = {
    **dict.fromkeys("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF".split(), 0),  # noqa: SIM905
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
}
_CASES = " ".join(f"WHEN '{code}' THEN {places}" for code, places in _PLACES.items())
# SQL over the columns `amount` and `currency`.
PLACES_SQL = f"(CASE currency {_CASES} ELSE 2 END)"
MONEY_SQL = f"""concat_ws(' ',
    format('{{:,.' || {PLACES_SQL} || 'f}}', amount / 10 ** {PLACES_SQL}), currency)"""


def decimal_places(currency: str | None) -> int:
    return _PLACES.get(currency or "", 2)


def money(amount: int, currency: str | None) -> str:
    """`amount` is in the currency's smallest unit."""
    return f"{Decimal(amount).scaleb(-decimal_places(currency)):,f} {currency or ''}".rstrip()
