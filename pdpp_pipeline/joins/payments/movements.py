"""Makes `movements`: one row for each payment, with its merchant and what its budget says.

A payment has the number of its main row, which is the bank's where there is one.
"""

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.payments.names import families
from pdpp_pipeline.joins.payments.scratch import fetch, store

_MOVEMENTS = """
CREATE OR REPLACE TEMP TABLE members AS
SELECT row, coalesce(bank, row) AS payment FROM money_rows LEFT JOIN entry_links ON entry = row;

CREATE OR REPLACE TEMP TABLE movements AS
WITH entries AS (
    SELECT payment, max(row) AS entry FROM members JOIN money_rows USING (row)
    WHERE NOT in_bank GROUP BY ALL
)
SELECT payment, entry, m.in_bank, m.account, m.day, m.first_day, m.amount, m.card,
    coalesce(m.text, m.payee, '') AS text, if(m.in_bank, m.category, NULL) AS bank_category,
    CASE WHEN m.in_bank OR m.payee_name IS NULL OR m.text_name IS NULL
        THEN coalesce(m.text_name, m.payee_name) ELSE m.text_name END AS name,
    if(m.in_bank, m.payee_name, NULL) AS tidied_name,
    e.payee_name, e.payee, e.category, e.parts IS NOT NULL AS is_split,
    coalesce(e.is_transfer, false) AS is_transfer, m.cue,
    coalesce(regexp_matches(e.category, '(?i)^inflow|ready to assign|to be budgeted|income'), false)
        AS is_income,
    coalesce((e.category IS NOT NULL OR is_split) AND NOT e.is_transfer, false) AS is_categorised
FROM money_rows AS m JOIN members USING (row) LEFT JOIN entries USING (payment)
LEFT JOIN money_rows AS e ON e.row = entry
WHERE payment = m.row
"""

# In order: the payee of a check or the like, what the budget most often calls this name or its
# family, what the bank tidied it to, and the family's own name.
_MERCHANTS = """
CREATE OR REPLACE TEMP TABLE merchants AS
WITH named AS (
    SELECT payment, name, family, payee_name, payee, tidied_name,
        coalesce(is_go_between OR cue IN ('check', 'cash', 'transfer', 'card_payment'), false)
            OR name IS NULL AS is_generic
    FROM movements LEFT JOIN name_families USING (name) LEFT JOIN names USING (name)
), votes AS (
    SELECT name, family, payee_name, count(*) AS votes FROM named
    WHERE NOT is_generic AND payee_name IS NOT NULL GROUP BY ALL
), by_name AS (
    -- A payee that only repeats the bank's text is no name that the owner chose.
    SELECT name,
        arg_max(payee_name, (payee_name <> name AND votes > 1, votes, payee_name)) AS taught
    FROM votes GROUP BY ALL
), by_family AS (
    SELECT family, arg_max(payee_name, (votes, payee_name)) AS taught FROM votes GROUP BY ALL
), tidied AS (
    SELECT family, min(tidied_name) AS taught FROM named
    JOIN names AS n ON n.name = family JOIN names AS t ON t.name = tidied_name
    WHERE NOT is_generic AND list_has_any(n.words, t.words) GROUP BY ALL
    HAVING count(DISTINCT tidied_name) = 1
), chosen AS (
    SELECT payment, is_generic, CASE WHEN is_generic THEN coalesce(payee_name, named.name)
        ELSE coalesce(nullif(by_name.taught, named.name), nullif(by_family.taught, named.name),
            by_name.taught, by_family.taught, tidied.taught, named.family) END AS merchant
    FROM named LEFT JOIN by_name USING (name) LEFT JOIN by_family USING (family)
    LEFT JOIN tidied USING (family)
), spelt AS (
    SELECT payee_name AS merchant, arg_max(payee, (uses, payee)) AS shown
    FROM (SELECT payee_name, payee, count(*) AS uses FROM named GROUP BY ALL)
    WHERE payee <> upper(payee) AND NOT regexp_matches(payee, '[*#]|\\d{3}') OR length(payee) < 6
    GROUP BY ALL
), settled AS (
    -- A payee may itself be a spelling, which the budget calls something else.
    SELECT payment, is_generic, coalesce(if(is_generic, NULL, taught), merchant) AS merchant
    FROM chosen LEFT JOIN by_name ON name = merchant
)
SELECT payment, merchant, is_generic, coalesce(spelt.shown, names.shown) AS shown
FROM settled LEFT JOIN spelt USING (merchant) LEFT JOIN names ON name = merchant
"""

# Entries that the bank's account lacks, though its files cover the day. A long silence at the
# bank with several entries in it is a missing file, not a wrong budget.
_SURPLUS = """
CREATE OR REPLACE TEMP TABLE surplus AS
WITH alone AS (
    SELECT payment, account, day, amount, merchant, payee_name, category, bank_account,
        day BETWEEN covered_from AND covered_to - 3 AS is_covered
    FROM movements JOIN merchants USING (payment)
    JOIN account_links ON entry_account = account
    JOIN (SELECT account AS bank_account, first_day AS covered_from, last_day AS covered_to
          FROM money_accounts) USING (bank_account)
    WHERE cue IS DISTINCT FROM 'adjustment' AND day BETWEEN covered_from - 5 AND covered_to + 5
), silences AS (
    SELECT account AS bank_account, lag(day) OVER (PARTITION BY account ORDER BY day) AS since,
        day AS until
    FROM (SELECT DISTINCT account, day FROM movements WHERE in_bank) QUALIFY until - since > 10
), missing_files AS (
    SELECT bank_account, since, until FROM silences JOIN alone USING (bank_account)
    WHERE day > since AND day < until GROUP BY ALL HAVING count(DISTINCT day) >= 3
), covered AS (
    FROM alone AS a WHERE is_covered AND NOT EXISTS (FROM missing_files AS m
        WHERE m.bank_account = a.bank_account AND a.day BETWEEN since - 3 AND until)
), at_bank AS (
    SELECT m.account, m.day, e.day AS entered, m.amount, merchant, m.payee_name, m.category, entry
    FROM movements AS m JOIN merchants USING (payment) LEFT JOIN money_rows AS e ON e.row = entry
    WHERE m.in_bank
), explained AS (
    SELECT payment, if(entry IS NULL, 'other_account', 'entered_twice') AS cause
    FROM covered AS c JOIN at_bank AS b USING (amount)
    WHERE least(abs(b.day - c.day), abs(entered - c.day)) <= 10
        AND (entry IS NULL) <> (b.account = bank_account)
        AND (b.merchant = c.merchant OR b.payee_name = c.payee_name
            OR (entry IS NOT NULL AND abs(b.day - c.day) <= 5
                AND (amount % 100 <> 0 OR b.category = c.category)))
    -- At the files' ends it could be one more like it, unless the amount is no daily one.
    UNION ALL SELECT payment, 'entered_twice'
    FROM alone AS a JOIN at_bank AS b USING (amount, merchant)
    WHERE NOT is_covered AND b.account = bank_account GROUP BY payment
    HAVING bool_or(entry IS NOT NULL AND abs(b.day - a.day) <= 3)
        AND count(*) FILTER (abs(b.day - a.day) <= 25) = 1
        AND count(*) <= 1 + (max(b.day) - min(b.day)) / 27
    UNION ALL SELECT payment, 'other_amount'
    FROM covered AS c JOIN at_bank AS b ON b.account = bank_account AND b.merchant = c.merchant
    WHERE entry IS NULL AND b.day - c.day BETWEEN -1 AND 4
        AND b.amount / c.amount BETWEEN 0.7 AND 1.4 AND b.amount <> c.amount
    UNION ALL SELECT entry, 'tie' FROM tied_entries
)
SELECT payment, if(payment IN (SELECT one FROM kept_apart WHERE one = other), NULL,
    arg_min(cause, (cause <> 'tie', cause))) AS cause
FROM (FROM explained UNION ALL SELECT payment, NULL FROM covered) GROUP BY payment
"""


def gather_movements(db: Database) -> None:
    """Also makes `members`, `merchants` and `surplus`. A surplus with a cause is no spending."""
    db.execute(_MOVEMENTS)
    used = "SELECT shown, name FROM names WHERE name IN (SELECT name FROM movements)"
    numbers = dict(fetch(db, used))
    found = ((numbers[name], numbers[family]) for name, family in families(numbers).items())
    store(db, "name_families", "name INTEGER, family INTEGER", found)
    db.execute(f"{_MERCHANTS}; {_SURPLUS}")
