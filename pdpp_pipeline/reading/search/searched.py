"""A stream, opened for one search by meaning."""

import sqlite3
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pdpp_pipeline.reading.facts import Facts, Mask
from pdpp_pipeline.reading.index import StreamIndex
from pdpp_pipeline.reading.index_input import indexed_fields
from pdpp_pipeline.reading.search.request import Request
from pdpp_pipeline.reading.search.stems import Postings, Question
from pdpp_pipeline.reading.semantic.embedder import Floats
from pdpp_pipeline.reading.semantic.matrix import Hashes, Matrix, matrix_of
from pdpp_pipeline.reading.semantic.model import Model
from pdpp_pipeline.reading.semantic.texts import hashes_of, hashes_stamp, wrong_fields
from pdpp_pipeline.reading.semantic.vectors import UnusablePart
from pdpp_pipeline.store.journal import Forgotten


@dataclass
class Searched:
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


def open_streams(request: Request, question: Question, model: Model | None) -> list[Searched]:
    matrices = {
        name: matrix_of(request.scope.home, name, model) if model else Matrix({})
        for name in {stream.connection.name for stream in request.streams}
    }
    request.notes += [str(UnusablePart(p)) for each in matrices.values() for p in each.unusable]

    def opened(index: StreamIndex, db: sqlite3.Connection) -> Searched:
        facts, matrix = request.facts(index, db), matrices[index.stream.connection.name]
        hashes, allowed = hashes_of(facts), request.allowed(facts)
        text_hashes = hashes["text"].to_numpy()
        return Searched(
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


def with_texts(
    request: Request, rows: list[tuple[Searched, int]]
) -> list[tuple[Searched, int, str]]:
    """Without those that have been deleted or forgotten meanwhile."""
    texts: dict[tuple[int, int], str] = {}

    def read(stream: Searched, db: sqlite3.Connection) -> None:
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
