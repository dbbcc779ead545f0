"""One score from a row's words, its meaning, and the rows around it in its thread.

The weights were chosen on the tuning half of `benchmarks/search_quality.py`.
"""

import numpy as np

from pdpp_pipeline.reading.facts import Mask, Places
from pdpp_pipeline.reading.search.stems import Postings
from pdpp_pipeline.reading.semantic.embedder import Floats

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.3  # BM25's k1 and b.
_WORDS_WEIGHT = 8.0  # In standard deviations of the cosine, for a row that has all the words.
# An answer often has none of a question's words, and the message before it has them all.
NEIGHBOUR_WEIGHTS = {-2: 0.2, -1: 0.45, 1: 0.3, 2: 0.15}
_THREAD_WEIGHT = 0.3  # Of its thread's best score.
_IN_PLACE_OF_A_NEIGHBOUR = 0.25  # Of its own score, so that a row outside any thread can compete.


def word_scores(postings: list[list[Postings]], lengths: list[Floats], rows: int) -> list[Floats]:
    """BM25 on any of the words, for each stream. A word's rarity is that among all `rows`.

    They are scaled between the best that a row has and the best that it could have. Standard scores
    would grow with the number of rows, until one rare word outweighed any meaning.
    """
    counts = np.array([[each.count for each in own] for own in postings]).sum(axis=0)
    rarities = np.log1p((np.maximum(rows - counts, 0) + 0.5) / (counts + 0.5))
    scores = []
    for own, length in zip(postings, lengths, strict=True):
        score = np.zeros(len(length), np.float32)
        for each, rarity in zip(own, rarities, strict=True):
            score[each.places] += rarity
        relative = length / max(float(length.mean()), 1)
        damping = 1 + _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative)
        scores.append(score * (1 + _SATURATION) / damping)
    best = max(float(score.max()) for score in scores)
    scale = _WORDS_WEIGHT / float(np.sqrt(best * rarities.sum())) if best else 0
    return [score * np.float32(scale) for score in scores]


def in_context(scores: Floats, conversations: np.ndarray) -> Floats:
    """Both are in the order in which threads read."""
    total = scores.copy()
    for step, weight in NEIGHBOUR_WEIGHTS.items():
        own, other = slice(None, -step), slice(step, None)
        if step < 0:
            own, other = slice(-step, None), slice(None, step)
        borrowed = scores * _IN_PLACE_OF_A_NEIGHBOUR
        np.copyto(borrowed[own], scores[other], where=conversations[own] == conversations[other])
        total += weight * borrowed
    starts = np.flatnonzero(np.r_[True, conversations[1:] != conversations[:-1]])
    best_of_thread = np.maximum.reduceat(scores, starts)
    total += _THREAD_WEIGHT * np.repeat(best_of_thread, np.diff(starts, append=len(scores)))
    return total


def highest(scores: np.ndarray, among: Mask, count: int) -> Places:
    """The highest first."""
    places = np.flatnonzero(among)
    if len(places) > count:
        places = places[np.argpartition(-scores[places], count)[:count]]
    return places[np.argsort(-scores[places], kind="stable")]
