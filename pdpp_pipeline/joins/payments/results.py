"""The SQL that gives each payment its kind and category, and makes the published tables."""

RESULTS = """
CREATE OR REPLACE TEMP MACRO names_a_sender(text) AS regexp_matches(text, ' FROM [A-Z]+ [A-Z]{2}')
    AND NOT regexp_matches(text, ' FROM .*(SAV|CHK|CHECKING|ACC|BANK|BROKER|MARKET)');

CREATE OR REPLACE TEMP TABLE legs_paired AS
SELECT unnest([outflow, inflow]) AS payment, outflow, certainty FROM transfers;

CREATE OR REPLACE TEMP TABLE owner_edits AS
SELECT payment, merchant, verb, value, position
FROM edits JOIN members USING (row) JOIN merchants USING (payment);

CREATE OR REPLACE TEMP TABLE owner_values AS
SELECT payment,
    arg_max(value, (verb = 'rename', position)) FILTER (verb LIKE 'rename%') AS merchant,
    arg_max(value, (verb = 'categorise', position)) FILTER (verb LIKE 'categorise%') AS category,
    arg_max(value, (verb = 'kind', position)) FILTER (verb LIKE 'kind%') AS kind
FROM (
    SELECT payment, verb, value, position FROM owner_edits
    UNION ALL SELECT m.payment, verb, value, position
    FROM owner_edits JOIN merchants AS m USING (merchant) WHERE verb LIKE '%merchant'
) GROUP BY ALL;

CREATE OR REPLACE TEMP TABLE split_parts AS
SELECT payment, coalesce(c.name, part.category_name) AS category,
    signed(minor_units(part.amount, unit, currency), sign) AS amount
FROM (
    SELECT payment, e.connection, unit, sign, currency, unnest(from_json(try_cast(parts AS JSON),
        '[{"amount": "DOUBLE", "category_id": "TEXT", "category_name": "TEXT"}]')) AS part
    FROM movements AS m JOIN money_rows AS e ON e.row = entry
    JOIN money_accounts AS a ON a.account = e.account WHERE is_split
) AS s LEFT JOIN (SELECT connection, id, min(name) AS name FROM category GROUP BY ALL) AS c
    ON c.connection = s.connection AND c.id = part.category_id;

CREATE OR REPLACE TEMP TABLE judged AS
WITH known AS (
    SELECT m.* REPLACE (if(is_split, largest, m.category) AS category), merchant, shown, is_generic,
        if(cue = 'cash', -1, name) AS habit  -- Each cash machine has a name of its own.
    FROM movements AS m JOIN merchants USING (payment)
    LEFT JOIN (SELECT payment, arg_max(category, (abs(amount), category)) AS largest
               FROM split_parts GROUP BY ALL) USING (payment)
), habits AS (
    SELECT merchant, bool_or(cue = 'person') AS is_person,
        -sum(amount) FILTER (amount < 0 AND NOT is_generic AND NOT is_transfer) AS spent
    FROM known GROUP BY ALL
), usual_categories AS (
    SELECT merchant, arg_max(category, (uses, category)) AS usual_category
    FROM (SELECT merchant, category, count(*) AS uses FROM known
          WHERE NOT is_generic AND category IS NOT NULL GROUP BY ALL) GROUP BY ALL
), usual_transfers AS (
    -- What is usually a transfer is one too where the budget or the other leg is missing.
    SELECT habit, amount < 0 AS is_out FROM known LEFT JOIN legs_paired USING (payment)
    WHERE in_bank GROUP BY ALL
    HAVING 2 * count(*) FILTER (is_transfer) > count(entry) OR 2 * count(outflow) > count(*)
)
SELECT payment, entry, k.in_bank, account, k.day, amount,
    is_split AND o.category IS NULL AS is_split,
    outflow, p.certainty AS transfer_certainty, coalesce(o.merchant, shown) AS merchant,
    coalesce(o.kind, CASE
        WHEN outflow IS NOT NULL THEN 'transfer'
        WHEN cause IS NOT NULL THEN 'adjustment'
        WHEN cue = 'adjustment' AND payment NOT IN (SELECT payment FROM order_links)
            THEN 'adjustment'
        WHEN payment IN (SELECT one FROM parted JOIN movements AS t ON t.payment = other
                         WHERE (t.amount < 0) <> (k.amount < 0))
            THEN if(amount < 0, 'purchase', 'income')
        WHEN is_transfer OR payment IN (FROM tied_legs) THEN 'transfer'
        WHEN is_tracked AND NOT k.in_bank THEN 'adjustment'
        WHEN cue = 'transfer' AND amount > 0 AND names_a_sender(upper(text)) THEN 'income'
        WHEN cue IN ('transfer', 'card_payment') AND NOT is_categorised THEN 'transfer'
        WHEN cue = 'card_payment' AND amount > 0 THEN 'transfer'
        WHEN t.habit IS NOT NULL AND NOT is_categorised THEN 'transfer'
        WHEN amount <= 0 THEN if(cue = 'fee', 'fee', 'purchase')
        WHEN cue IN ('income', 'person', 'check', 'cash', 'transfer') THEN 'income'
        WHEN cue IN ('refund', 'fee') OR is_card OR payment IN (SELECT payment FROM order_links)
            THEN 'refund'
        WHEN spent >= amount AND is_person IS NOT true AND NOT is_income THEN 'refund'
        ELSE 'income' END) AS kind,
    coalesce(o.category, k.category, if(is_generic, NULL, usual_category), bank_category)
        AS category
FROM known AS k JOIN money_accounts USING (account) LEFT JOIN habits USING (merchant)
LEFT JOIN usual_categories USING (merchant) LEFT JOIN legs_paired AS p USING (payment)
LEFT JOIN surplus USING (payment) LEFT JOIN owner_values AS o USING (payment)
LEFT JOIN usual_transfers AS t ON t.habit = k.habit AND t.is_out = (amount < 0);

CREATE OR REPLACE TEMP TABLE payments AS
SELECT i.id, date, label AS account, j.amount, currency, merchant, j.category, kind,
    'tr_' || o.id[5:] AS transfer_id, j.in_bank, entry IS NOT NULL AS in_budget,
    coalesce(text, payee) AS description, r.connection, stream, key, payment
FROM judged AS j JOIN money_rows AS r ON r.row = payment JOIN row_ids AS i ON i.row = payment
JOIN money_accounts AS a ON a.account = j.account LEFT JOIN row_ids AS o ON o.row = outflow;

CREATE OR REPLACE TEMP VIEW payment_links AS
SELECT id AS payment_id, connection, stream, key, coalesce(certainty, 'certain') AS certainty,
    coalesce(reason, if(in_bank, 'the bank''s own row', 'only the budget has it')) AS reason,
    if(in_bank, 'bank', 'budget') AS source
FROM members JOIN money_rows USING (row) JOIN row_ids AS i ON i.row = payment
LEFT JOIN entry_links ON entry = members.row
UNION ALL SELECT i.id, connection, stream, key, certainty, reason, 'order'
FROM order_links JOIN shop_orders USING (number) JOIN row_ids AS i ON i.row = payment;

-- Whatever a split's parts leave over, as after the owner has joined two amounts, is a part too.
CREATE OR REPLACE TEMP VIEW payment_parts AS
WITH parts AS (FROM split_parts WHERE payment IN (SELECT payment FROM judged WHERE is_split))
SELECT id AS payment_id, parts.category, parts.amount FROM parts JOIN payments USING (payment)
UNION ALL SELECT id, category, (amount - coalesce(parted, 0))::BIGINT FROM payments
LEFT JOIN (SELECT payment, sum(amount) AS parted FROM parts GROUP BY ALL) USING (payment)
WHERE parted IS DISTINCT FROM amount;

CREATE OR REPLACE TEMP TABLE payment_accounts AS
SELECT coalesce(b.label, a.label) AS account, a.connection, a.id, a.title AS name, a.currency,
    if(a.in_bank, 'bank', 'budget') AS source, DATE '1970-01-01' + a.first_day AS first_date,
    DATE '1970-01-01' + a.last_day AS last_date
FROM money_accounts AS a LEFT JOIN account_links ON entry_account = a.account
LEFT JOIN money_accounts AS b ON b.account = bank_account;

-- An entry that the bank lacks is still on the bank's account.
UPDATE payments SET account = label FROM (
    SELECT payment, arg_min(label, (greatest(l.first_day - day, day - l.last_day), label)) AS label
    FROM judged AS j JOIN account_links AS l ON entry_account = j.account
    JOIN money_accounts AS b ON b.account = bank_account GROUP BY ALL
) AS linked WHERE payments.payment = linked.payment;

CREATE OR REPLACE TEMP TABLE payment_reviews AS
WITH issues(payment, issue, reason) AS (
    SELECT payment, 'only_in_bank', 'the budget covers this day, and lacks it'
    FROM judged AS j WHERE entry IS NULL AND EXISTS (
        FROM account_links JOIN money_accounts AS e ON e.account = entry_account
        WHERE bank_account = j.account AND j.day >= e.first_day + 3
            AND j.day <= (SELECT max(last_day) FROM money_accounts WHERE budget = e.budget))
    UNION ALL SELECT payment, if(cause = 'tie', 'tie', 'only_in_budget'), CASE cause
        WHEN 'entered_twice' THEN 'entered twice, it seems; not counted'
        WHEN 'other_account' THEN 'the bank has it on another account; not counted'
        WHEN 'other_amount' THEN 'the bank has it with another amount; not counted'
        WHEN 'tie' THEN 'it fits several of the bank''s rows, or shares one; not counted'
        ELSE 'the bank covers this day, and lacks it' END FROM surplus
    UNION ALL SELECT bank, 'likely', reason FROM entry_links WHERE certainty = 'likely'
    UNION ALL SELECT payment, 'likely', 'order ' || id || ': ' || reason
    FROM order_links JOIN shop_orders USING (number) WHERE certainty = 'likely'
    UNION ALL SELECT outflow, 'likely', 'a transfer to ' || id || ', by its amount and day'
    FROM transfers JOIN row_ids ON row = inflow WHERE certainty = 'likely'
    UNION ALL SELECT payment, 'tie', 'several other legs fit this transfer' FROM tied_legs
    UNION ALL SELECT payment, 'one_leg', 'a transfer whose other leg is not here; not counted'
    FROM judged JOIN movements USING (payment)
    WHERE kind = 'transfer' AND outflow IS NULL AND NOT is_transfer AND cue IS DISTINCT FROM 'cash'
        AND payment NOT IN (FROM tied_legs
            UNION ALL SELECT payment FROM owner_values WHERE kind NOTNULL)
    UNION ALL SELECT payment, if(rivals IS NULL, 'no_order', 'tie'), CASE len(rivals)
        WHEN 1 THEN 'order ' || rivals[1] || ' fits another charge equally well'
        ELSE coalesce('it fits the orders ' || array_to_string(rivals, ', '), 'no order fits it')
    END
    FROM loose_charges JOIN movements USING (payment)
    WHERE day BETWEEN (SELECT day_number(min(date)) FROM shop_orders)
        AND (SELECT day_number(max(date)) + 10 FROM shop_orders)
)
SELECT id, issue, date, account, amount, currency, merchant, reason
FROM issues JOIN payments USING (payment)
UNION ALL SELECT id, 'no_charge', date, NULL, l.amount, currency, connection,
    if(is_ours AND EXISTS (FROM money_accounts WHERE day BETWEEN first_day AND last_day - 3),
        'no charge fits this order; not counted',
        'this order was paid from an account or on a day that is not here; not counted')
FROM loose_orders AS l JOIN shop_orders USING (number);
"""
