"""Text as the search sees it: no case, no accents, and a word for each sign of unspaced scripts.

FTS5's own folding knows only Latin accents, so it is given text that is already folded.
"""

import codecs
import re
import unicodedata
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

_LETTER = r"[a-z0-9\x80-\U0010ffff]"  # What FTS5's `ascii` tokenizer keeps together.
_BETWEEN = r"[\x00-/:-`{-\x7f]+"
_ACCENTS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u1ab0-\u1aff\u1dc0-\u1dff\ufe00-\ufe0f\u00ad\u200c\u200d]"
)
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_STROKES = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "ð": "d", "æ": "ae", "œ": "oe"}
)
_TERM = re.compile(r'"([^"]*)"|(\S+)')
_SNIPPET_BEFORE, _SNIPPET_LENGTH = 50, 180


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        sign = chr(code)
        if unicodedata.category(sign) == "So":  # An emoji is a word.
            folded = f" {sign} "
        else:
            plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", sign).casefold())
            folded = "".join(
                " "
                if unicodedata.category(part)[0] not in "LNM"
                else f" {part} "
                if is_unspaced(part)
                else part
                for part in _ACCENTS.sub("", plain).translate(_STROKES)
            )
        self[code] = folded.lower()
        return self[code]


_FOLDING = _Folding()


def _fold_run(error: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    return error.object[error.start : error.end].translate(_FOLDING).encode(), error.end


# The ASCII codec finds the runs of other signs several times as fast as a regular expression.
codecs.register_error("pdpp.fold", _fold_run)


def fold(text: str) -> str:
    """Sign by sign, so that a place in the result leads back to a place in `text`."""
    return text.encode("ascii", "pdpp.fold").lower().replace(b"\x00", b" ").decode()


def words_in(text: str) -> list[str]:
    return re.findall(f"{_LETTER}+", fold(text))


def is_unspaced(word: str) -> bool:
    """Whether it is one sign of a script that has no spaces between its words."""
    return bool(_UNSPACED.match(word)) or "\u1100" <= word <= "\u11ff"


def _unfolded(text: str, at: int) -> int:
    """The place in `text` of a place in its folded form."""
    if text.isascii():
        return at
    return bisect_right(range(len(text)), at, key=lambda end: len(fold(text[:end]))) - 1


@dataclass(frozen=True)
class Term:
    words: tuple[str, ...]
    is_prefix: bool


@dataclass(frozen=True)
class Query:
    """All terms must match. Nothing in the text is an operator but "a phrase" and prefix*."""

    terms: tuple[Term, ...]

    @classmethod
    def of(cls, text: str) -> "Query":
        terms = (
            Term(tuple(words_in(phrase or word)), word.endswith("*"))
            for phrase, word in _TERM.findall(text)
        )
        return cls(tuple(dict.fromkeys(term for term in terms if term.words)))

    @property
    def fts5(self) -> str:
        return " ".join(f'"{" ".join(t.words)}"{"*" if t.is_prefix else ""}' for t in self.terms)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        terms = (
            _BETWEEN.join(term.words) + ("" if term.is_prefix else f"(?!{_LETTER})")
            for term in self.terms
        )
        return re.compile(f"(?<!{_LETTER})(?:{'|'.join(terms)})")

    def occurrences(self, text: str) -> int:
        return len(self._pattern.findall(fold(text)))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where the terms are. For short texts."""
        matches = self._pattern.finditer(fold(text)) if self.terms else ()
        return [(_unfolded(text, m.start()), _unfolded(text, m.end() - 1) + 1) for m in matches]

    def snippet(self, text: str) -> str:
        match = self._pattern.search(fold(text)) if self.terms else None
        at = _unfolded(text, match.start() if match else 0)
        start = max(at - _SNIPPET_BEFORE, 0) if len(text) > _SNIPPET_LENGTH else 0
        if start and (space := text.find(" ", start, at)) >= 0:
            start = space + 1
        end = start + _SNIPPET_LENGTH
        if end < len(text) and (space := text.rfind(" ", end - 20, end)) >= 0:
            end = space
        return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
