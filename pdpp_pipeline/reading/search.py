"""Ranked search over many streams' indexes."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

from pdpp_pipeline.reading.index import Inform, StreamIndex
from pdpp_pipeline.reading.pages import checked_limit
from pdpp_pipeline.reading.scope import StoredStream
from pdpp_pipeline.reading.words import Query
from pdpp_pipeline.store.journal import Forgotten

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75  # BM25's k1 and b.
_Match = tuple[StoredStream, str, str]  # With a key and its text.


@dataclass(frozen=True, kw_only=True)
class Hit:
    connection: str
    stream: str
    key: str
    snippet: str


def search(
    streams: Iterable[StoredStream], text: str, limit: int, inform: Inform = lambda _: None
) -> list[Hit]:
    query, limit = Query.of(text), checked_limit(limit)
    if not query.terms:
        return []
    rankings = [_matches(s, query, limit, inform) for s in streams if s.lexical_fields]
    usual_length = fmean([len(text) for ranking in rankings for *_, text in ranking] or [1])

    def score(match: _Match) -> float:
        """BM25 without a word's rarity, which each index measures on its own rows alone."""
        count, length = query.occurrences(match[2]), len(match[2]) / usual_length
        return count / (count + _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * length))

    return [
        Hit(connection=s.connection.name, stream=s.name, key=key, snippet=query.snippet(text))
        for s, key, text in islice(heapq.merge(*rankings, key=score, reverse=True), limit)
    ]


def _matches(stream: StoredStream, query: Query, limit: int, inform: Inform) -> list[_Match]:
    best = StreamIndex(stream).best(query, limit, inform)
    # The journal knows of a forgotten record before the table does.
    forgotten = Forgotten.of(stream.connection.home, stream.connection.name)
    return [(stream, key, text) for key, text in best if not forgotten.covers(stream.name, key)]
