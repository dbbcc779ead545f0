"""What the words of a statement say about the kind of a payment. All text is in capitals."""

import re

_PAYS = r"(PAYMENTS?|PYMT|PYMNT|PMT|AUTO ?PAY|E-?PAY(MENT)?|DIRECTPAY|BILL ?PAY)"
PERSON_SERVICES = r"(ZELLE|QUICKPAY|VENMO|CASH ?APP|SQUARE CASH|APPLE CASH|POPMONEY)"

# The first that fits is the cue.
_OF_TEXT = {
    "adjustment": r"^(STARTING|OPENING) BALANCE$|BALANCE ADJUSTMENT$",
    "income": (
        r"PAYROLL|\bSALARY\b|\bDIR(ECT)? ?DEP\b|\bDIRECT DEPOSIT|\bTAX ?(REF|RFD)|TAXRFD|\bTREAS\b"
        r"|\bDIVIDEND|\bINTEREST (PAID|PAYMENT|EARNED|CREDIT)|^INTEREST$|\bREIMB"
        r"|CASH ?BACK (REWARD|BONUS|REDEMPTION)|\bREDEMPTION\b|\bREWARDS? (CREDIT|DEPOSIT)"
    ),
    "fee": (
        r"\bFEES?\b|\bSURCHARGE\b|\b(INTEREST|FINANCE|SERVICE|LATE) CHARGE|\bATM REBATE"
        r"|^OVERDRAFT$"
    ),
    "person": rf"\b{PERSON_SERVICES}",
    "cash": r"\bATM\b|^CASH (WITHDRAWAL|DEPOSIT|ADVANCE)|^WITHDRAWAL( 0+)*$",
    "check": r"^(CHECK|CHEQUE|CHK)\b[ #0-9]*$|\b(REMOTE|MOBILE|CHECK)\b.*\bDEPOSIT|^DEPOSIT ?@",
    "refund": r"\b(REFUND|RETURN|REVERSAL|CREDIT VOUCHER)\b",
    "banking": r"^PAYPAL\b|\b(WIRE|LOAN|MORTGAGE|MTG)\b",  # Often "transfers", but to others.
    "card_payment": (
        rf"^((AUTOMATIC|ONLINE|MOBILE|INTERNET|ELECTRONIC) )?{_PAYS}\b.*\bTHANK"
        rf"|\bPAYMENT TO\b.*\bCARD\b|\bCC {_PAYS}|\bCARDMEMBER SERV"
        rf"|\b(CREDIT ?(CARD|CRD)|CRCARD|STORE ?CARD).*{_PAYS}\b"
        rf"|^(?!.*\b(DEBIT|GIFT|CHECK|RECURRING)\b).+ (CARD|VISA|MASTERCARD) (ONLINE )?{_PAYS}\b"
        rf"|^(AMEX|AMERICAN EXPRESS|DISCOVER|CITI( CARD)?|CAPITAL ONE|BARCLAYCARD|APPLECARD)\b"
        rf"( +(ACH|BANK|CARD|GSBANK|MOBILE|ONLINE|US|CREDITCARD))* +{_PAYS}\b"
    ),
    "transfer": (
        r"^(ONLINE |MOBILE |INTERNET |EXTERNAL |AUTOMATIC |RECURRING |ACH )?(TRANSFER|XFER|TFR)\b"
        r"|\b(FUNDS?|EXT|INTRNT|BANK|ACCT|ONLINE|SAVINGS) (TRANSFER|TRNSFR|XFER|TRANSF)\b"
        r"|\b(TRANSFER|TRNSFR|XFER)( (TO|FROM|CR|DB|PPD|WEB)\b|  | [0-9*]|$)|\bAUTOSAVE\b"
        r"|^TRNSFR\b|\b(TO|FROM) (SAVINGS|CHECKING|SAV|CHK)\b|\bSAVINGS PLAN\b"
        r"|^(VANGUARD (BUY|SELL)|FID BKG SVC|SCHWAB BROKERAGE|ROBINHOOD|BETTERMENT|WEALTHFRONT)\b"
    ),
}
_OF_LABEL = {
    "card_payment": r"CREDIT CARD PAYMENT",
    "person": r"QUICKPAY|PARTNERFI",
    "transfer": r"XFER|\bTRANSFERS?\b",
    "refund": r"\b(RETURN|REFUND)|DEBIT.CARD|^(POS|SALE)\b",  # Or, going out, a purchase.
    "fee": r"^FEE|SRVCHG|\b(BANK|ATM|SERVICE|LATE) FEE|FINANCE CHARGE",
    "adjustment": r"^ADJUSTMENT",
    "income": r"PAYCHECK|INCOME|DIRECTDEP|^(INT|DIV)\b",
    "cash": r"^ATM",
    "banking": r"^PAYMENT|LOAN.PMT",
}
_TEXT_CUES = [(cue, re.compile(pattern)) for cue, pattern in _OF_TEXT.items()]
_LABEL_CUES = [(cue, re.compile(pattern)) for cue, pattern in _OF_LABEL.items()]
_BANKING = re.compile(
    rf"\b({_PAYS}|DEPOSIT|WITHDRAWAL|ACH|BANK|SAVINGS|CHECKING|CREDIT CARD|CARD SERVICES?)\b"
)
_NAMED_ACCOUNT = re.compile(
    r"(?:\.\.\.|ENDING(?: IN)? |\b(?:TO|FROM) |\b(?:SAV|CHK|SAVINGS|CHECKING) [X*#]*)(\d{4})\b"
)


def cue_of_text(text: str) -> str | None:
    """`banking` is the weakest: it could be a transfer's leg, or any bill."""
    cue = next((cue for cue, pattern in _TEXT_CUES if pattern.search(text)), None)
    return cue or ("banking" if _BANKING.search(text) else None)


def cue_of_label(label: str) -> str | None:
    """The cue in a bank's own type and category, which count where the text has none."""
    return next((cue for cue, pattern in _LABEL_CUES if pattern.search(label)), None)


def named_accounts(text: str) -> set[str]:
    """The last four digits of the accounts that a transfer's text names."""
    return set(_NAMED_ACCOUNT.findall(text))
