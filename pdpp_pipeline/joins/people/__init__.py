"""`people` and `identities`: which addresses and accounts are one person."""

import pyarrow as pa

from pdpp_pipeline.joins.events import EVENT
from pdpp_pipeline.joins.model import Built, Check, Inputs, Join
from pdpp_pipeline.joins.people.evidence import ACCOUNT, CONTACT, Evidence, gather
from pdpp_pipeline.joins.people.linking import link
from pdpp_pipeline.joins.people.persons import persons_of
from pdpp_pipeline.store.lake.layout import INSTANT

_TEXT, _COUNT = pa.string(), pa.int64()
_PEOPLE = pa.schema(
    {
        "id": _TEXT,
        "name": _TEXT,
        "is_owner": pa.bool_(),
        "is_automated": pa.bool_(),
        "first_seen": INSTANT,
        "last_seen": INSTANT,
        "sent_count": _COUNT,
        "received_count": _COUNT,
        "identity_count": _COUNT,
    }
)
_IDENTITIES = pa.schema(
    dict.fromkeys(("person_id", "kind", "value", "certainty", "reason"), _TEXT)
    | {"connections": pa.list_(_TEXT)}
)
_WITH_UNSIGNED_EVENTS = """
SELECT * REPLACE (
    sent_count + if(is_owner, $sent, 0) AS sent_count,
    least(first_seen, if(is_owner, make_timestamptz($first::BIGINT), NULL)) AS first_seen,
    greatest(last_seen, if(is_owner, make_timestamptz($last::BIGINT), NULL)) AS last_seen)
FROM linked WHERE identity_count > 0 OR $sent > 0 ORDER BY id
"""


def _linked(evidence: Evidence, inputs: Inputs) -> list[pa.Table]:
    persons = persons_of(link(evidence), inputs)
    identities = [row for person in persons for row in person.identity_rows()]
    return [
        pa.Table.from_pylist([person.row() for person in persons], _PEOPLE),
        pa.Table.from_pylist(identities, _IDENTITIES),
    ]


def _build(inputs: Inputs) -> Built:
    evidence = gather(inputs)
    # Orders and the like name no account, so a change in them links no one anew.
    people, identities = inputs.memo.tables(
        ("people", "identities"),
        (evidence.events, evidence.profiles, inputs.decisions, inputs.home.id),
        lambda: _linked(evidence, inputs),
    )
    inputs.database.register("linked", people)
    own = {"sent": evidence.owner.sent, "first": evidence.owner.first, "last": evidence.owner.last}
    people = inputs.database.sql(_WITH_UNSIGNED_EVENTS, params=own).to_arrow_table()
    written = sum(people["sent_count"].to_pylist())
    likely = identities["certainty"].to_pylist().count("likely")
    counts = {"events_with_an_author": evidence.authored, "counted": written, "likely": likely}
    checks = [
        Check(
            "authors_accounted",
            written == evidence.authored,
            f"{written:,} of {evidence.authored:,} events with an author count for one person.",
            counts,
        ),
        Check(
            "events_dated",
            not evidence.undated,
            f"{evidence.undated:,} events have no usable time, and so are not on the timeline.",
            {"undated": evidence.undated},
        ),
    ]
    return Built({"people": people, "identities": identities}, checks)


JOIN = Join(
    name="people",
    version=3,
    meanings=(EVENT, ACCOUNT, CONTACT),
    tables={"people": _PEOPLE, "identities": _IDENTITIES},
    descriptions={
        "people": "One row for each person, and for each list, bot or other automated sender.",
        "identities": "One row for each address or account, with its person and the reason.",
    },
    checks={
        "authors_accounted": ("people", "Every event with an author counts for one person."),
        "events_dated": ("timeline", "Every event has a time."),
    },
    build=_build,
)
