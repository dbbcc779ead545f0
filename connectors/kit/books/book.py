"""One account's result: its rows, the totals that they must meet, and what is missing."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec

from ..money import cents
from ..wire import Json, Total
from .accounts import Account
from .documents import Document, Line, Part
from .forgotten import Forgotten, total_without
from .merge import Transaction
from .periods import DAY, Period, holes, union, without

Point = tuple[date, int]  # The balance at the end of a day.


class Gap(msgspec.Struct):
    reason: str
    message: str
    locator: str
    time_range: dict[str, str] | None = None


class _Step(NamedTuple):
    period: Period
    opening: int
    closing: int
    adds_up: bool


class Book:
    def __init__(
        self, account: Account, options: Json, others: Sequence[Account], forgotten: Forgotten
    ) -> None:
        self.account, self.options = account, options
        self.others = others  # The connection's other accounts.
        self.parts: list[tuple[Part, str | None]] = []  # Each with its transaction's id.
        self.forgotten: list[Transaction] = []
        self._forgotten, self._forgotten_records = forgotten, list[Json]()
        self.rows: dict[str, Iterable[Json]] = {}
        self.totals: list[Total] = []
        self.gaps: list[Gap] = []
        self.notes: list[str] = []  # They reach logs, so they hold no record values.
        self.windows: list[Period] = []  # The days that files cover.
        self.proved: list[Period] = []  # The days whose rows meet two of the bank's balances.

    def mark_ids(self, document: Document, lines: list[Line], sign: int = 1) -> None:
        """Call it before merging the lines, so that a forgotten one is known under any id."""
        self._forgotten.mark(self.account.id, document, lines, sign)

    def is_forgotten(self, line: Line) -> bool:
        return not self._forgotten.digests.isdisjoint(line.id_digests)

    def set_transactions(
        self, transactions: list[Transaction], record: Callable[[Transaction], Json]
    ) -> None:
        """Makes them the rows of `transactions`, but for those that the owner forgot."""
        self._report_unread(transactions)
        if self._forgotten.digests:
            self.forgotten = list(filter(self._forgotten.covers, transactions))
            self._forgotten_records = list(map(record, self.forgotten))
            transactions = [each for each in transactions if not self._forgotten.covers(each)]
        self.rows["transactions"] = map(record, transactions)
        self.parts += [
            (part, each.id)
            for each in transactions
            for line in each.lines.values()
            for part in line.unknown
        ]

    def _report_unread(self, transactions: list[Transaction]) -> None:
        """A row of unknown status is a gap until another file has it as posted."""
        landed = cache(lambda: _tally(x for each in transactions for x in each.lines.values()))
        for document in self.account.documents:
            if not document.unread or any(d.corrects(document) for d in self.account.documents):
                continue
            own = _tally(document.lines())
            for unread in document.unread:
                part, line = unread.part, unread.line
                if line:
                    (key,) = _tally([line])
                    own[key] += 1
                    if own[key] <= landed()[key]:
                        continue
                    place = f"{part.file}, {part.place}"
                    message = (
                        f"{place}: the row's status is a new word, so it did not land. It is in "
                        "the stream `unrecognised`. Download its day again; if it stays, please "
                        "report the status."
                    )
                    self.gap("unknown_status", message, Period(line.day, line.day), place)
                self.parts.append((part, None))

    def lake_totals(self) -> list[Total]:
        """`totals`, less what the forgotten transactions add to them."""
        return [total_without(total, self._forgotten_records) for total in self.totals]

    def gap(self, reason: str, message: str, period: Period | None, place: str = "") -> None:
        time_range = period.on_wire() if period else None
        self.gaps.append(Gap(reason, message, self.locator(place), time_range))

    def locator(self, place: str) -> str:
        return ", ".join(filter(None, (f"account {self.account.id}", place)))

    def total(
        self,
        name: str,
        label: str,
        value: int,
        *,
        opening: int | None = None,
        period: Period | None = None,
        **where: object,
    ) -> None:
        """A balance of this account's transactions or, without `opening`, a count of them."""
        self.totals.append(
            Total(
                "transactions",
                value,
                "count" if opening is None else "balance",
                None if opening is None else "amount",
                opening,
                {"account_id": self.account.id, **where},
                period.on_wire() if period else None,
                id=f"{self.account.id} {name}",
                label=label,
            )
        )

    def holes(self) -> list[Period]:
        return holes(self.windows + self.proved, self.options["quiet_days"])

    def prove(self, label: str, points: list[Point], sums: Counter[date], **where: object) -> None:
        """Hold the rows between each two balances to their difference.

        `sums` has the cents of each day, of the rows that `where` selects. A period without files
        is proved if the balances agree across it, and is otherwise left to `report_holes`.
        """
        missing = self.holes()
        steps: list[_Step] = []
        for step in _steps(points, sums):
            last = steps[-1] if steps else None
            if not step.adds_up and any(map(step.period.overlaps, missing)):
                continue
            if last and _continues_in_one_month(last, step):
                period = Period(last.period.first, step.period.last)
                steps[-1] = last._replace(period=period, closing=step.closing)
            else:
                steps.append(step)
        for number, (period, opening, closing, adds_up) in enumerate(steps):
            twice = number and steps[number - 1].period == period
            name = f"{label} {period}" + (f" ({number})" if twice else "")
            self.total(name, label, closing, opening=opening, period=period, **where)
            if adds_up:
                self.proved.append(period)
            else:
                message = (
                    f"The transactions of account {self.account.id} from {period} do not add up "
                    f"to {label}. Download these days again. If a file was edited or is another "
                    "account's, remove it and set the option `forget_removed_files`."
                )
                self.gap("balance_mismatch", message, period, label)

    def prove_typed_balances(self, sums: Counter[date], **where: object) -> None:
        points = [
            (date.fromisoformat(typed["date"]), cents(typed["balance"]))
            for typed in self.options["balances"]
            if typed["account"] == self.account.id
        ]
        self.prove("the balances that the owner gave", points, sums, **where)

    def report_holes(self, advice: Callable[[Period], str]) -> None:
        for hole in self.holes():
            message = f"No file covers {hole} for account {self.account.id}. {advice(hole)}"
            self.gap("period_not_covered", message, hole)

    def account_row(self) -> Json:
        """Call it last: it says what has been proved."""
        account, covered = self.account, union(self.windows)
        whole = [Period(covered[0].first, covered[-1].last)] if covered else []
        unverified = without(whole, self.proved + self.holes())
        if unverified:
            self.notes.append(
                "Some days are unverified, as no two balances enclose them: "
                "see accounts.unverified_periods."
            )
        return {
            "id": account.id,
            "name": account.name,
            "type": account.kind,
            "last_four": account.last_four,
            "covered_from": whole[0].first if whole else None,
            "covered_to": whole[0].last if whole else None,
            "unverified_periods": [f"{first}/{last}" for first, last, _ in unverified],
        }


def _tally(lines: Iterable[Line]) -> Counter[tuple[date, int, str]]:
    """Without the sign, which a card's export may have reversed."""
    return Counter((line.day, abs(line.cents), line.key) for line in lines)


def _steps(points: list[Point], sums: Counter[date]) -> Iterable[_Step]:
    days = sorted(sums)
    running = [0, *accumulate(sums[day] for day in days)]
    by_day: dict[date, set[int]] = {}
    for day, balance in sorted(points):
        by_day.setdefault(day, set()).add(balance)
    for (before, openings), (day, closings) in pairwise(by_day.items()):
        change = running[bisect_right(days, day)] - running[bisect_left(days, before + DAY)]
        # Files may disagree on a day's balance. Each balance is then held against its best fit.
        links = {(o, min(closings, key=lambda c: abs(c - o - change))) for o in openings}
        links |= {(min(openings, key=lambda o: abs(c - o - change)), c) for c in closings}
        for opening, closing in sorted(links):
            yield _Step(Period(before + DAY, day), opening, closing, opening + change == closing)


def _continues_in_one_month(last: _Step, step: _Step) -> bool:
    return (
        last.adds_up
        and step.adds_up
        and (last.period.last + DAY, last.closing) == (step.period.first, step.opening)
        and last.period.last.replace(day=1) == step.period.last.replace(day=1)
    )
