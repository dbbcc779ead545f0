"""Turns the owner's decisions into tables that the matching obeys.

In them an order has a negative number, so that it can stand wherever a row can.
"""

from collections.abc import Callable, Sequence

from duckdb import DuckDBPyConnection as Database

from pdpp_pipeline.joins.decisions import Decision
from pdpp_pipeline.joins.payments.scratch import fetch, store
from pdpp_pipeline.joins.payments.subjects import PER_ROW

_SUBJECTS = """
SELECT digest, row FROM (
    SELECT {digest} AS digest, row FROM (
        SELECT concat_ws('|', connection, stream, key) AS subject, row FROM money_rows
        UNION ALL SELECT id, row FROM row_ids JOIN money_rows USING (row) WHERE in_bank
        UNION ALL SELECT concat_ws('|', connection, stream, key), -number FROM shop_orders
    )
) WHERE digest IN (SELECT digest FROM wanted_digests)
"""

# Of two joined rows on one side of the ledger, the budget's becomes part of the other's payment.
_OWNER_LINKS = """
CREATE OR REPLACE TEMP TABLE entry_links AS
SELECT one AS entry, other AS bank, budget * (1::BIGINT << 32) + other AS slot,
    'owner' AS certainty, 'joined by the owner' AS reason
FROM joined JOIN money_rows AS e ON e.row = one JOIN money_rows AS b ON b.row = other
JOIN money_accounts AS a ON a.account = e.account
WHERE NOT e.in_bank AND b.in_bank AND (e.amount < 0) = (b.amount < 0)
QUALIFY row_number() OVER (PARTITION BY one ORDER BY position DESC) = 1
"""


def load_decisions(
    db: Database, decisions: Sequence[Decision], digest_sql: Callable[[str], str]
) -> int:
    """Makes `joined`, `kept_apart`, `edits` and `entry_links`.

    Returns how many decisions name a row that is not there.
    """
    rows: dict[str, int] = {}
    if decisions:
        wanted = ((digest,) for decision in decisions for digest in decision.subjects)
        store(db, "wanted_digests", "digest TEXT", wanted)
        rows = dict(fetch(db, _SUBJECTS.format(digest=digest_sql("subject"))))
    pairs: dict[tuple[int, int], tuple[str, int]] = {}
    edits, unresolved = [], 0
    for position, decision in enumerate(decisions):
        named = (
            next((rows[d] for d in decision.subjects[start : start + PER_ROW] if d in rows), 0)
            for start in range(0, len(decision.subjects), PER_ROW)
        )
        first, *others = named
        unresolved += not (first and all(others))
        if first and decision.verb in ("join", "split"):
            # A row that is split from itself is one that the owner says is no double.
            for other in filter(None, others or [first]):
                pairs[first, other] = pairs[other, first] = decision.verb, position
        elif first:
            edits.append((first, decision.verb, decision.value, position))
    for table, wanted_verb in (("joined", "join"), ("kept_apart", "split")):
        found = ((*pair, at) for pair, (verb, at) in pairs.items() if verb == wanted_verb)
        store(db, table, "one INTEGER, other INTEGER, position INTEGER", found)
    store(db, "edits", "row INTEGER, verb TEXT, value TEXT, position INTEGER", edits)
    db.execute(_OWNER_LINKS)
    return unresolved
