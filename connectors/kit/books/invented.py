"""Invented accounts, for the stand-ins of the banks' sites."""

import random
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

from .periods import DAY, Period, local_today

_SHOPS = ("CORNER CAFE", "METRO FARE", "SAMPLE GROCER")


class Row(NamedTuple):
    day: date
    cents: int
    text: str


@dataclass
class InventedAccount:
    name: str
    kind: str  # checking, savings or credit-card.
    last_four: str
    rows: list[Row] = field(default_factory=list)  # Posted, oldest first.
    pending: list[Row] = field(default_factory=list)
    statements: list[Period] = field(default_factory=list)

    @property
    def id(self) -> str:
        """The site's own, which is not the account's number."""
        return f"90{self.last_four[::-1]}17"

    def between(self, days: Period) -> list[Row]:
        return [row for row in self.rows if days.holds(row.day)]

    def balance(self, day: date) -> int:
        opening = 0 if self.kind == "credit-card" else 500_000
        return opening + sum(row.cents for row in self.rows if row.day <= day)


def invented_account(name: str, kind: str, last_four: str, days: int = 70) -> InventedAccount:
    """With rows up to today, many of them alike, and the statements of its first two months."""
    first = local_today() - timedelta(days)
    rows = []
    for day in (first + timedelta(number) for number in range(days + 1)):
        chance = random.Random(f"{last_four} {day}")
        for _ in range(chance.choice([0, 0, 1, 2])):
            rows.append(Row(day, chance.choice([-450, -450, -275]), chance.choice(_SHOPS)))
        if day.day == 15:
            rows.append(Row(day, 9000, "PAYMENT THANK YOU" if kind == "credit-card" else "PAYROLL"))
    month = timedelta(30)
    statements = [Period(first + n * month, first + (n + 1) * month - DAY) for n in range(2)]
    return InventedAccount(name, kind, last_four, rows, statements=statements)


def plain(cents: int) -> str:
    return dollars(cents).replace("$", "").replace(",", "")


def dollars(cents: int) -> str:
    return f"{'-' if cents < 0 else ''}${abs(cents) // 100:,}.{abs(cents) % 100:02}"


def one_page_pdf(lines: list[str]) -> bytes:
    height = 12 * len(lines) + 80
    text = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in lines)
    content = f"BT /F1 9 Tf 12 TL 40 {height - 40} Td {text} ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 {height}]/Contents 4 0 R/Resources<</Font"
        "<</F1<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding>>>>>>>>",
        f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{table}trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()
