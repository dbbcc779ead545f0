"""Writers of bank files for tests. A transaction is `(day, cents, text)`, oldest first."""

import hashlib
from datetime import date, timedelta

from cryptography.hazmat.decrepit.ciphers.algorithms import ARC4
from cryptography.hazmat.primitives.ciphers import Cipher

_PAD = bytes.fromhex("28BF4E5E4E758A4164004E56FFFA01082E2E00B6D0683E802F0CA9FE6453697A")


def day(text):
    return date.fromisoformat(text)


def rows_of(*rows):
    return [(day(when), cents, text) for when, cents, text in rows]


def between(rows, first, last):
    return [row for row in rows if first <= row[0] <= last]


def history(rng, first, days):
    """Few shops and prices, so that many rows are alike."""
    shops = ["CORNER CAFE", "METRO FARE", "SAMPLE GROCER"]
    return [
        (first + timedelta(n), rng.choice([-450, -450, -275, 1200]), rng.choice(shops))
        for n in range(days)
        for _ in range(rng.randrange(1, 4))
    ]


def plain(cents):
    return f"{'-' if cents < 0 else ''}{abs(cents) // 100}.{abs(cents) % 100:02}"


def dollars(cents):
    return f"{'-' if cents < 0 else ''}${abs(cents) // 100:,}.{abs(cents) % 100:02}"


def _rc4(key, content):
    return Cipher(ARC4(key), None).encryptor().update(content)


def pdf(*pages, password=None, salt=b"1"):
    """Each page is a list of lines. With a password, even an empty one, the file is encrypted."""
    file_id, key, encryption = hashlib.md5(salt).digest(), None, b""
    if password is not None:
        owner = hashlib.sha256(salt).digest()
        secret = (password.encode() + _PAD)[:32] + owner + b"\xfc\xff\xff\xff" + file_id
        key = hashlib.md5(secret).digest()[:5]
        encryption = (
            f"/Encrypt <</Filter/Standard/V 1/R 2/P -4/O<{owner.hex()}>"
            f"/U<{_rc4(key, _PAD).hex()}>>> /ID[<{file_id.hex()}><{file_id.hex()}>]"
        ).encode()
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>".encode(),
        b"<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding>>",
    ]
    for lines in pages:
        number, height = len(objects) + 2, max(792, 12 * len(lines) + 80)
        shown = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in lines)
        content = f"BT /F1 9 Tf 12 TL 40 {height - 40} Td {shown} ET".encode()
        if key:
            own_key = hashlib.md5(key + number.to_bytes(3, "little") + b"\0\0").digest()[:10]
            content = _rc4(own_key, content)
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 {height}]/Contents {number} 0 R"
            "/Resources<</Font<</F1 3 0 R>>>>>>".encode(),
            b"<</Length %d>>\nstream\n%b\nendstream" % (len(content), content),
        ]
    out, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(out)
        out += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(objects) + 1
    trailer = b"trailer\n<</Size %d/Root 1 0 R %b>>\n" % (size, encryption)
    return out + b"xref\n0 %d\n%b%bstartxref\n%d\n%%%%EOF\n" % (size, table, trailer, len(out))


def usaa_heading(first, last, account="4321"):
    return [
        "USAA CLASSIC CHECKING",
        f"for Account Number: 000000{account}",
        f"Statement Period: {first:%m/%d/%Y} to {last:%m/%d/%Y}",
        "Transactions",
        "Date Description Debits Credits Balance",
    ]


def usaa_statement(first, last, opening, rows, account="4321"):
    """The lines of a page."""
    lines = [f"{first:%m/%d} Beginning Balance 0 0 {dollars(opening)}"]
    for when, cents, text in rows:
        opening += cents
        columns = f"{dollars(-cents)} 0" if cents < 0 else f"0 {dollars(cents)}"
        lines.append(f"{when:%m/%d} {text} {columns} {dollars(opening)}")
    lines.append(f"{last:%m/%d} Ending Balance 0 0 {dollars(opening)}")
    return usaa_heading(first, last, account) + lines


def usaa_csv(rows):
    lines = [f'{d},"{text.title()}","{text}",Shopping,{plain(c)},Posted' for d, c, text in rows]
    return "\n".join(
        ["Date,Description,Original Description,Category,Amount,Status", *lines[::-1], ""]
    )


def chase_checking(opening, rows, unsettled=()):
    lines = []
    for when, cents, text in rows:
        opening += cents
        lines.append(f'DEBIT,{when:%m/%d/%Y},"{text}",{plain(cents)},MISC,{plain(opening)},,')
    lines += [f'DEBIT,{d:%m/%d/%Y},"{text}",{plain(c)},MISC, ,,' for d, c, text in unsettled]
    header = "Details,Posting Date,Description,Amount,Type,Balance,Check or Slip #"
    return "\r\n".join([header, *lines[::-1], ""])


def chase_card(rows):
    lines = [f'{d:%m/%d/%Y},{d:%m/%d/%Y},"{text}",{text},Sale,{plain(c)},' for d, c, text in rows]
    header = "Transaction Date,Post Date,Description,Category,Type,Amount,Memo"
    return "\n".join([header, *lines[::-1], ""])


def qfx(first, last, ledger, rows, account="000005678", as_of=None):
    entries = "".join(
        f"<STMTTRN><TRNTYPE>DEBIT<DTPOSTED>{when:%Y%m%d}120000[0:GMT]<TRNAMT>{plain(cents)}"
        f"<FITID>{when:%Y%m%d}{text[:4]}<NAME>{text}</STMTTRN>\n"
        for when, cents, text in rows[::-1]
    )
    return (
        "\nOFXHEADER:100\nDATA:OFXSGML\n<OFX><BANKMSGSRSV1><STMTTRNRS><STMTRS><CURDEF>USD"
        f"<BANKACCTFROM><ACCTID>{account}<ACCTTYPE>CHECKING</BANKACCTFROM>\n"
        f"<BANKTRANLIST><DTSTART>{first:%Y%m%d}<DTEND>{last:%Y%m%d}\n{entries}</BANKTRANLIST>"
        f"<LEDGERBAL><BALAMT>{plain(ledger)}<DTASOF>{as_of or last:%Y%m%d}120000[0:GMT]</LEDGERBAL>"
        "</STMTRS></STMTTRNRS></BANKMSGSRSV1></OFX>\n"
    )


def figures(connection, **where):
    """The count and the sum of the transactions."""
    rows = connection.rows("transactions", **where)
    return len(rows), sum(row["amount"] for row in rows)


def gaps(connection):
    return sorted((gap["reason"], *gap.get("time_range", {}).values()) for gap in connection.gaps)


def red(connection):
    """The labels of the figures that the lake does not meet."""
    return {total["label"] for total, _ in connection.unmet_totals()}
