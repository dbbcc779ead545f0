"""Whether a run can be attached to, and how much its consumers see. Only its owner decides."""

import os
import re
from itertools import islice
from typing import Any

from pdpp_pipeline.home.settings.model import HomeSettings
from pdpp_pipeline.runs.process.masking import Secrets

_LONGEST_TEXT = 200
_MOST_MEMBERS = 32
_MOST_NESTED = 8
_SEARCHED = 8192  # A secret that begins in the part which is shown ends within this.
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_STAND_INS = {
    str: "<string>",
    int: "<integer>",
    float: "<number>",
    bool: "<boolean>",
    list: "<array>",
    dict: "<object>",
    type(None): None,
}


def is_enabled(settings: HomeSettings) -> bool:
    switch = os.environ.get("PDPP_DEBUG")
    return switch == "1" if switch else settings.profile == "development"


class Policy:
    """Everything that a connector said passes through here on its way into an event."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.shows_values = os.environ.get("PDPP_DEBUG_VALUES") == "1"

    def name(self, text: object) -> str:
        """A field, a stream or a reason. Anything but a plain word may be a value."""
        is_shown = isinstance(text, str) and (self.shows_values or _WORD.fullmatch(text))
        return self._text(str(text)) if is_shown else "<name>"

    def value(self, value: Any, depth: int = 2) -> Any:
        """Its type alone, or else a small copy without secrets."""
        if not self.shows_values or value is None or (not depth and type(value) in (dict, list)):
            return _STAND_INS.get(type(value), "<number>")
        if isinstance(value, dict):
            members = islice(value.items(), _MOST_NESTED)
            return {self._text(key): self.value(item, depth - 1) for key, item in members}
        if isinstance(value, list):
            return [self.value(item, depth - 1) for item in value[:_MOST_NESTED]]
        text = self._text(str(value))
        return value if isinstance(value, int | float) and text == str(value) else text

    def record(self, data: dict[str, Any], declared: dict[str, Any]) -> dict[str, Any]:
        return {
            field if field in declared else self.name(field): self.value(value, 1)
            for field, value in islice(data.items(), _MOST_MEMBERS)
        }

    def _text(self, text: str) -> str:
        masked = self._secrets.mask_text(text[:_SEARCHED])
        return masked if len(masked) <= _LONGEST_TEXT else f"{masked[:_LONGEST_TEXT]}…"
