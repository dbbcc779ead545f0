"""Brings banks' and budgets' rows into one table, `money_rows`, with one unit and one sign.

Days are counted from 1970. `row` and the other numbers follow the rows' content, never their
order, and last for one build.
"""

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.currencies import PLACES_SQL
from pdpp_pipeline.joins.payments.names import merchant_names, words_of
from pdpp_pipeline.joins.payments.scratch import fetch, store
from pdpp_pipeline.joins.payments.wording import cue_of_label, cue_of_text

_MACROS = rf"""
CREATE OR REPLACE TEMP MACRO minor_units(amount, unit, currency) AS try_cast(amount * CASE unit
    WHEN 'milli' THEN 10 ** {PLACES_SQL} / 1000
    WHEN 'major' THEN 10 ** {PLACES_SQL} WHEN 'minor' THEN 1
    ELSE if(unit IS NULL, 1, NULL) END AS BIGINT);
CREATE OR REPLACE TEMP MACRO signed(amount, sign) AS
    CASE coalesce(sign, 'out_negative') WHEN 'out_negative' THEN amount
    WHEN 'out_positive' THEN -amount END;
CREATE OR REPLACE TEMP MACRO day_number(date) AS (date - DATE '1970-01-01')::INTEGER;
-- Dates and references make each text unique. Without them, few are left for Python to read.
CREATE OR REPLACE TEMP MACRO without_references(text) AS regexp_replace(
    regexp_replace(upper(text), '\d\d/\d\d(?:/\d+)?|\b\d{{4,}}\b|\d{{5,}}', '0000', 'g'),
    '([\w .]{{5}}\w\w\*) ?[A-Z]*\d\w*', '\10000');
"""

_SOURCES = r"""
CREATE OR REPLACE TEMP VIEW money_sources AS
SELECT true AS in_bank, connection, stream, key, account, date, upper(currency) AS currency,
    signed(minor_units(amount, unit, upper(currency)), sign) AS amount,
    day_number(least(date, purchase_date)) AS first_day,
    day_number(greatest(date, posted_date)) AS last_day,
    coalesce(nullif(description, ''), name, memo) AS text,
    if(description <> '', name, NULL) AS payee,
    nullif(category, 'Category Pending') AS category,
    upper(concat_ws(' ', type, category)) AS label, card, memo
FROM bank_transaction
UNION ALL BY NAME
SELECT false AS in_bank, t.connection, t.stream, t.key, account, date, budget,
    upper(currency) AS currency,
    signed(minor_units(amount, unit, upper(currency)), sign) AS amount,
    -- An importer's id often holds the bank's day, which outlives an edit of the row's own.
    day_number(coalesce(try_cast(regexp_extract(import_id, ':(\d{4}-\d\d-\d\d)', 1) AS DATE), date))
        AS first_day,
    nullif(description, '') AS text, nullif(coalesce(p.name, payee), '') AS payee,
    nullif(coalesce(c.name, category), 'Uncategorized') AS category, memo,
    import_id IS NOT NULL AS is_imported, uncleared AS is_uncleared,
    transfer_account IS NOT NULL AS is_transfer, transfer_key, nullif(parts, '[]') AS parts, unit,
    sign
FROM budget_transaction AS t
LEFT JOIN (SELECT connection, id, min(name) AS name FROM payee GROUP BY ALL) AS p
    ON p.connection = t.connection AND p.id = t.payee_id
LEFT JOIN (SELECT connection, id, min(name) AS name FROM category GROUP BY ALL) AS c
    ON c.connection = t.connection AND c.id = t.category_id;

-- For the checks, which must not rest on the steps that they check.
CREATE OR REPLACE TEMP TABLE stated_rows AS
SELECT in_bank, connection, stream, key, account, currency, amount FROM money_sources;

CREATE OR REPLACE TEMP TABLE source_rows AS
SELECT * REPLACE (coalesce(account, '') AS account), without_references(text) AS wording
FROM money_sources WHERE date IS NOT NULL AND amount IS NOT NULL;

CREATE OR REPLACE TEMP TABLE money_accounts AS
WITH used AS (
    SELECT in_bank, connection, account AS id, currency, min(budget) AS budget,
        min(day_number(date)) AS first_day, max(day_number(date)) AS last_day
    FROM source_rows GROUP BY ALL
), described AS (
    SELECT connection, id, min(name) AS name, lower(min(type)) AS type, min(last_four) AS digits,
        day_number(min(covered_from)) AS covered_from, day_number(max(covered_to)) AS covered_to
    FROM money_account GROUP BY ALL
)
SELECT row_number() OVER (ORDER BY in_bank, connection, id, currency)::INTEGER AS account,
    dense_rank() OVER (ORDER BY in_bank, connection, budget) AS budget,
    in_bank, connection, id, currency, coalesce(name, id) AS title,
    connection || ':' || CASE WHEN in_bank OR name IS NULL THEN id
        WHEN count(DISTINCT id) OVER (PARTITION BY connection, name) = 1 THEN name
        ELSE name || ' ' || id END AS label,
    coalesce(digits, nullif(regexp_extract(coalesce(name, id), '\b(\d{4})\b', 1), '')) AS digits,
    coalesce(regexp_matches(type, 'credit.?card'), false) AS is_card,
    coalesce(type = 'cash', false) AS is_cash,
    coalesce(regexp_matches(type, 'asset|liability|loan|mortgage|debt|invest'), false)
        AS is_tracked,
    least(first_day, covered_from) AS first_day, greatest(last_day, covered_to) AS last_day
FROM used LEFT JOIN described USING (connection, id);
"""

_ROWS = r"""
CREATE OR REPLACE TEMP TABLE money_rows AS
WITH dated AS (
    -- A debit card's text ends in the day of the purchase.
    SELECT *, day_number(try_cast(year(date - 3) || '/' ||
        if(in_bank AND text LIKE '%/__', right(text, 5), NULL) AS DATE)) AS printed_day,
        rowid AS source_row
    FROM source_rows
), numbered AS (
    -- Apart from the other columns, which would be sorted along.
    SELECT s.rowid AS source_row, a.account, a.is_card,
        row_number() OVER (ORDER BY a.account, date, amount, key, stream)::INTEGER AS row
    FROM source_rows AS s
    JOIN money_accounts AS a ON a.in_bank = s.in_bank AND a.connection = s.connection
        AND a.id = s.account AND a.currency IS NOT DISTINCT FROM s.currency
), paid_by_card AS (
    SELECT DISTINCT name FROM source_rows AS s JOIN spellings ON spelling = wording
    WHERE amount < 0 AND cue = 'banking'
        AND (s.connection, s.account) IN (SELECT (connection, id) FROM money_accounts WHERE is_card)
)
SELECT row, s.in_bank, s.connection, stream, key, a.account, date, day_number(date) AS day, amount,
    if(s.first_day - printed_day BETWEEN 1 AND 7, printed_day, s.first_day) AS first_day,
    s.last_day, text, memo, payee, category, card, is_imported,
    coalesce(is_uncleared, false) AS is_uncleared, coalesce(is_transfer, false) AS is_transfer,
    transfer_key, parts, unit, sign, t.name AS text_name, p.name AS payee_name,
    -- A credit in banking words pays the card, unless it comes from a shop.
    CASE WHEN a.is_card AND amount > 0 AND coalesce(t.cue, p.cue, l.cue) = 'banking'
            AND coalesce(l.cue, '') <> 'refund' AND coalesce(text, payee) NOT ILIKE 'paypal%'
            AND coalesce(t.name, -1) NOT IN (FROM paid_by_card)
            THEN 'card_payment'
        -- What is bought with a card is no transfer, whatever the shop is called.
        WHEN amount < 0 AND (a.is_card OR l.cue = 'refund')
            AND t.cue IN ('transfer', 'card_payment')
            AND text NOT ILIKE '%balance transfer%' THEN NULL
        WHEN coalesce(t.cue, 'banking') <> 'banking' THEN t.cue
        WHEN l.cue = 'transfer' AND t.cue = 'banking' AND text ILIKE 'paypal%' THEN t.cue
        WHEN s.in_bank THEN coalesce(l.cue, t.cue) ELSE coalesce(p.cue, t.cue) END AS cue
FROM dated AS s JOIN numbered AS a USING (source_row)
LEFT JOIN spellings AS t ON t.spelling = wording
LEFT JOIN spellings AS p ON p.spelling = payee
LEFT JOIN label_cues AS l ON l.label = s.label;
DROP TABLE source_rows;

-- A bank's keys change when a second form of a row arrives, so its id is made of what does not.
CREATE OR REPLACE TEMP TABLE row_ids AS
SELECT row, 'pay_' || left(md5(CASE WHEN r.in_bank THEN concat_ws('|', label, currency, amount,
        date, row_number() OVER (PARTITION BY account, date, amount ORDER BY text, key, stream))
    ELSE concat_ws('|', r.connection, stream, key) END), 12) AS id
FROM money_rows AS r JOIN money_accounts USING (account);
"""

# Sharing one of these says nothing about two names.
_COMMON_WORDS = frozenset(
    {"CAFE", "COFFEE", "MARKET", "SHOP", "STORE", "CITY", "BAR", "GRILL", "RESTAURANT", "FOR"}
)
# These stand for many payees, so the budget can teach nothing about them.
_GO_BETWEENS = frozenset({"PAYPAL", "VENMO", "ZELLE", "CASHAPP", "SQUARE", "GOOGLE", "DEPOSIT"})


def add_macros(db: Database) -> None:
    db.execute(_MACROS)


def load_rows(db: Database) -> None:
    add_macros(db)
    db.execute(_SOURCES)
    for large in ("bank_transaction", "budget_transaction"):
        db.unregister(large)
    labels = fetch(db, "SELECT DISTINCT label FROM source_rows WHERE label IS NOT NULL")
    cues = ((label, cue_of_label(label)) for (label,) in labels)
    store(db, "label_cues", "label TEXT, cue TEXT", cues)
    _read_spellings(db)
    db.execute(_ROWS)


def _read_spellings(db: Database) -> None:
    """Makes `spellings`, and `names`, in which all that have the same letters are one."""
    found = fetch(
        db,
        """SELECT wording, wording FROM source_rows WHERE wording IS NOT NULL
        UNION SELECT payee, without_references(payee)
        FROM (SELECT DISTINCT payee FROM source_rows WHERE payee IS NOT NULL)""",
    )
    wordings = dict(sorted(found))
    names = merchant_names(set(wordings.values()))
    cues = {wording: cue_of_text(wording.strip()) for wording in names}
    words = {name: words_of(name) for name in sorted(set(names.values()))}
    letters = {name: "".join(words[name]) or name for name in words}
    shown = {letters[name]: name for name in words}
    numbers = {key: number for number, key in enumerate(shown)}
    store(
        db,
        "spellings",
        "spelling TEXT, name INTEGER, cue TEXT",
        ((text, numbers[letters[names[w]]], cues[w]) for text, w in wordings.items()),
    )
    store(
        db,
        "names",
        "name INTEGER, shown TEXT, letters TEXT, words TEXT[], is_go_between BOOLEAN",
        (
            (
                *(numbers[key], name, key),
                [word for word in words[name] if len(word) > 2 and word not in _COMMON_WORDS],
                key in _GO_BETWEENS or any(word in _GO_BETWEENS for word in words[name][:1]),
            )
            for key, name in shown.items()
        ),
    )
