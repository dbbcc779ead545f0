"""How near each likely row is to the question."""

import numpy as np
from numpy.typing import NDArray

from pdpp_pipeline.reading.facts import Mask
from pdpp_pipeline.reading.search.request import Request
from pdpp_pipeline.reading.search.scoring import NEIGHBOUR_WEIGHTS, highest
from pdpp_pipeline.reading.search.searched import Searched, with_texts
from pdpp_pipeline.reading.search.stems import Question
from pdpp_pipeline.reading.semantic.embedder import Embedder, Floats
from pdpp_pipeline.reading.semantic.matrix import Matrix
from pdpp_pipeline.reading.semantic.passages import passages_of

_ALL_COMPARED = 6000  # A stream with no more rows than this has each one's vector read.
_LIKELY_BY_SIGNS, _LIKELY_BY_WORDS, _WITH_NEIGHBOURS = 2000, 500, 200
_SAMPLE = 1000  # Rows that tell the usual cosine, and its spread.
_EMBEDDED_ON_DEMAND = 32


def compare_stored(streams: list[Searched], query: Floats) -> Floats:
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


def _likely(stream: Searched, distances: NDArray[np.uint16], among: Mask) -> Mask:
    """The best rows by their vectors' signs and by their words, and the very best's neighbours."""
    likely = np.zeros(len(among), bool)
    by_signs = highest(-distances.astype(np.float32), among, _LIKELY_BY_SIGNS)
    for places in by_signs, highest(stream.words, stream.words > 0, _LIKELY_BY_WORDS):
        likely[places] = True
        for step in NEIGHBOUR_WEIGHTS:
            likely[(places[:_WITH_NEIGHBOURS] + step).clip(0, len(among) - 1)] = True
    return likely


def compare_on_demand(
    request: Request, streams: list[Searched], question: Question, embedder: Embedder, query: Floats
) -> None:
    """Embeds the best matches by words that `pdpp index` has not reached. Nothing is stored."""
    waiting = []
    for stream in streams:
        lacks_vector = (stream.texts < 0) & (stream.text_hashes != 0) & (stream.words > 0)
        places = highest(stream.words, lacks_vector, _EMBEDDED_ON_DEMAND).tolist()
        waiting += [(stream, place) for place in places]
    waiting.sort(key=lambda row: -row[0].words[row[1]])
    if rows := with_texts(request, waiting[:_EMBEDDED_ON_DEMAND]):
        passages = [question.most_telling(passages_of(text)) for *_, text in rows]
        for (stream, place, _), vector in zip(rows, embedder.embed_passages(passages), strict=True):
            stream.cosines[place] = vector @ query


def usual_cosine(streams: list[Searched], sample: Floats) -> tuple[float, float]:
    """The mean and the spread. Before any text has a vector, the worst match stands for usual."""
    if len(sample := sample[~np.isnan(sample)]) > 1:
        return float(sample.mean()), max(float(sample.std()), 1e-3)
    known = np.concatenate([stream.cosines[~np.isnan(stream.cosines)] for stream in streams])
    return (float(known.min()), max(float(known.std()), 1e-3)) if len(known) else (0, 1)
