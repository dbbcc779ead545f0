"""Errors that the command line shows as a message, never as a traceback."""


class PdppError(Exception):
    """Something went wrong while working. The message names the cause and the next step."""

    exit_code = 1


class UsageError(PdppError):
    """Wrong usage, settings or manifest. Nothing was started."""

    exit_code = 2


class BusyError(PdppError):
    """Another process is working on the same connection."""


def explain(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    place = f" ({error.filename})" if error.filename else ""
    return (
        f"A file could not be read or written: {error.strerror or error}{place}. Mend that and"
        " try again; what was recorded is finished by the next command."
    )
