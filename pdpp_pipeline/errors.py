"""Errors that the command line shows as a message, never as a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# By name, so that no command imports a library only to know its errors.
_STORAGE_FAILURES = {
    ("duckdb", "IOException"),
    ("internal", "DeltaError"),
    ("sqlite3", "OperationalError"),
    ("sqlalchemy", "OperationalError"),
}
_ADVICE = {  # By the system's own words, which every library passes on.
    "no space left|disk is full|quota exceeded": "Make room on the disk",
    "permission denied|not permitted|read-?only": "Check its owner and permissions",
    "too many open files": "Raise the limit with `ulimit -n`",
    "no such file|not a directory|is a directory|unable to open": "Check the path",
    "database is locked": "Wait until the other command has finished",
}


class PdppError(Exception):
    """Something went wrong while working. The message names the cause and the next step."""

    exit_code = 1


class UsageError(PdppError):
    """Wrong usage, settings or manifest. Nothing was started."""

    exit_code = 2


class NewerFormatError(UsageError):
    """A newer release wrote it. It must be neither read nor fixed."""


class BusyError(PdppError):
    """Another process is working on the same connection."""


class ReadOnlyError(BusyError):
    """The home cannot be changed. Those who only read go on, as when it is busy."""


class StorageError(PdppError):
    """A file could not be read or written."""


def explain(error: Exception) -> str:
    return _about_a_file(error, None) if isinstance(error, OSError) else str(error)


@contextmanager
def storage_errors(place: object) -> Iterator[None]:
    """Each library has its own error for a failed write, and few of them say where it was."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ConnectionError) or not _is_storage_failure(error):
            raise
        raise StorageError(_about_a_file(error, place)) from None


def advice_on(cause: object) -> str:
    """What to do about a failed read or write, as the start of a sentence."""
    if getattr(cause, "sqlite_errorname", None) == "SQLITE_IOERR_SHMSIZE":
        return "Make room if the disk is full"  # SQLite's text for that is only "disk I/O error".
    fitting = (advice for words, advice in _ADVICE.items() if re.search(words, str(cause), re.I))
    return next(fitting, "Check the disk")


def _is_storage_failure(error: Exception) -> bool:
    kinds = {(c.__module__.split(".")[0].lstrip("_"), c.__name__) for c in type(error).__mro__}
    return isinstance(error, OSError) or not kinds.isdisjoint(_STORAGE_FAILURES)


def _about_a_file(error: Exception, place: object) -> str:
    # SQLAlchemy's own text has the statement's values, and that of the error it wraps has none.
    cause = getattr(error, "strerror", None) or getattr(error, "orig", None) or error
    where = getattr(error, "filename", None) or (place and f"in {place}")
    return (
        f"A file could not be read or written: {' '.join(str(cause).split())}"
        f"{f' ({where})' if where else ''}. {advice_on(cause)}, and try again;"
        " what was recorded is finished by the next command."
    )
