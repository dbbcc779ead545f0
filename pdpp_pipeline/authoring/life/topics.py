"""What the invented people talk about."""

import tomllib
from functools import cache
from pathlib import Path


@cache
def topics(setting: str) -> list[list[str]]:
    """Each is a title, then the turns of one exchange."""
    found: list[list[str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))[
        setting
    ]
    return found
