"""Remembered results, so that the cost of checking follows the run and not the lake."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.schema import summaries

Summary = TypeVar("Summary")


def remembered(
    home: Home,
    connection: str,
    topic: str,
    fingerprints: Mapping[str, str],
    kind: type[Summary],
    compute: Callable[[list[str]], Mapping[str, Summary]],
) -> dict[str, Summary]:
    """A summary for each name; those of other names go. `compute` gets the ones that are new."""
    with open_ledger(home, connection) as ledger:
        query = ledger.select(summaries, "name", "fingerprint", "document", topic=topic)
        rows: Sequence[Any] = ledger.sql.execute(query).all()
    decode = msgspec.json.Decoder(kind).decode
    known = {name: decode(text) for name, mark, text in rows if fingerprints.get(name) == mark}
    wanted = [name for name in fingerprints if name not in known]
    fresh = compute(wanted) if wanted else {}
    stale = [{"topic": topic, "name": name} for name, _, _ in rows if name not in fingerprints]
    if fresh or stale:
        with open_ledger(home, connection, write=True) as ledger:
            ledger.remove(summaries, stale)
            entries = [
                {
                    "topic": topic,
                    "name": name,
                    "fingerprint": fingerprints[name],
                    "document": summary,
                }
                for name, summary in fresh.items()
            ]
            ledger.put(summaries, entries)
    return {name: known[name] if name in known else fresh[name] for name in fingerprints}
