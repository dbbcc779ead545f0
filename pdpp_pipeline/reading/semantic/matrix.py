"""A connection's vectors, laid out for searching.

Only each vector's signs are held in memory, 48 bytes for 384 numbers. They pick the likely texts,
whose whole vectors are then read. Parquet cannot give single rows quickly, so each part has a flat
copy beside the word index: its texts' short hashes, then its signs, then its vectors.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import move_into_place
from pdpp_pipeline.reading.facts import Places
from pdpp_pipeline.reading.index import index_folder, index_lock
from pdpp_pipeline.reading.semantic.embedder import Floats, unit_length
from pdpp_pipeline.reading.semantic.model import Model
from pdpp_pipeline.reading.semantic.state import parts_in, vectors_folder
from pdpp_pipeline.reading.semantic.vectors import VECTORS_VERSION, UnusablePart, opened_part

Hashes = NDArray[np.uint64]
_ROWS_A_BATCH = 4096


@dataclass(frozen=True)
class _Part:
    flat: Path
    width: int
    hashes: Hashes  # Of each text.
    bounds: Places  # Each text's first passage, and then the number of passages.
    signs: NDArray[np.uint64]  # A column for each passage.

    def distances(self, signs: NDArray[np.uint64]) -> NDArray[np.uint16]:
        total = np.zeros(self.signs.shape[1], np.uint16)
        for own, other in zip(self.signs, signs, strict=True):
            total += np.bitwise_count(own ^ other)
        return np.minimum.reduceat(total, self.bounds[:-1])

    def read(self, texts: Places) -> tuple[Floats, Places]:
        """The vectors of their passages, and where each text's begin."""
        counts = self.bounds[texts + 1] - self.bounds[texts]
        base = 8 * int(self.bounds[-1]) + self.signs.nbytes
        sizes, offsets = counts * self.width, base + self.bounds[texts] * self.width
        with self.flat.open("rb") as file:  # Mapping it would count its pages as this process's.
            spans = zip(sizes.tolist(), offsets.tolist(), strict=True)
            content = b"".join([os.pread(file.fileno(), *span) for span in spans])
        vectors = np.frombuffer(content, np.int8).reshape(-1, self.width)
        return unit_length(vectors), np.cumsum(counts) - counts


class Matrix:
    """Its texts are numbered through all parts."""

    def __init__(self, parts: dict[Path, _Part]) -> None:
        self.parts = parts
        self.unusable: list[Path] = []
        self._firsts = np.cumsum([0, *(len(part.hashes) for part in parts.values())])
        self._numbers: dict[str, tuple[str, NDArray[np.int32]]] = {}

    def numbers_of(self, stream: str, stamp: str, hashes: Hashes) -> NDArray[np.int32]:
        """The text of each of a stream's rows, or -1. It is remembered while `stamp` holds."""
        known = self._numbers.get(stream)
        if known is None or known[0] != stamp:
            numbers = np.full(len(hashes), -1, np.int32)
            if self.parts:
                own = np.concatenate([part.hashes for part in self.parts.values()])
                order = np.argsort(own)
                nearest = order[np.searchsorted(own[order], hashes).clip(max=len(own) - 1)]
                numbers = np.where(own[nearest] == hashes, nearest, -1).astype(np.int32)
            known = self._numbers[stream] = stamp, numbers
        return known[1]

    def distances(self, query: Floats) -> NDArray[np.uint16]:
        """For each text, in how many signs its nearest passage differs."""
        (signs,) = _signs(query[np.newaxis])
        return np.concatenate([part.distances(signs) for part in self.parts.values()])

    def cosines(self, query: Floats, texts: NDArray[np.int32]) -> Floats:
        """Of each text's nearest passage. NaN for one whose part has just been replaced."""
        found = np.full(len(texts), np.nan, np.float32)
        part_of = np.searchsorted(self._firsts, texts, side="right") - 1
        for number, part in enumerate(self.parts.values()):
            if len(wanted := np.flatnonzero(part_of == number)):
                with suppress(FileNotFoundError):
                    vectors, starts = part.read(texts[wanted] - self._firsts[number])
                    found[wanted] = np.maximum.reduceat(_dot(vectors, query), starts)
        return found

    def nearest_passage(self, query: Floats, text: int) -> int:
        number = int(np.searchsorted(self._firsts, text, side="right")) - 1
        with suppress(FileNotFoundError):
            part = list(self.parts.values())[number]
            return int(_dot(part.read(np.array([text - self._firsts[number]]))[0], query).argmax())
        return 0


_loaded: dict[Path, Matrix] = {}  # By folder, so that a process holds only the latest of each.


def matrix_of(home: Home, connection: str, model: Model) -> Matrix:
    copies = index_folder(home, connection) / ".vectors"
    with index_lock(home, connection):
        last = _loaded.get(copies) or Matrix({})
        parts, unusable = {}, []
        for path in parts_in(vectors_folder(home, connection, model)):
            flat = copies / f"{model.id}-{path.stem}-{path.stat().st_size}.v{VECTORS_VERSION}"
            try:
                parts[flat] = (flat.exists() and last.parts.get(flat)) or _load(path, flat)
            except UnusablePart:
                unusable.append(path)
        for stale in set(copies.glob("*")) - set(parts):
            stale.unlink()
        matrix = _loaded[copies] = last if list(parts) == list(last.parts) else Matrix(parts)
        matrix.unusable = unusable
        return matrix


def _load(path: Path, flat: Path) -> _Part:
    with opened_part(path) as part:
        rows, width = part.metadata.num_rows, part.schema_arrow.field("vector").type.list_size
        words = -(-width // 64)
        if not flat.exists() or flat.stat().st_size != rows * (8 + 8 * words + width):
            for folder in reversed(flat.parents[:3]):
                folder.mkdir(mode=0o700, exist_ok=True)
            hashes, signs, draft = [], [], flat.with_suffix(".draft")
            with draft.open("wb") as file:
                file.seek(rows * (8 + 8 * words))
                for batch in part.iter_batches(_ROWS_A_BATCH, use_threads=False):
                    vectors = batch["vector"].flatten().to_numpy().reshape(-1, width)
                    hashes += [int(text[:16], 16) for text in batch["text_sha256"].to_pylist()]
                    signs.append(_signs(vectors))
                    file.write(vectors.tobytes())
                file.seek(0)
                file.write(np.array(hashes, np.uint64).tobytes())
                file.write(np.concatenate(signs).T.tobytes())
            move_into_place(draft, flat)
    with flat.open("rb") as source:
        of_passages = np.fromfile(source, np.uint64, rows)
        all_signs = np.fromfile(source, np.uint64, rows * words).reshape(words, rows)
    starts = np.flatnonzero(np.r_[True, of_passages[1:] != of_passages[:-1]])
    return _Part(flat, width, of_passages[starts], np.r_[starts, rows], all_signs)


def _signs(vectors: NDArray[np.number]) -> NDArray[np.uint64]:
    padded = np.pad(vectors > 0, ((0, 0), (0, -vectors.shape[1] % 64)))
    return np.packbits(padded, axis=1).view(np.uint64)


def _dot(vectors: Floats, query: Floats) -> Floats:
    """Not `@`: BLAS would start threads that spin for longer than this takes."""
    return np.asarray(np.einsum("pd,d->p", vectors, query))
