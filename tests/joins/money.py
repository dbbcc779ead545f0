"""A bank, a budget and a shop that no built-in connector knows of, and their rows."""

from datetime import date, timedelta
from itertools import count

from tests.support import MAYBE_TEXT, record, stream

_NUMBER = {"type": ["number", "null"]}
_DAY = {"type": ["string", "null"], "format": "date"}
_TEXTS = {"type": ["array", "null"], "items": {"type": "string"}}
_keys = count()


def day(number):
    return str(date(2025, 3, 1) + timedelta(number))


def _fields(texts, **others):
    return dict.fromkeys(texts.split(), MAYBE_TEXT) | {"date": _DAY, "amount": _NUMBER} | others


def _same(fields):
    return {name: name for name in fields}


_ACCOUNTS = stream("accounts", fields=dict.fromkeys(("name", "type"), MAYBE_TEXT))
_ACCOUNT = {"accounts": {"money_account": _same(("id", "name", "type"))}}


def add_bank(bench, name="bank", **roles):
    fields = _fields("account description type currency")
    meanings = _ACCOUNT | {"items": {"bank_transaction": _same(fields) | roles}}
    return bench.add(stream(fields=fields), _ACCOUNTS, name=name, top={"x_pdpp_meanings": meanings})


def add_budget(bench):
    texts = "budget account payee category currency import_id transfer_account transfer_key"
    fields = _fields(texts, parts={"type": ["array", "null"], "items": {"type": "object"}})
    meanings = _ACCOUNT | {"items": {"budget_transaction": _same(fields)}}
    top = {"x_pdpp_meanings": meanings}
    return bench.add(stream(fields=fields), _ACCOUNTS, name="budget", top=top)


def add_shop(bench, descriptors="RIVER"):
    orders, lines = _fields("payment_method currency"), _fields("order_id")
    charges = _fields("order_id payment_method", other_order_ids=_TEXTS)
    marks = {"descriptors": {"value": descriptors}, "digital_descriptors": {"value": "CLUB"}}
    meanings = {
        "orders": {"order": _same(["id", *orders]) | marks},
        "lines": {"order_line": {"order_id": "order_id", "amount": "amount", "ship_date": "date"}},
        "refunds": {"order_refund": _same(lines)},
        "charges": {"order_charge": _same(charges)},
    }
    fields = {"orders": orders, "lines": lines, "refunds": lines, "charges": charges}
    streams = [stream(name, fields=fields[name]) for name in meanings]
    return bench.add(*streams, name="shop", top={"x_pdpp_meanings": meanings})


def account(key, kind):
    return record(key, "accounts", name=key, type=kind)


def row(when, amount, text, on="1111", key=None, **more):
    fields = {"date": day(when), "amount": amount, "account": on, "currency": "USD"}
    return record(key or f"row{next(_keys)}", description=text, **fields | more)


def entry(when, amount, payee, on="Main", key=None, **more):
    fields = {"date": day(when), "amount": amount, "account": on, "currency": "USD"}
    return record(key or f"entry{next(_keys)}", payee=payee, **fields | more)


def order(key, *shipments, method="Visa - 1111", refunds=()):
    """Each shipment and refund is a day and an amount."""
    placed = day(min(when for when, _ in shipments) - 1)
    return [record(key, "orders", date=placed, currency="USD", payment_method=method)] + [
        record(f"{key}-{number}", name, order_id=key, date=day(when), amount=amount)
        for name, lines in (("lines", shipments), ("refunds", refunds))
        for number, (when, amount) in enumerate(lines)
    ]


def listed(order_id, when, amount, **more):
    """A charge, as the shop tells of it."""
    fields = {"order_id": order_id, "date": day(when), "amount": amount}
    return record(f"charge{next(_keys)}", "charges", **fields | more)


def routine(on="1111", entered_on="Main"):
    """Rows that both have, from which the accounts and the names are learnt."""
    shops = [("SQ *JUNIPER COFFEE", "Juniper"), ("NSF 0042 MADISON WI", "Petrol")]
    made = [(3 * n, -1001 - 7 * n, *shops[n % 2]) for n in range(20)]
    return (
        [row(when + 1, amount, text, on) for when, amount, text, _ in made],
        [entry(when, amount, payee, entered_on, category=payee) for when, amount, _, payee in made],
    )
