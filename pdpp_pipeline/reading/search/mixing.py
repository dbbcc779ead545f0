"""Keeping messages in sight among short rows, such as payments, which match more densely."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_MOST_IN_A_ROW = 2
_T = TypeVar("_T")


def with_messages(ranked: Iterable[_T], is_message: Callable[[_T], bool]) -> Iterator[_T]:
    """In their order, except that the next message moves up after two rows that are none."""
    messages, others = deque[tuple[int, _T]](), deque[tuple[int, _T]]()
    for rank, row in enumerate(ranked):
        (messages if is_message(row) else others).append((rank, row))
    in_a_row = 0
    while messages and others:
        is_due = in_a_row == _MOST_IN_A_ROW or messages[0][0] < others[0][0]
        in_a_row = 0 if is_due else in_a_row + 1
        yield (messages if is_due else others).popleft()[1]
    yield from (row for _, row in messages or others)
