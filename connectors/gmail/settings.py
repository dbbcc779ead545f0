"""What a run needs to reach the IMAP server."""

import os
import re
from typing import NamedTuple

from ..kit import Failure, Run

# Each variable, and another name under which it is accepted.
_CREDENTIALS = {"GMAIL_ADDRESS": "GMAIL_USER", "GOOGLE_APP_PASSWORD_PDPP": "GMAIL_APP_PASSWORD"}
_APP_PASSWORD_AS_SHOWN = re.compile(r"[a-z]{4}(\s+[a-z]{4}){3}")


class ImapSettings(NamedTuple):
    host: str
    port: int
    ca_file: str | None
    timeout_seconds: float
    slice_messages: int
    daily_megabytes: float


def take_imap_settings(run: Run) -> ImapSettings | None:
    """They leave `run.options`, where a change to one would have every export read again."""
    settings = ImapSettings(*(run.options.pop(f"imap_{n}", None) for n in ImapSettings._fields))
    return settings if run.options.pop("imap") else None


def read_credentials(run: Run) -> tuple[str, str]:
    """The address and the app password, which Google shows in four groups."""
    given = {
        name: os.environ.get(name) or os.environ.get(other, "")
        for name, other in _CREDENTIALS.items()
    }
    given |= run.credentials(*(name for name, value in given.items() if not value))
    address, password = (given[name].strip() for name in _CREDENTIALS)
    if _APP_PASSWORD_AS_SHOWN.fullmatch(password):
        password = "".join(password.split())
    if not all(text.isascii() and text.isprintable() for text in (address, password)):
        raise Failure(
            "credentials_invalid",
            "The address or the app password has a line break or a character outside ASCII. "
            "Give it again with `pdpp secret set`.",
            "refresh_credentials",
        )
    return address, password
