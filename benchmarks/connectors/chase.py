"""`python -m benchmarks.connectors.chase [ROWS]`: generated downloads, 100,000 rows by default."""

from pathlib import Path

from .bank_runs import benchmark, rows_newest_first


def write_csv(folder: Path, count: int) -> None:
    balance = 0
    with (folder / "Chase4321_Activity.CSV").open("w") as out:
        out.write("Details,Posting Date,Description,Amount,Type,Balance,Check or Slip #\n")
        for day, cents, shop in rows_newest_first(count):
            amounts = f"{cents / 100:.2f},DEBIT_CARD,{balance / 100:.2f}"
            out.write(f'DEBIT,{day:%m/%d/%Y},"{shop}",{amounts},,\n')
            balance -= cents


def write_csv_and_qfx(folder: Path, count: int) -> None:
    write_csv(folder, count)
    with (folder / "Chase4321_Activity.QFX").open("w") as out:
        out.write("<OFX><STMTRS><BANKACCTFROM><ACCTID>4321</BANKACCTFROM><BANKTRANLIST>\n")
        for number, (day, cents, shop) in enumerate(rows_newest_first(count)):
            out.write(
                f"<STMTTRN>\n<TRNTYPE>DEBIT\n<DTPOSTED>{day:%Y%m%d}120000[0:GMT]\n"
                f"<TRNAMT>{cents / 100:.2f}\n<FITID>{number}\n<NAME>{shop[:32]}\n</STMTTRN>\n"
            )
        out.write("</BANKTRANLIST><LEDGERBAL><BALAMT>0<DTASOF>20251231</LEDGERBAL></STMTRS></OFX>")


if __name__ == "__main__":
    benchmark("chase", {"One CSV": write_csv, "The same rows as CSV and QFX": write_csv_and_qfx})
