"""The stand-in's downloads."""

from ...kit.books.invented import InventedAccount, Row, plain
from ...kit.books.periods import DAY, Period, local_today


def csv_of(account: InventedAccount, days: Period, rows: list[Row]) -> str:
    if account.kind == "credit-card":
        header = "Transaction Date,Post Date,Description,Category,Type,Amount,Memo"
        lines = [f'{d:%m/%d/%Y},{d:%m/%d/%Y},"{t}",Food,Sale,{plain(c)},' for d, c, t in rows]
    else:
        header, lines = "Details,Posting Date,Description,Amount,Type,Balance,Check or Slip #", []
        balance = account.balance(days.first - DAY)
        unsettled = [row for row in account.pending if days.holds(row.day)]
        for number, (day, cents, text) in enumerate(rows + unsettled):
            balance += cents
            after = plain(balance) if number < len(rows) else " "
            lines.append(f'DEBIT,{day:%m/%d/%Y},"{text}",{plain(cents)},MISC,{after},,')
    return "\r\n".join([header, *lines[::-1], ""])


def qfx_of(account: InventedAccount, days: Period, rows: list[Row]) -> str:
    today, digits = local_today(), account.last_four
    if account.kind == "credit-card":
        tags = ("CREDITCARDMSGSRSV1", "CCSTMTTRNRS", "CCSTMTRS")
        source = f"<CCACCTFROM><ACCTID>123456789-{digits}</CCACCTFROM>"
    else:
        tags = ("BANKMSGSRSV1", "STMTTRNRS", "STMTRS")
        source = (
            f"<BANKACCTFROM><ACCTID>00000{digits}<ACCTTYPE>{account.kind.upper()}</BANKACCTFROM>"
        )
    entries = "".join(
        f"<STMTTRN><TRNTYPE>DEBIT<DTPOSTED>{day:%Y%m%d}120000[0:GMT]<TRNAMT>{plain(cents)}"
        f"<FITID>{day:%Y%m%d}{text[:4]}<NAME>{text[:32]}</STMTTRN>\n"
        for day, cents, text in rows[::-1]
    )
    return (
        f"\nOFXHEADER:100\nDATA:OFXSGML\n<OFX><{'><'.join(tags)}><CURDEF>USD{source}\n"
        f"<BANKTRANLIST><DTSTART>{days.first:%Y%m%d}<DTEND>{days.last:%Y%m%d}\n{entries}"
        f"</BANKTRANLIST><LEDGERBAL><BALAMT>{plain(account.balance(today))}"
        f"<DTASOF>{today:%Y%m%d}120000[0:GMT]</LEDGERBAL></{'></'.join(tags[::-1])}></OFX>\n"
    )
