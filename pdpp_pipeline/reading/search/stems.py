"""A question's words in all their English forms, and the rows of a word index that have them.

The index holds words as they are written, so the forms of a word are spelled out for it.
"""

import sqlite3
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from Stemmer import Stemmer

from pdpp_pipeline.reading.facts import Facts, Mask, Places
from pdpp_pipeline.reading.words import Query, Term, is_unspaced, words_in

_FUNCTION_WORDS = """
    a about an and any are as at be been but by can could d did do does for from had has have he her
    him his how i if in into is it its ll m me my of on or our re s she should so t than that the
    their them then there these they this those to us ve was we were what when where which who whom
    whose why will with would you your"""
_IGNORED = frozenset(_FUNCTION_WORDS.split())
_MOST_WORDS = 32
_LONGEST_POSTINGS = 50_000  # Of a word in a stream: the rows that were indexed last.
_ENDINGS = "s es ed ing ings e er y ies ied ly al ion ions ation ations ive ment ful ness ity"


@dataclass(frozen=True)
class Postings:
    places: Places
    count: float  # Of all rows that have the word. An estimate when `places` has only some.


@dataclass(frozen=True)
class Question:
    words: dict[str, str]  # By stem. In scripts without spaces, each is a pair of signs.

    @classmethod
    def of(cls, text: str) -> "Question":
        words = words_in(text)
        pairs = [f"{a} {b}" for a, b in pairwise(words) if is_unspaced(a) and is_unspaced(b)]
        telling = [w for w in words if w not in _IGNORED and not (pairs and is_unspaced(w))]
        chosen = list(dict.fromkeys(telling + pairs or words))[:_MOST_WORDS]
        return cls(dict(zip(_stems(chosen), chosen, strict=True)))

    def as_spelled_in(self, text: str) -> Query:
        """The forms of the question's words that `text` has."""
        words = words_in(text)
        spelled = list({*words, *(f"{a} {b}" for a, b in pairwise(words) if is_unspaced(a))})
        forms = (w for w, stem in zip(spelled, _stems(spelled), strict=True) if stem in self.words)
        return Query(tuple(Term(tuple(form.split()), False) for form in sorted(forms)))

    def most_telling(self, passages: list[str]) -> str:
        """The first of those that have the most of its words."""
        return max(passages, key=lambda passage: len(self.as_spelled_in(passage).terms))

    def postings(
        self, db: sqlite3.Connection, facts: Facts, allowed: Mask | None
    ) -> list[Postings]:
        """One for each of the words, among the allowed rows."""
        query = f"""SELECT coalesce(group_concat(rowid), '') FROM (
            SELECT rowid FROM words WHERE words MATCH ? AND {facts.match_condition(db, allowed)}
            ORDER BY rowid DESC LIMIT {_LONGEST_POSTINGS})"""
        found = []
        for stem, word in self.words.items():
            any_form = " OR ".join(f'"{form}"' for form in _forms(stem, word))
            ((listed,),) = db.execute(query, [any_form])  # As one text, which is far quicker.
            ids = np.fromstring(listed, np.int64, sep=",")
            share_read = np.mean(facts.ids >= ids.min()) if len(ids) == _LONGEST_POSTINGS else 1
            found.append(Postings(facts.place_of_id[ids], len(ids) / float(share_read)))
        return found


def _forms(stem: str, word: str) -> list[str]:
    """Some are no words, and match nothing."""
    roots = stem, stem[:-1], stem + stem[-1]  # For "baking" from "bake", "running" from "run".
    built = sorted({stem, word} | {root + end for root in roots for end in _ENDINGS.split()})
    return [form for form, own in zip(built, _stems(built), strict=True) if own == stem]


def _stems(words: list[str]) -> list[str]:
    return list(Stemmer("english", 0).stemWords(words))  # One cannot be shared between threads.
