"""Questions put to `people` and `identities`."""

from typing import Any

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.payments.answers import select

_PEOPLE = """
    SELECT people.*, coalesce(identities, []) AS identities FROM people LEFT JOIN (
        SELECT person_id AS id, list(
            struct_pack(kind, value, certainty, reason, connections) ORDER BY kind, value
        ) AS identities FROM identities WHERE coalesce(person_id = $id, true) GROUP BY ALL
    ) USING (id)
    WHERE coalesce(id = $id, $all OR NOT is_automated)
    ORDER BY is_owner DESC, sent_count + received_count DESC, name, id LIMIT $limit"""
_LIKELY = """
    SELECT id, name, value, reason FROM identities JOIN people ON id = person_id
    WHERE certainty = 'likely' ORDER BY name, value"""


def people_with_identities(
    db: Database, person_id: str | None, show_all: bool, limit: int
) -> list[dict[str, Any]]:
    """One person, or the owner and then those with the most events. `show_all` adds the bots."""
    return select(db, _PEOPLE, id=person_id, all=show_all, limit=limit)


def likely_links(db: Database) -> list[dict[str, Any]]:
    return select(db, _LIKELY)
