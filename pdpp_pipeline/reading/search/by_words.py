"""The rows that have all the words."""

import heapq
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from statistics import fmean

from pdpp_pipeline.reading.facts import Facts
from pdpp_pipeline.reading.index import StreamIndex
from pdpp_pipeline.reading.search.hits import Match
from pdpp_pipeline.reading.search.mixing import with_messages
from pdpp_pipeline.reading.search.request import Request
from pdpp_pipeline.reading.words import Query
from pdpp_pipeline.store.journal import Forgotten

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75  # BM25's k1 and b.
_RANKED_MATCHES = 10_000  # Of a stream: ranking more would make common words slow.
_RANKED = """
    SELECT id FROM (
        SELECT rowid AS id, bm25(words) AS score FROM words WHERE words MATCH ? AND {allowed}
        ORDER BY rowid DESC LIMIT ?
    ) ORDER BY score, id DESC"""


@dataclass(frozen=True)
class _Row:
    facts: Facts
    place: int
    text: str
    is_repeat: bool  # A better row of its stream has the same text.


def best(request: Request, query: Query) -> list[Match]:
    """Repeats come after all other rows."""
    indexes = [StreamIndex(s) for s in request.streams if s.lexical_fields and query.terms]
    rankings = [
        index.read(request.inform, partial(_ranked, request, query, index)) or []
        for index in indexes
    ]
    usual_length = fmean([len(row.text) for ranking in rankings for row in ranking] or [1])

    def score(row: _Row) -> float:
        """BM25 without a word's rarity, which each index measures on its own rows alone."""
        count, length = query.occurrences(row.text), len(row.text) / usual_length
        return count / (count + _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * length))

    firsts, repeats = (
        heapq.merge(
            *([row for row in ranking if row.is_repeat == is_repeat] for ranking in rankings),
            key=score,
            reverse=True,
        )
        for is_repeat in (False, True)
    )
    mixed = with_messages(firsts, lambda row: row.facts.are_messages)
    return [
        Match(row.facts, row.place, query.snippet(row.text))
        for row in islice(chain(mixed, repeats), request.limit)
    ]


def _ranked(
    request: Request, query: Query, index: StreamIndex, db: sqlite3.Connection
) -> list[_Row]:
    """A stream's best rows: as many with different texts as are asked for, and as many repeats."""
    if not db.execute("SELECT 1 FROM words WHERE words MATCH ? LIMIT 1", [query.fts5]).fetchall():
        return []
    facts, stream = request.facts(index, db), index.stream
    ranked = _RANKED.format(allowed=facts.match_condition(db, request.allowed(facts)))
    # The journal knows of a forgotten record before the table does.
    forgotten = Forgotten.of(stream.connection.home, stream.connection.name)
    rows: list[tuple[int, str, bool]] = []
    texts: set[str] = set()
    with closing(db.execute(ranked, (query.fts5, max(_RANKED_MATCHES, request.limit)))) as ids:
        for (number,) in ids:
            ((key, text),) = db.execute("SELECT key, text FROM records WHERE id = ?", [number])
            has_room = text not in texts or len(rows) - len(texts) < request.limit
            if has_room and not forgotten.covers(stream.name, key):
                rows.append((number, text, text in texts))
                texts.add(text)
            if len(texts) == request.limit:
                break
    places = facts.places_of([number for number, _, _ in rows])
    return [_Row(facts, places[number], text, is_repeat) for number, text, is_repeat in rows]
