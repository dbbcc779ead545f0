"""The ordinary ways in which a run fails. They end in DONE `failed`, with no traceback."""

from typing import Literal

Hint = Literal[
    "retry_by_runtime",
    "retry_on_connector_upgrade",
    "refresh_credentials",
    "manual_action_required",
    "update_selector",
    "upstream_unblock",
    "not_retriable",
    "unknown",
]


class Failure(Exception):
    """`message` reaches logs: it gives cause, place and next step, and no record values."""

    def __init__(self, code: str, message: str, hint: Hint = "manual_action_required") -> None:
        super().__init__(code, message, hint)
        self.code, self.message, self.hint = code, message, hint

    def __str__(self) -> str:
        return self.message


class InputError(Failure):
    """One of the owner's files cannot be used. The files beside it still can."""

    def __init__(self, code: str, place: str, problem: str) -> None:
        super().__init__(code, f"{place}: {problem}")
        self.args = (code, place, problem)
        self.place = place


def cut_off(place: str, where: str = "early") -> InputError:
    return InputError(
        "cut_off_input", place, f"the file is cut off: it ends {where}. Download or copy it again."
    )


def unreadable(place: str, error: OSError) -> InputError:
    return InputError(
        "unreadable_input",
        place,
        f"cannot be read ({error.strerror}). Make it readable, or move it away.",
    )
