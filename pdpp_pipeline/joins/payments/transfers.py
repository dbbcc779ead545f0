"""Pairs the two legs of each transfer and card payment."""

from collections import Counter
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.payments.assignment import assign
from pdpp_pipeline.joins.payments.scratch import append, fetch, store
from pdpp_pipeline.joins.payments.wording import named_accounts

_STATED = """
CREATE OR REPLACE TEMP TABLE parted AS
SELECT a.payment AS one, b.payment AS other
FROM kept_apart JOIN members AS a ON a.row = one JOIN members AS b ON b.row = other;

CREATE OR REPLACE TEMP TABLE transfers AS
WITH stated AS (
    SELECT one, other, position FROM joined
    UNION ALL SELECT a.row, b.row, -1 FROM (FROM money_rows WHERE is_transfer) AS a
    JOIN (FROM money_rows WHERE is_transfer) AS b
        ON b.connection = a.connection AND b.stream = a.stream AND b.key = a.transfer_key
)
SELECT o.payment AS outflow, i.payment AS inflow, if(position < 0, 'certain', 'owner') AS certainty
FROM stated JOIN members AS a ON a.row = one JOIN members AS b ON b.row = other
JOIN movements AS o ON o.payment = a.payment JOIN movements AS i ON i.payment = b.payment
WHERE o.amount < 0 AND i.amount > 0 AND (outflow, inflow) NOT IN (SELECT (one, other) FROM parted)
QUALIFY row_number() OVER (PARTITION BY outflow ORDER BY position DESC, inflow) = 1
    AND row_number() OVER (PARTITION BY inflow ORDER BY position DESC, outflow) = 1;

CREATE OR REPLACE TEMP TABLE legs AS
SELECT payment, account, day, amount, currency, upper(text) AS text, name, cue, is_categorised,
    is_transfer OR coalesce(cue IN ('transfer', 'card_payment'), false) AS is_plain,
    is_generic, is_card, digits, upper(connection) AS bank
FROM movements JOIN money_accounts USING (account) JOIN merchants USING (payment)
WHERE (is_plain OR coalesce(cue, 'banking') IN ('banking', 'person', 'cash', 'check'))
    AND (is_plain OR NOT is_card)
    AND payment NOT IN (SELECT outflow FROM transfers UNION ALL SELECT inflow FROM transfers
        UNION ALL SELECT payment FROM surplus WHERE cause IS NOT NULL);

CREATE OR REPLACE TEMP TABLE leg_pairs AS
SELECT o.payment AS outflow, i.payment AS inflow
FROM (SELECT *, unnest([(day - 10) // 32, (day + 10) // 32]) AS stretch
      FROM legs WHERE amount > 0) AS i
JOIN legs AS o ON o.amount = -i.amount AND o.day // 32 = stretch
WHERE o.account <> i.account AND o.currency IS NOT DISTINCT FROM i.currency
    AND abs(o.day - i.day) <= 10 AND (o.is_plain OR i.is_plain OR o.cue = i.cue OR o.bank <> i.bank)
    AND (outflow, inflow) NOT IN (SELECT (one, other) FROM parted)
GROUP BY ALL
"""

_LEGS = """
SELECT * EXCLUDE (currency) FROM (SELECT *, count(*) OVER (PARTITION BY name) FROM legs)
WHERE payment IN (SELECT outflow FROM leg_pairs UNION ALL SELECT inflow FROM leg_pairs)
"""
_BOTH_PLAIN, _ONE_PLAIN, _SAME_NAME = 1000, 600, 300  # Scores, from which the days are taken.
_UNSAID_DAYS = 7  # The most between two legs, unless both are called a transfer.


class _Leg(NamedTuple):
    payment: int
    account: int
    day: int
    amount: int
    text: str
    name: int | None
    cue: str | None
    is_categorised: bool
    is_plain: bool  # Its words, or the budget, call it a transfer.
    is_generic: bool
    is_card: bool
    digits: str | None
    bank: str
    namesakes: int  # Legs with its name.

    def mentions(self, other: "_Leg") -> bool:
        by_bank = other.bank != self.bank and len(other.bank) > 3 and other.bank in self.text
        return by_bank or (other.digits is not None and other.digits in named_accounts(self.text))

    def names_another(self, other: "_Leg") -> bool:
        named = named_accounts(self.text) - {self.digits}
        return bool(named) and other.digits is not None and other.digits not in named


def pair_transfers(db: Database) -> None:
    """Makes `transfers`, and `tied_legs` for those with several equally good partners."""
    db.execute(_STATED)
    legs = {row[0]: _Leg(*row) for row in fetch(db, _LEGS)}
    pairs = [(legs[out], legs[into]) for out, into in fetch(db, "FROM leg_pairs")]
    met = Counter(leg.name for leg in {a for p in pairs for a, b in (p, p[::-1]) if b.is_plain})
    met.update(leg.name for leg in {leg for p in pairs if _is_to_oneself(*p) for leg in p})
    scores = {(out.payment, into.payment): _score(out, into, met) for out, into in pairs}
    likeness = {payment: (leg.account, leg.name) for payment, leg in legs.items()}
    found = assign(((*pair, score) for pair, score in scores.items()), likeness.get, likeness.get)
    append(
        db,
        "transfers",
        (
            (*pair, "certain" if scores[pair] > _ONE_PLAIN + 100 else "likely")
            for pair in found.pairs.items()
        ),
    )
    store(db, "tied_legs", "payment INTEGER", ((leg,) for p in found.tied.items() for leg in p))


def _is_to_oneself(out: _Leg, into: _Leg) -> bool:
    """Sent to a name from one bank, and at once received from that name at another."""
    is_one_person = out.cue == into.cue == "person" and out.name == into.name and not out.is_generic
    return is_one_person and out.bank != into.bank and 0 <= into.day - out.day <= 1


def _score(out: _Leg, into: _Leg, met: Counter[int | None]) -> int:
    """`met` counts the legs of each name that have a likely partner. 0 is no transfer."""

    def is_regular(leg: _Leg) -> bool:
        """A bill that happens to equal a transfer does so only once in a while."""
        return 2 * met[leg.name] > leg.namesakes

    days = into.day - out.day
    if out.names_another(into) or into.names_another(out):
        return 0
    if out.cue == "card_payment" and not into.is_card and into.cue != "card_payment":
        return 0
    if out.is_plain and into.is_plain:
        score = _BOTH_PLAIN
    elif abs(days) > _UNSAID_DAYS or any(x.is_categorised and not x.is_plain for x in (out, into)):
        return 0
    elif "person" in (out.cue, into.cue):
        # Once or twice, it is a friend who paid back.
        is_habit = _is_to_oneself(out, into) and is_regular(out) and met[out.name] > 4
        score = _SAME_NAME * is_habit
    elif out.is_plain or into.is_plain:
        plain, other = (out, into) if out.is_plain else (into, out)
        is_no_chance = other.cue == "banking" and (is_regular(other) or other.amount % 100 != 0)
        score = _ONE_PLAIN * (is_no_chance or other.mentions(plain))
    else:
        score = _ONE_PLAIN * (out.mentions(into) and into.mentions(out))
    return score and score + 40 * (out.mentions(into) + into.mentions(out)) - days**2 - (days < 0)
