"""Embedding the texts that have no vectors yet, the newest first. It can stop at any moment."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.reading.facts import Facts, Places, conversation_sources, facts_of
from pdpp_pipeline.reading.index import Inform, StreamIndex, index_lock, indexes_of
from pdpp_pipeline.reading.scope import StoredStream
from pdpp_pipeline.reading.semantic.embedder import Embedder
from pdpp_pipeline.reading.semantic.matrix import Hashes, matrix_of
from pdpp_pipeline.reading.semantic.passages import MOST_CHARACTERS, passages_of
from pdpp_pipeline.reading.semantic.state import mark_complete, stamp_of_texts, vectors_folder
from pdpp_pipeline.reading.semantic.texts import SHORT_HASH, hashes_of, hashes_stamp, select_texts
from pdpp_pipeline.reading.semantic.vectors import (
    drop_unused_vectors,
    join_small_parts,
    rows_of,
    write_part,
)
from pdpp_pipeline.reading.snapshot import scanning
from pdpp_pipeline.runs.pending import rebuild_marker
from pdpp_pipeline.store.journal import Forgotten

_TEXTS_A_ROUND = 8192  # Each round looks at the tables again, and so meets what has landed since.
_CHARACTERS_A_PART = 100_000  # A few seconds' work, which is all that a kill can lose.
_LOW_PRIORITY = 5  # Lower, and on a busy machine a search would wait long for its locks.
_NO_TIME = np.iinfo(np.int64).max  # Such rows are few, and come first.


@dataclass
class Tally:
    """Of one connection."""

    texts: int = 0  # Rows that have a text to embed.
    covered: int = 0  # Those of them that have vectors.
    embedded: int = 0  # Different texts, by this call.


@dataclass(frozen=True)
class _Backlog:
    """A stream's texts without vectors: one row for each, the newest."""

    facts: Facts
    places: Places
    hashes: Hashes
    times: NDArray[np.int64]
    copies: Places  # How many rows have each.


@dataclass(frozen=True)
class _Text:
    stream: StoredStream
    key: str
    sha256: str
    text: str
    time: int
    copies: int


def give_way() -> None:
    """From now on a sync gets the processor first. Call it before the model starts its threads."""
    os.nice(max(_LOW_PRIORITY - os.nice(0), 0))


class Indexing:
    """Run it under `state.indexing_lock`."""

    def __init__(self, connections: list[Connection], embedder: Embedder, inform: Inform) -> None:
        self._connections, self._embedder, self._inform = connections, embedder, inform
        self._model = embedder.model
        self._tried: dict[str, list[int]] = {}  # By stream. No text is taken up twice.
        self.tallies = {connection.name: Tally() for connection in connections}

    def run(self, progress: Callable[[], None] = lambda: None, seconds: float = np.inf) -> None:
        deadline = time.monotonic() + seconds
        for connection in self._connections:
            folder = vectors_folder(connection.home, connection.name, self._model)
            for each in folder.parent.parent, folder.parent, folder:
                each.mkdir(mode=0o700, exist_ok=True)
        while True:
            stamps = [stamp_of_texts(each, self._model) for each in self._connections]
            backlogs = [found for each in self._connections for found in self._survey(each)]
            progress()
            if not any(len(backlog.places) for backlog in backlogs):
                break
            for batch in _batches(self._newest(backlogs)):
                self._embed(batch)
                progress()
                if time.monotonic() > deadline:
                    return
        for connection, stamp in zip(self._connections, stamps, strict=True):
            if not rebuild_marker(connection.home, connection.name).exists():
                drop_unused_vectors(connection)
            mark_complete(connection, stamp)

    def _survey(self, connection: Connection) -> list[_Backlog]:
        home, name = connection.home, connection.name
        tally, sources = self.tallies[name], conversation_sources(connection)
        tally.texts = tally.covered = 0

        def backlog_of(index: StreamIndex, db: sqlite3.Connection) -> _Backlog:
            facts, stream = facts_of(index, db, sources), index.stream
            hashes = hashes_of(facts)["text"].to_numpy()
            is_covered = matrix.numbers_of(stream.name, hashes_stamp(facts), hashes) >= 0
            tally.texts += int(np.count_nonzero(hashes))
            tally.covered += int(is_covered.sum())
            tried = np.array([0, *self._tried.get(str(stream), ())], np.uint64)
            places = np.flatnonzero(~is_covered)
            places = places[~np.isin(hashes[places], tried)]
            times = facts.table["time"].fill_null(_NO_TIME).to_numpy()
            places = places[np.argsort(times[places], kind="stable")[::-1]]
            distinct, first, copies = np.unique(hashes[places], True, return_counts=True)
            newest = places[first]
            return _Backlog(facts, newest, distinct, times[newest], copies)

        matrix = matrix_of(home, name, self._model)
        with index_lock(home, name):
            for path in matrix.unusable:
                path.unlink(missing_ok=True)
        indexes = [index for index in indexes_of(connection) if index.stream.semantic_fields]
        found = (index.read(self._inform, partial(backlog_of, index)) for index in indexes)
        return [backlog for backlog in found if backlog]

    def _newest(self, backlogs: list[_Backlog]) -> list[_Text]:
        """One round's texts. Two streams of a connection may share one."""
        times = np.concatenate([backlog.times for backlog in backlogs])
        is_chosen = np.zeros(len(times), bool)
        is_chosen[np.argsort(times, kind="stable")[-_TEXTS_A_ROUND:]] = True
        ends = np.cumsum([len(backlog.times) for backlog in backlogs])
        texts: dict[tuple[str, str], _Text] = {}
        for backlog, chosen in zip(backlogs, np.split(is_chosen, ends[:-1]), strict=True):
            stream = backlog.facts.index.stream
            self._tried.setdefault(str(stream), []).extend(backlog.hashes[chosen].tolist())
            for text in _read(backlog, np.flatnonzero(chosen)) if chosen.any() else ():
                texts.setdefault((stream.connection.name, text.sha256), text)
        return sorted(texts.values(), key=lambda text: -text.time)

    def _embed(self, batch: list[_Text]) -> None:
        for connection in self._connections:
            own = [t for t in batch if t.stream.connection is connection]
            if own:
                cut = [passages_of(text.text) for text in own]
                vectors = self._embedder.embed_passages([p for each in cut for p in each])
                hashes = [text.sha256 for text in own]
                rows = rows_of(self._model, hashes, list(map(len, cut)), vectors)
                self._store(connection, own, rows)

    def _store(self, connection: Connection, texts: list[_Text], rows: pa.Table) -> None:
        """Without what was forgotten while it was being embedded."""
        home, name, tally = connection.home, connection.name, self.tallies[connection.name]
        folder = vectors_folder(home, name, self._model)
        with index_lock(home, name):
            forgotten = Forgotten.of(home, name)
            kept = [text for text in texts if not forgotten.covers(text.stream.name, text.key)]
            if not (kept and folder.exists()):  # It goes with its connection.
                return
            is_kept = pc.field("text_sha256").isin([text.sha256 for text in kept])
            write_part(folder, rows.filter(is_kept))
            join_small_parts(folder)
        tally.embedded += len(kept)
        tally.covered += sum(text.copies for text in kept)


def _read(backlog: _Backlog, chosen: Places) -> Iterator[_Text]:
    """A row that has changed since the survey waits for the next one."""
    stream = backlog.facts.index.stream
    wanted = {
        "key": backlog.facts.table["key"].take(backlog.places[chosen]),
        "hash": backlog.hashes[chosen],
        "time": backlog.times[chosen],
        "copies": backlog.copies[chosen],
    }
    with scanning(stream) as database:
        database.register("wanted", pa.table(wanted))
        query = f"""
            SELECT key, sha256(text) AS sha256, left(text, {MOST_CHARACTERS}), time, copies
            FROM ({select_texts(database, stream)}) JOIN wanted USING (key)
            WHERE {SHORT_HASH} = hash"""
        for row in database.sql(query).fetchall():
            yield _Text(stream, *row)


def _batches(texts: list[_Text]) -> Iterator[list[_Text]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text.text)
        if size >= _CHARACTERS_A_PART:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
