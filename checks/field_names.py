"""What a field's name suggests, for the checks that a manifest says too little for."""

import re

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words_of(field: str) -> set[str]:
    """`created_at` and `createdAt` both give created and at."""
    return {word.lower() for word in _WORD.findall(field)}


def has_word(field: str, words: str) -> bool:
    return not words_of(field).isdisjoint(words.split())
