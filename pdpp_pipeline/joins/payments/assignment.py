"""Pairs two sets one to one for the greatest total score, and declines ties."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

Edge = tuple[int, int, int]  # Left, right, score.
_Scores = dict[int, dict[int, int]]


@dataclass
class Assignment:
    pairs: dict[int, int] = field(default_factory=dict)
    tied: dict[int, int] = field(default_factory=dict)  # One of several equally good answers.


def assign(
    edges: Iterable[Edge],
    left_class: Callable[[int], Hashable],
    right_class: Callable[[int], Hashable],
    margin: int = 0,
) -> Assignment:
    """Nodes are numbers from 0. Those of one class are interchangeable, and so make no tie.

    An answer that scores at most `margin` less than the best one ties with it.
    """
    solver = _Solver(edges)
    result = Assignment()
    for left, right in solver.right_of.items():
        if right < 0:
            continue
        # Trading partners changes nothing if either the two lefts or the two rights are alike.
        is_tied = solver.is_contested(left) and any(
            (rival is None or left_class(rival) != left_class(left))
            and (other is None or right_class(other) != right_class(right))
            for rival, other in solver.alternatives(left, margin)
        )
        (result.tied if is_tied else result.pairs)[left] = right
    return result


def paired_rights(edges: Iterable[Edge]) -> set[int]:
    """Those of one best answer, tied or not."""
    return {right for right in _Solver(edges).right_of.values() if right >= 0}


class _Solver:
    """The Hungarian method on a sparse graph. The right node `~left` stands for "unpaired"."""

    def __init__(self, edges: Iterable[Edge]) -> None:
        self._scores: _Scores = defaultdict(dict)
        for left, right, score in sorted(edges):
            if score > 0:
                self._scores[left][right] = score
        self._lefts_of: dict[int, list[int]] = defaultdict(list)
        self._price: dict[int, int] = defaultdict(int)
        self.right_of: dict[int, int] = {}
        self._left_of: dict[int, int] = {}
        for left, options in self._scores.items():
            for right in options:
                self._lefts_of[right].append(left)
            options[~left] = 0
            if len(options) == 2 and len(self._lefts_of[right]) == 1:  # Most have no rival yet.
                self.right_of[left], self._left_of[right] = right, left
            else:
                self._add(left)

    def is_contested(self, left: int) -> bool:
        """Whether it, or its partner, has another choice than to stay unpaired."""
        return len(self._scores[left]) > 2 or len(self._lefts_of[self.right_of[left]]) > 1

    def _profit(self, left: int, right: int) -> int:
        return self._scores[left][right] - self._price[right]

    def _add(self, start: int) -> None:
        queue = [
            (-self._profit(start, r), r in self._left_of, r, start) for r in self._scores[start]
        ]
        heapq.heapify(queue)
        reached: dict[int, tuple[int, int]] = {}
        while True:
            loss, is_taken, right, left = heapq.heappop(queue)
            if right in reached:
                continue
            reached[right] = loss, left
            if not is_taken:
                break
            holder = self._left_of[right]
            base = loss + self._profit(holder, right)
            for other in self._scores[holder]:
                if other not in reached:
                    step = base - self._profit(holder, other), other in self._left_of
                    heapq.heappush(queue, (*step, other, holder))
        for other, (distance, _) in reached.items():
            self._price[other] += loss - distance
        while True:
            left = reached[right][1]
            self._left_of[right] = left
            right, self.right_of[left] = self.right_of.get(left, right), right
            if left == start:
                return

    def alternatives(self, left: int, margin: int) -> Iterator[tuple[int | None, int | None]]:
        """Who else could have this node's partner at little loss, and what it would have instead.

        Changes that move more than two pairs at once are not looked for.
        """
        right = self.right_of[left]
        mine = self._scores[left]
        for other, score in mine.items():
            if other >= 0 and other not in self._left_of and score + margin >= mine[right]:
                yield None, other
        for rival in self._lefts_of[right]:
            theirs, other = self._scores[rival], self.right_of[rival]
            instead = other if other in mine else ~left
            loss = mine[right] + theirs[other] - theirs[right] - mine[instead]
            if rival != left and loss <= margin:
                yield rival, instead if instead >= 0 else None


class Delays:
    """The cost of a distance in days, learnt from the pairs that had no rival."""

    def __init__(self, seen: Counter[int], usual: int = 0) -> None:
        self._seen, self._usual = seen, usual
        self.cost = cache(self._cost)

    def _cost(self, days: int) -> int:
        """Ten times the surprise, plus a square that keeps a run of equal amounts in order."""
        off = days - self._usual
        near = self._seen[days - 1] + self._seen[days + 1]
        share = (self._seen[days] + near / 20 + 2 / (1 + abs(off))) / (self._seen.total() + 10)
        return round(-10 * math.log(share)) + min(off * off, 64)
