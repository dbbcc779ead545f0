"""The rows that are nearest to a question, by words and meaning together."""

import sqlite3
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdpp_pipeline.reading.facts import Facts, Mask, Places
from pdpp_pipeline.reading.index import StreamIndex
from pdpp_pipeline.reading.index_input import indexed_fields
from pdpp_pipeline.reading.search.hits import Coverage, Match
from pdpp_pipeline.reading.search.request import Request
from pdpp_pipeline.reading.search.scoring import NEIGHBOUR_WEIGHTS, highest, in_context, word_scores
from pdpp_pipeline.reading.search.stems import Postings, Question
from pdpp_pipeline.reading.semantic.embedder import Embedder, Floats
from pdpp_pipeline.reading.semantic.matrix import Hashes, Matrix, matrix_of
from pdpp_pipeline.reading.semantic.model import Model, chosen_model
from pdpp_pipeline.reading.semantic.passages import passages_of
from pdpp_pipeline.reading.semantic.texts import hashes_of, hashes_stamp, short_hash, wrong_fields
from pdpp_pipeline.reading.semantic.vectors import UnusablePart
from pdpp_pipeline.store.journal import Forgotten

_ALL_COMPARED = 6000  # A stream with no more rows than this has each one's vector read.
_LIKELY_BY_SIGNS, _LIKELY_BY_WORDS, _WITH_NEIGHBOURS = 2000, 500, 200
_SAMPLE = 1000  # Rows that tell the usual cosine, and its spread.
_EMBEDDED_ON_DEMAND = 32


@dataclass
class _Stream:
    """Each array has an item for each row, in the order of the facts."""

    facts: Facts
    allowed: Mask
    postings: list[Postings]
    lengths: Floats
    text_hashes: Hashes
    word_hashes: Hashes
    matrix: Matrix
    texts: NDArray[np.int32]  # Their numbers in the matrix, or -1.
    words: Floats = field(init=False)
    cosines: Floats = field(init=False)  # NaN where it is not known.


def best(request: Request, text: str) -> tuple[list[Match], Coverage]:
    question, model = Question.of(text), chosen_model(request.scope.home)
    streams = _open_streams(request, question, model)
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
        sample = _compare_stored(streams, query)
        _compare_on_demand(request, streams, question, embedder, query)
        usual, spread = _usual_cosine(streams, sample)
    ranked = [row for stream in streams for row in _ranked(stream, usual, spread, request.limit)]
    ranked.sort(key=lambda row: row[:2])
    matches = []
    for stream, place, own in _with_texts(request, [row[2:] for row in ranked[: request.limit]]):
        shown = _best_passage(stream, place, own, question, query)
        matches.append(Match(stream.facts, place, question.as_spelled_in(shown).snippet(shown)))
    return matches, coverage


@lru_cache(maxsize=1)
def _embedder(model: Model, folder: Path) -> Embedder:
    return Embedder(model, folder, threads=1)


def _open_streams(request: Request, question: Question, model: Model | None) -> list[_Stream]:
    matrices = {
        name: matrix_of(request.scope.home, name, model) if model else Matrix({})
        for name in {stream.connection.name for stream in request.streams}
    }
    request.notes += [str(UnusablePart(p)) for each in matrices.values() for p in each.unusable]

    def opened(index: StreamIndex, db: sqlite3.Connection) -> _Stream:
        facts, matrix = request.facts(index, db), matrices[index.stream.connection.name]
        hashes, allowed = hashes_of(facts), request.allowed(facts)
        text_hashes = hashes["text"].to_numpy()
        return _Stream(
            facts=facts,
            allowed=np.ones(len(hashes), bool) if allowed is None else allowed,
            postings=question.postings(db, facts, allowed),
            lengths=hashes["length"].to_numpy(),
            text_hashes=text_hashes,
            word_hashes=hashes["words"].to_numpy(),
            matrix=matrix,
            texts=matrix.numbers_of(index.stream.name, hashes_stamp(facts), text_hashes),
        )

    indexes = [StreamIndex(stream) for stream in request.streams if indexed_fields(stream)]
    request.notes += [note for index in indexes for note in wrong_fields(index.stream)]
    found = (index.read(request.inform, partial(opened, index)) for index in indexes)
    return [stream for stream in found if stream]


def _compare_stored(streams: list[_Stream], query: Floats) -> Floats:
    """Fills in the cosines of the likely rows. Returns those of an even sample of all rows."""
    stride = max(sum(int(np.count_nonzero(s.texts >= 0)) for s in streams) // _SAMPLE, 1)
    distances: dict[Matrix, NDArray[np.uint16]] = {}
    samples = []
    for stream in streams:
        has_vector = stream.texts >= 0
        likely = has_vector & stream.allowed
        if np.count_nonzero(likely) > _ALL_COMPARED:
            if stream.matrix not in distances:
                distances[stream.matrix] = stream.matrix.distances(query)
            likely = has_vector & _likely(stream, distances[stream.matrix][stream.texts], likely)
        sampled = np.flatnonzero(has_vector)[::stride]
        likely[sampled] = True
        texts, of_row = np.unique(stream.texts[likely], return_inverse=True)
        stream.cosines[likely] = stream.matrix.cosines(query, texts)[of_row]
        samples.append(stream.cosines[sampled])
    return np.concatenate(samples)


def _likely(stream: _Stream, distances: NDArray[np.uint16], among: Mask) -> Mask:
    """The best rows by their vectors' signs and by their words, and the very best's neighbours."""
    likely = np.zeros(len(among), bool)
    by_signs = highest(-distances.astype(np.float32), among, _LIKELY_BY_SIGNS)
    for places in by_signs, highest(stream.words, stream.words > 0, _LIKELY_BY_WORDS):
        likely[places] = True
        for step in NEIGHBOUR_WEIGHTS:
            likely[(places[:_WITH_NEIGHBOURS] + step).clip(0, len(among) - 1)] = True
    return likely


def _compare_on_demand(
    request: Request, streams: list[_Stream], question: Question, embedder: Embedder, query: Floats
) -> None:
    """Embeds the best matches by words that `pdpp index` has not reached. Nothing is stored."""
    waiting = []
    for stream in streams:
        lacks_vector = (stream.texts < 0) & (stream.text_hashes != 0) & (stream.words > 0)
        places = highest(stream.words, lacks_vector, _EMBEDDED_ON_DEMAND).tolist()
        waiting += [(stream, place) for place in places]
    waiting.sort(key=lambda row: -row[0].words[row[1]])
    if rows := _with_texts(request, waiting[:_EMBEDDED_ON_DEMAND]):
        passages = [_most_telling(passages_of(text), question) for *_, text in rows]
        for (stream, place, _), vector in zip(rows, embedder.embed_passages(passages), strict=True):
            stream.cosines[place] = vector @ query


def _usual_cosine(streams: list[_Stream], sample: Floats) -> tuple[float, float]:
    """The mean and the spread. Before any text has a vector, the worst match stands for usual."""
    if len(sample := sample[~np.isnan(sample)]) > 1:
        return float(sample.mean()), max(float(sample.std()), 1e-3)
    known = np.concatenate([stream.cosines[~np.isnan(stream.cosines)] for stream in streams])
    return (float(known.min()), max(float(known.std()), 1e-3)) if len(known) else (0, 1)


def _ranked(
    stream: _Stream, usual: float, spread: float, limit: int
) -> list[tuple[bool, float, _Stream, int]]:
    """The stream's best rows and its best repeats. Each sorts by its first two items."""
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
    return [(bool(is_repeat[n]), -float(scores[places[n]]), stream, int(places[n])) for n in kept]


def _with_texts(
    request: Request, rows: list[tuple[_Stream, int]]
) -> list[tuple[_Stream, int, str]]:
    """Without those that have been deleted or forgotten meanwhile."""
    texts: dict[tuple[int, int], str] = {}

    def read(stream: _Stream, db: sqlite3.Connection) -> None:
        stored = stream.facts.index.stream
        forgotten = Forgotten.of(stored.connection.home, stored.connection.name)
        for place in (place for own, place in rows if own is stream):
            key = stream.facts.table["key"][place].as_py()
            for (text,) in db.execute("SELECT text FROM records WHERE key = ?", [key]):
                if not forgotten.covers(stored.name, key):
                    texts[id(stream), place] = text

    for stream in {id(stream): stream for stream, _ in rows}.values():
        stream.facts.index.read(request.inform, partial(read, stream))
    return [(s, place, texts[id(s), place]) for s, place in rows if (id(s), place) in texts]


def _best_passage(
    stream: _Stream, place: int, text: str, question: Question, query: Floats | None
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
    telling = _most_telling(passages, question)
    return telling if question.as_spelled_in(telling).terms else text


def _most_telling(passages: list[str], question: Question) -> str:
    """The first of those that have the most of the question's words."""
    return max(passages, key=lambda passage: len(question.as_spelled_in(passage).terms))
