"""Masks credentials in content that no rule has vouched for: settings, and unrecognised parts."""

import re
from collections.abc import Iterable
from functools import cache

MASK = "[secret]"
_SECRET_WORDS = (
    r"token|secret|passw(?:or)?d|passphrase|credentials?|cookies?|authorization|bearer"
    r"|(?:api|access|private|secret|signing|license|ssh)[-_ ]?key"
)
_SECRET_NAME = rf"(?i:{_SECRET_WORDS})(?![a-z])|(?i:(?:^|[-_.])(?:key|pat|pass|pwd|auth|dsn)$)"
_SECRET_FILE = (
    r"(?i)(?:^|[/._ -])(?:auth|oauth|credentials?|secrets?|tokens?|passwords?|cookies?|netrc|npmrc"
    r"|env|id_rsa|id_ed25519|pem|key|p12|pfx|kdbx)(?:[._ -][^/]*)?$"
)
# Each pattern's one group, if it has one, is the context that stays.
_SECRET_TEXTS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"(?<![\w-])(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|npm_|AIza|ya29\.)"
    r"(?=[\w.-]{0,200}[0-9A-Z])[\w.-]{12,}",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"(hooks\.slack\.com/\w+/)[\w/]+",
    r"(\b(?:Bearer|Authorization: *(?:Basic|token)) +)[\w.~+/=-]{8,}",
    r"(://[^\s/:@]*:)[^\s/@]+(?=@)",
    rf"((?i:{_SECRET_WORDS}|[?&_]key)[\"']? *[=:] *)"
    r"(?:\"[^\"\n]+\"|'[^'\n]+'|(?!Bearer\b|Basic\b|token\b|\[secret\])[^\s\"'&,;)]+)",
    rf"(--[\w-]{{0,40}}(?i:{_SECRET_WORDS}) +)[^\s\"'-][^\s\"']*",
)
_compiled = cache(re.compile)  # Most runs mask nothing, and need not pay for these patterns.


def is_secret_name(name: str) -> bool:
    """Whether a key or a variable of this name holds a credential."""
    return bool(_compiled(_SECRET_NAME).search(name))


def is_secret_file(name: str) -> bool:
    return bool(_compiled(_SECRET_FILE).search(name))


def redact(value: object, known: Iterable[str] = ()) -> object:
    """A copy of a JSON value without `known` secrets, or what is named or spelled like one."""
    if isinstance(value, str):
        for secret in known:
            value = value.replace(secret, MASK)
        for pattern in map(_compiled, _SECRET_TEXTS):
            value = pattern.sub(rf"\1{MASK}" if pattern.groups else MASK, value)
        return value
    if isinstance(value, dict):
        return {redact(name, known): redact_entry(name, v, known) for name, v in value.items()}
    if isinstance(value, list | tuple):
        # In a command line, a secret follows the flag that names it.
        flags = ["", *(v if isinstance(v, str) and v.startswith("-") else "" for v in value)]
        return [redact_entry(flag, v, known) for flag, v in zip(flags, value, strict=False)]
    return value


def redact_entry(name: object, value: object, known: Iterable[str] = ()) -> object:
    """`redact`, for a value that stands under `name`."""
    # A number can be a password, but under any other such name it is a count or a limit.
    is_count = isinstance(value, int | float) and "pass" not in str(name).lower()
    if value and value is not True and not is_count and is_secret_name(str(name)):
        return MASK
    return redact(value, known)
