"""Seeded text with a realistic vocabulary, which compresses and indexes as real text does."""

import random
from itertools import accumulate

_LETTERS = "etaoinshrdlcumwfgypbvk"  # The commonest first.
_ODD = ["café", "Köln", "\U0001f327", '"so"', "=", "\n"]
_VOCABULARY = 50_000
_CORPUS_WORDS = 3_000_000  # Far more than a compressor looks back.


class Prose:
    """Words follow Zipf's law, and the common ones are short."""

    def __init__(self, rng: random.Random) -> None:
        ranks = range(1, _VOCABULARY + 1)
        lengths = (2 + rank.bit_length() // 3 + rng.randrange(3) for rank in ranks)
        shares = [0.88**place for place in range(len(_LETTERS))]
        words = ["".join(rng.choices(_LETTERS, shares, k=length)) for length in lengths]
        words[50 : 50 + len(_ODD)] = _ODD
        weights = list(accumulate(1 / rank for rank in ranks))
        self._rng, self._corpus = rng, rng.choices(words, cum_weights=weights, k=_CORPUS_WORDS)

    def words(self, fewest: int, most: int) -> list[str]:
        first = self._rng.randrange(_CORPUS_WORDS - most)
        return self._corpus[first : first + self._rng.randrange(fewest, most)]

    def text(self, fewest: int, most: int) -> str:
        return " ".join(self.words(fewest, most))
