"""The items of a JSON array that is too big for memory.

ijson is not used: its C backend turns a lone surrogate into `?` or fails on it, and refuses big
integers. The standard decoder, given a window that slides over the file, does neither.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from .errors import InputError, cut_off

_CHUNK_CHARS = 1 << 20
_MAX_ITEM_CHARS = 256 << 20
# A token that the window's edge cuts, such as `1.`, `fals` or `\ud83`, starts this close to it.
_EDGE_CHARS = 16
_CLOSE = re.compile(r"[\]}]")
_SPACE = re.compile(r"[ \t\r\n]*")


class Item(NamedTuple):
    number: int  # From 1.
    value: Any
    text: str


def json_items(
    text: IO[str],
    place: str,
    *,
    under: str | None = None,
    parse_float: Callable[[str], object] = float,
    beside: dict[str, Any] | None = None,
) -> Iterator[Item]:
    """Yield the items of the top-level array, or of the one at the top-level key `under`.

    `beside` is filled with the other top-level keys, as they are passed.
    """
    window = _Window(text, place, parse_float)
    first = window.peek()
    if first == "[":
        yield from _array(window)
    elif first == "{" and under is not None:
        yield from _array_under(window, under, beside)
    elif not first:
        raise cut_off(place, "before its first character")
    else:
        raise _no_array(place)
    if window.peek():
        raise window.invalid("more text after the end")


def _no_array(place: str) -> InputError:
    return InputError("wrong_input", place, "this is not a JSON list. Use the file as exported.")


def _array(window: "_Window") -> Iterator[Item]:
    window.take("[")
    number = 0
    while window.peek() != "]":
        if number:
            window.take(",")
        number += 1
        window.where = f"in item {number}"
        value, text = window.value()
        window.where = f"after item {number}"
        yield Item(number, value, text)
    window.take("]")


def _array_under(window: "_Window", key: str, beside: dict[str, Any] | None) -> Iterator[Item]:
    found = False
    separator = "{"
    while separator == "{" or window.peek() != "}":
        window.take(separator)
        separator = ","
        if window.peek() == "}":
            break
        if window.peek() not in ('"', ""):
            raise window.invalid("expecting a name in double quotes")
        name, _ = window.value()
        window.take(":")
        if name == key and window.peek() == "[":
            found = True
            yield from _array(window)
        else:
            value, _ = window.value()
            if beside is not None:
                beside[name] = value
    window.take("}")
    if not found:
        raise _no_array(window.place)


class _Window:
    def __init__(self, source: IO[str], place: str, parse_float: Callable[[str], object]) -> None:
        self.place = place
        self.where = "before the first item"
        self._source = source
        self._decode = json.JSONDecoder(parse_float=parse_float, strict=False).raw_decode
        self._text = ""
        self._at = 0
        self._dropped = 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._at = space.end()
            if self._at < len(self._text) or not self._grow():
                return self._text[self._at : self._at + 1]

    def take(self, expected: str) -> None:
        found = self.peek()
        if not found:
            raise cut_off(self.place, self.where)
        if found != expected:
            raise self.invalid(f"expecting '{expected}'")
        self._at += 1

    def value(self) -> tuple[Any, str]:
        self.peek()
        while True:
            edge = len(self._text) - _EDGE_CHARS
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # An open string is reported at its start, however far from the edge that is.
                open_string = error.msg.startswith("Unterminated string")
                if not open_string and (error.pos < edge or _CLOSE.search(self._text, error.pos)):
                    self._at = error.pos
                    raise self.invalid(error.msg.lower()) from None
                if not self._grow():
                    raise cut_off(self.place, self.where) from None
            except (RecursionError, ValueError):
                # Digits that are too many for an integer may go on as a float.
                if self._text[-_EDGE_CHARS:].rstrip(".eE+-")[-1:].isdigit() and self._grow():
                    continue
                raise self.invalid("nested too deeply, or a number too long") from None
            else:
                if end < edge or not self._grow():
                    start, self._at = self._at, end
                    return value, self._text[start:end]

    def invalid(self, problem: str) -> InputError:
        # If a damaged archive is the real cause, its checksum at the end says so instead.
        while self._source.read(_CHUNK_CHARS):
            pass
        return InputError(
            "invalid_json",
            self.place,
            f"invalid JSON {self.where}, at character {self._dropped + self._at + 1} ({problem}). "
            "The rest of the file was not read. Download or copy it again.",
        )

    def _grow(self) -> bool:
        """Read on. Doubling keeps the repeated parsing of a huge item linear."""
        held = len(self._text) - self._at
        if held > _MAX_ITEM_CHARS:
            raise InputError(
                "input_too_large",
                self.place,
                f"a value {self.where} is over the limit of {_MAX_ITEM_CHARS:,} characters. "
                "Remove it from a copy of the file.",
            )
        more = self._source.read(max(_CHUNK_CHARS, held))
        if more:
            self._dropped += self._at
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
