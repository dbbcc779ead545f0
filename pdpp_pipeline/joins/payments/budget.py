"""Matches a budget's rows, here called entries, one to one with the bank's.

A `slot` is a bank's row as one budget sees it, since two budgets may tell of the same account.
"""

from collections import Counter, defaultdict
from functools import cache

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.payments.accounts import WINDOW_DAYS
from pdpp_pipeline.joins.payments.assignment import Delays, assign
from pdpp_pipeline.joins.payments.scratch import append, fetch, store

_MATCH = 100  # A match's score, from which the costs of its days and its names are taken.
_NAME_COSTS = {"same": 0, "learnt": 4, "alike": 20, "other": 50}
_SLOTS = 1 << 32
_CHECK_DAYS = 60

_CANDIDATES = f"""
CREATE OR REPLACE TEMP TABLE candidates AS
WITH open_pairs AS MATERIALIZED (
    SELECT entry, bank, budget * {_SLOTS} + bank AS slot, entry_account, after_first, after_last
    FROM near_rows JOIN account_links USING (entry_account, bank_account)
    ANTI JOIN kept_apart ON one = entry AND other = bank
    WHERE entry NOT IN (SELECT entry FROM entry_links
            UNION ALL SELECT row FROM money_rows WHERE cue = 'adjustment')
        AND bank NOT IN (SELECT bank FROM entry_links)
)
SELECT open_pairs.*, e.is_imported, b.text_name AS bank_name, e.text_name AS imported_name,
    e.payee_name,
    coalesce(b.cue IN ('check', 'cash', 'person', 'transfer', 'card_payment'), false)
        AS names_no_shop,
    entry IN (SELECT entry FROM open_pairs GROUP BY ALL HAVING count(*) = 1)
        AND slot IN (SELECT slot FROM open_pairs GROUP BY ALL HAVING count(*) = 1) AS is_alone
FROM open_pairs JOIN money_rows AS e ON e.row = entry JOIN money_rows AS b ON b.row = bank;
DROP TABLE near_rows;

-- Names agree if they look alike or keep meeting. They conflict if each is known as another.
CREATE OR REPLACE TEMP TABLE name_verdicts AS
WITH met AS (
    SELECT bank_name, imported_name, payee_name, count(*) FILTER (is_alone) AS times,
        count(DISTINCT entry) AS meetings
    FROM candidates GROUP BY ALL
), counted AS (
    SELECT *, sum(times) OVER (PARTITION BY bank_name, payee_name) AS together,
        sum(times) OVER (PARTITION BY bank_name) - together AS bank_elsewhere,
        coalesce(entries, 0) - sum(meetings) OVER (PARTITION BY bank_name, payee_name)
            AS payee_elsewhere
    FROM met LEFT JOIN (SELECT payee_name, count(*) AS entries FROM money_rows
                        WHERE NOT in_bank GROUP BY ALL) USING (payee_name)
)
SELECT bank_name, imported_name, payee_name,
    payee_name IS NOT NULL AND bank_elsewhere >= 2 AND payee_elsewhere >= 2 AS known_apart,
    CASE WHEN bank_name IN (imported_name, payee_name) THEN 'same'
        WHEN together >= 2 AND 10 * together >= least(bank_elsewhere, payee_elsewhere)
            AND payee_name IS NOT NULL THEN 'learnt'
        WHEN list_has_any(b.words, i.words) OR list_has_any(b.words, p.words)
            OR (length(p.letters) > 3 AND contains(b.letters, p.letters)) THEN 'alike'
        ELSE 'other' END AS likeness,
    likeness IN ('same', 'learnt') OR (likeness = 'alike' AND NOT known_apart) AS agree,
    likeness = 'other' AND known_apart AND b.is_go_between IS false AS conflict
FROM counted LEFT JOIN names AS b ON b.name = bank_name
LEFT JOIN names AS i ON i.name = imported_name LEFT JOIN names AS p ON p.name = payee_name;

-- An account's entries follow either the day of the purchase or that of the posting.
CREATE OR REPLACE TEMP TABLE candidates AS
WITH habits AS (
    SELECT entry_account, is_imported,
        count(*) FILTER (is_alone AND after_first = 0)
            >= count(*) FILTER (is_alone AND after_last = 0) + is_imported::INTEGER AS by_purchase
    FROM candidates GROUP BY entry_account, is_imported
)
SELECT entry, bank, slot, 2 * entry_account + is_imported::INTEGER AS habit, is_imported,
    is_alone, likeness, agree, c.bank_name,
    if(by_purchase, after_first, after_last) AS delay
FROM candidates AS c JOIN habits USING (entry_account, is_imported)
JOIN name_verdicts AS v ON v.bank_name IS NOT DISTINCT FROM c.bank_name
    AND v.imported_name IS NOT DISTINCT FROM c.imported_name
    AND v.payee_name IS NOT DISTINCT FROM c.payee_name
WHERE NOT conflict OR names_no_shop OR (is_imported AND delay = 0 AND c.imported_name IS NULL);

INSERT INTO entry_links
SELECT entry, bank, slot, if(agree OR (is_imported AND delay = 0), 'certain', 'likely'),
    CASE WHEN agree THEN 'same amount and merchant, on a nearby day'
        WHEN is_imported AND delay = 0 THEN 'imported with the same amount and day'
        ELSE 'same amount on a nearby day, under another name' END
FROM candidates WHERE is_alone;

-- Imported rows of one day, amount and name are interchangeable, and pair off in order.
INSERT INTO entry_links
SELECT entry, bank, slot, 'certain', 'imported with the same amount, day and merchant'
FROM (
    SELECT *, row_number() OVER (PARTITION BY entry ORDER BY slot) AS nth_slot,
        row_number() OVER (PARTITION BY slot ORDER BY entry) AS nth_entry,
        min(bank_name) OVER (PARTITION BY entry)
            = max(bank_name) OVER (PARTITION BY entry) AS is_one
    FROM candidates WHERE NOT is_alone AND is_imported AND likeness = 'same' AND delay = 0
) WHERE nth_slot = nth_entry AND is_one
QUALIFY count(*) OVER (PARTITION BY entry) + count(*) OVER (PARTITION BY slot) = 2;
"""

# Of an entry and its double, the bank's is the one that is cleared, imported or split.
_CONTESTED = """
SELECT entry, slot, habit, delay, likeness, agree, bank_name, is_nearest,
    3 * is_uncleared::INTEGER + 2 * (NOT e.is_imported)::INTEGER + (parts IS NULL)::INTEGER,
    coalesce(payee_name, text_name)
FROM (SELECT *, abs(delay) = min(abs(delay)) OVER (PARTITION BY entry, agree) AS is_nearest
      FROM candidates WHERE entry NOT IN (SELECT entry FROM entry_links)) AS c
JOIN money_rows AS e ON e.row = entry WHERE slot NOT IN (SELECT slot FROM entry_links)
"""

# A check is entered when it is written, and may be cashed weeks later.
_LATE_CHECKS = f"""
SELECT e.row, budget * {_SLOTS} + b.row AS slot, b.day - e.day, e.payee_name
FROM (FROM money_rows WHERE in_bank AND cue = 'check' AND amount < 0) AS b
JOIN account_links AS a ON bank_account = b.account
JOIN money_rows AS e ON e.account = entry_account AND e.amount = b.amount
WHERE b.day - e.day BETWEEN {WINDOW_DAYS} AND {_CHECK_DAYS}
    AND e.row NOT IN (SELECT entry FROM entry_links UNION ALL SELECT entry FROM tied_entries)
    AND slot NOT IN (SELECT slot FROM entry_links)
    AND (e.row, b.row) NOT IN (SELECT (one, other) FROM kept_apart)
"""


def match_entries(db: Database) -> None:
    """Adds to `entry_links`, which holds the owner's, and makes `tied_entries`."""
    db.execute(_CANDIDATES)
    seen: dict[int, Counter[int]] = defaultdict(Counter)
    for habit, delay, count in fetch(
        db, "SELECT habit, delay, count(*) FROM candidates WHERE is_alone AND agree GROUP BY ALL"
    ):
        seen[habit][delay] = count
    delays_of = cache(lambda habit: Delays(seen[habit]))
    edges, agreeing, entry_class, slot_class = [], set(), {}, {}
    for row in fetch(db, _CONTESTED):
        entry, slot, habit, delay, likeness, agree, name, is_nearest, doubt, payee = row
        # Of two rows equally far off, the one that the bank posted later is the likelier.
        cost = delays_of(habit).cost(delay) + (delay > 0) + _NAME_COSTS[likeness] + doubt
        # Far from its day, and with a nearer row taken, an entry is more likely a double.
        edges.append((entry, slot, max(_MATCH - cost, is_nearest)))
        entry_class[entry], slot_class[slot] = payee, name
        if agree:
            agreeing.add((entry, slot))
    found = assign(edges, entry_class.get, slot_class.get)
    by_name = "certain", "same amount and merchant, and the best fit of days"
    by_day = "likely", "same amount and the best fit of days, under another name"
    append(
        db,
        "entry_links",
        (
            (entry, slot % _SLOTS, slot, *(by_name if (entry, slot) in agreeing else by_day))
            for entry, slot in found.pairs.items()
        ),
    )
    store(db, "tied_entries", "entry INTEGER", ((entry,) for entry in found.tied))
    db.execute("DROP TABLE candidates")
    _match_late_checks(db)


def _match_late_checks(db: Database) -> None:
    found = fetch(db, _LATE_CHECKS)
    payees = {entry: payee for entry, *_, payee in found}
    edges = ((entry, slot, _CHECK_DAYS**2 + 1 - days**2) for entry, slot, days, _ in found)
    # The days say little, so two payees that fit one check are a tie however far apart they are.
    pairs = assign(edges, payees.get, bool, _CHECK_DAYS**2).pairs
    reason = "likely", "a check of this amount, cashed later"
    append(db, "entry_links", ((e, slot % _SLOTS, slot, *reason) for e, slot in pairs.items()))
