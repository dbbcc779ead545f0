"""`people` and `identities`: which addresses and accounts are one person."""

import pyarrow as pa

from pdpp_pipeline.joins.events import EVENT
from pdpp_pipeline.joins.model import Built, Check, Inputs, Join
from pdpp_pipeline.joins.people.evidence import ACCOUNT, CONTACT, gather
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


def _build(inputs: Inputs) -> Built:
    evidence = gather(inputs)
    persons = persons_of(link(evidence), evidence.owner, inputs)
    identities = [row for person in persons for row in person.identity_rows()]
    written = sum(person.activity.sent for person in persons)
    likely = sum(row["certainty"] == "likely" for row in identities)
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
    tables = {
        "people": pa.Table.from_pylist([person.row() for person in persons], _PEOPLE),
        "identities": pa.Table.from_pylist(identities, _IDENTITIES),
    }
    return Built(tables, checks)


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
