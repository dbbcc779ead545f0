"""The rows that are nearest to a question, by words and meaning together."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from pdpp_pipeline.reading.facts import Places
from pdpp_pipeline.reading.search.cosines import compare_on_demand, compare_stored, usual_cosine
from pdpp_pipeline.reading.search.hits import Coverage, Match
from pdpp_pipeline.reading.search.mixing import with_messages
from pdpp_pipeline.reading.search.request import Request
from pdpp_pipeline.reading.search.scoring import highest, in_context, word_scores
from pdpp_pipeline.reading.search.searched import Searched, open_streams, with_texts
from pdpp_pipeline.reading.search.stems import Question
from pdpp_pipeline.reading.semantic.embedder import Embedder, Floats
from pdpp_pipeline.reading.semantic.model import Model, chosen_model
from pdpp_pipeline.reading.semantic.passages import passages_of
from pdpp_pipeline.reading.semantic.texts import short_hash

_SHARE_TO_MOVE_UP = 0.4  # Of the best score. Some message is always nearest, however far.


@dataclass(frozen=True)
class _Row:
    stream: Searched
    place: int
    score: float
    is_repeat: bool  # A better row of its stream has the same text.


def best(request: Request, text: str) -> tuple[list[Match], Coverage]:
    question, model = Question.of(text), chosen_model(request.scope.home)
    streams = open_streams(request, question, model)
    coverage = Coverage(
        model=model.name if model else None,
        embedded=sum(int(np.count_nonzero(stream.texts >= 0)) for stream in streams),
        texts=sum(int(np.count_nonzero(stream.text_hashes)) for stream in streams),
    )
    if not (streams := [stream for stream in streams if stream.allowed.any() and question.words]):
        return [], coverage
    rows = sum(int(np.count_nonzero(stream.allowed)) for stream in streams)
    by_words = word_scores([s.postings for s in streams], [s.lengths for s in streams], rows)
    for stream, scores in zip(streams, by_words, strict=True):
        stream.words, stream.cosines = scores, np.full(len(scores), np.nan, np.float32)
    query, usual, spread = None, 0.0, 1.0
    if model:
        embedder = _embedder(model, model.folder(request.scope.home))
        query = embedder.embed_query(text)
        sample = compare_stored(streams, query)
        compare_on_demand(request, streams, question, embedder, query)
        usual, spread = usual_cosine(streams, sample)
    ranked = _in_order([row for s in streams for row in _ranked(s, usual, spread, request.limit)])
    matches = []
    for stream, place, own in with_texts(request, ranked[: request.limit]):
        shown = _best_passage(stream, place, own, question, query)
        matches.append(Match(stream.facts, place, question.as_spelled_in(shown).snippet(shown)))
    return matches, coverage


@lru_cache(maxsize=1)
def _embedder(model: Model, folder: Path) -> Embedder:
    return Embedder(model, folder, threads=1)


def _ranked(stream: Searched, usual: float, spread: float, limit: int) -> list[_Row]:
    """The stream's best rows, and its best repeats if there is room."""
    is_compared = ~np.isnan(stream.cosines)
    own = stream.words.copy()
    own[is_compared] += (stream.cosines[is_compared] - usual) / spread
    scores = in_context(own, stream.facts.table["conversation"].to_numpy())
    among, count = stream.allowed & (is_compared | (stream.words > 0)), limit
    while True:
        places = highest(scores, among, count := 8 * count)
        is_repeat = np.ones(len(places), bool)
        is_repeat[np.unique(stream.word_hashes[places], return_index=True)[1]] = False
        if len(places) < count or np.count_nonzero(~is_repeat) >= limit:
            break
    kept: Places = np.argsort(is_repeat, kind="stable")[:limit]
    return [_Row(stream, int(places[n]), scores[places[n]], is_repeat[n]) for n in kept]


def _in_order(rows: list[_Row]) -> list[tuple[Searched, int]]:
    rows = sorted(rows, key=lambda row: -row.score)
    least = _SHARE_TO_MOVE_UP * max((row.score for row in rows), default=0)
    mixed = with_messages(
        (row for row in rows if not row.is_repeat),
        lambda row: row.stream.facts.are_messages and row.score >= least,
    )
    return [(row.stream, row.place) for row in (*mixed, *(r for r in rows if r.is_repeat))]


def _best_passage(
    stream: Searched, place: int, text: str, question: Question, query: Floats | None
) -> str:
    """The passage that was nearest, unless the question's words are only elsewhere."""
    passages = passages_of(text)
    nearest = passages[0]
    is_as_embedded = stream.texts[place] >= 0 and short_hash(text) == stream.text_hashes[place]
    if query is not None and is_as_embedded and len(passages) > 1:
        number = stream.matrix.nearest_passage(query, int(stream.texts[place]))
        nearest = passages[min(number, len(passages) - 1)]
    if not stream.words[place] or question.as_spelled_in(nearest).terms:
        return nearest
    telling = question.most_telling(passages)
    return telling if question.as_spelled_in(telling).terms else text
