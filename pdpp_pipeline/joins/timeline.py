"""`timeline` and `participants`: the stored events, with the people that their accounts are now.

People are filled in as the table is read, so joining two of them rewrites no event.
"""

from collections.abc import Mapping

from pdpp_pipeline.home.names import sql_text
from pdpp_pipeline.joins.currencies import MONEY_SQL

DESCRIPTIONS = {
    "timeline": "One row for each event, such as a message, an order or a payment.",
    "participants": "One row for each person who wrote or was sent an event of the timeline.",
}
READS = {"timeline": ("identities", "payments"), "participants": ("identities",)}
OWNER = "owner"  # The owner's id in `people`.
NO_EVENTS = """
    SELECT 0 AS row, NULL::TIMESTAMPTZ AS occurred_at, NULL::VARCHAR[] AS recipients,
        NULL::VARCHAR[] AS recipient_names, false AS all_day, false AS from_owner,
        false AS automated, * FROM (VALUES ('', '', '', '', '', '', '', '', '', '', '', '', ''))
        AS texts(connection, stream, key, kind, channel, thread, title, snippet, account_kind,
                 author, author_spelling, author_name, collected)
    LIMIT 0"""


def union_of(events: list[str]) -> str:
    return " UNION ALL ".join(f"({query})" for query in events or [NO_EVENTS])


def select(
    table: str, events: list[str], identities: str, payments: str | None, zones: Mapping[str, str]
) -> str:
    accounts = f"""
        LEFT JOIN (SELECT kind AS account_kind, lower(value) AS author, person_id FROM {identities})
        USING (account_kind, author)"""
    person = f"coalesce(person_id, CASE WHEN from_owner THEN '{OWNER}' END)"
    timed = f"FROM ({union_of(events)}) WHERE occurred_at IS NOT NULL"
    if table == "participants":
        place = "occurred_at, connection, stream, key, kind"
        return f"""
            SELECT * FROM (
                SELECT {place}, {person} AS person_id, 'author' AS role FROM ({timed}) {accounts}
                UNION ALL
                SELECT {place}, person_id, 'recipient' FROM (
                    SELECT {place}, account_kind, unnest(recipients) AS author {timed}
                ) {accounts}
            ) WHERE person_id IS NOT NULL"""
    query = f"""
        SELECT occurred_at, connection, stream, key, kind, {person} AS person_id, thread, title,
            snippet, channel, all_day
        FROM ({timed}) {accounts}"""
    if payments and zones:
        cases = (f"WHEN {sql_text(name)} THEN {sql_text(zone)}" for name, zone in zones.items())
        query += f"""
            UNION ALL
            SELECT timezone(CASE connection {" ".join(cases)} END, date + INTERVAL 12 HOUR),
                connection, stream, key, kind, NULL, id, merchant, {MONEY_SQL}, account, true
            FROM {payments} WHERE date IS NOT NULL"""
    return query
