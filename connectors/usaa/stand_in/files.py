"""The stand-in's downloads."""

from ...kit.books.invented import InventedAccount, dollars, one_page_pdf, plain
from ...kit.books.periods import DAY, Period


def csv_of(account: InventedAccount, days: Period) -> str:
    """A card's charges are positive."""
    sign = -1 if account.kind == "credit-card" else 1
    lines = [
        f'{day},"{text.title()}","{text}",Shopping,{plain(sign * cents)},{status}'
        for status, rows in (("Posted", account.rows), ("Pending", account.pending))
        for day, cents, text in rows
        if days.holds(day)
    ]
    header = "Date,Description,Original Description,Category,Amount,Status"
    return "\n".join([header, *lines[::-1], ""])


def statement_of(account: InventedAccount, days: Period) -> bytes:
    balance = account.balance(days.first - DAY)
    lines = [
        account.name.upper(),
        f"for Account Number: 000000{account.last_four}",
        f"Statement Period: {days.first:%m/%d/%Y} to {days.last:%m/%d/%Y}",
        "Transactions",
        "Date Description Debits Credits Balance",
        f"{days.first:%m/%d} Beginning Balance 0 0 {dollars(balance)}",
    ]
    for day, cents, text in account.between(days):
        balance += cents
        columns = f"{dollars(-cents)} 0" if cents < 0 else f"0 {dollars(cents)}"
        lines.append(f"{day:%m/%d} {text} {columns} {dollars(balance)}")
    return one_page_pdf([*lines, f"{days.last:%m/%d} Ending Balance 0 0 {dollars(balance)}"])
