"""The Python API. What `__all__` lists is public, and docs/python-api.md describes it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pdpp_pipeline.api.adding import Added, add, set_options
    from pdpp_pipeline.api.auditing import Finding, audit
    from pdpp_pipeline.api.importing import FoundExport, Imported, import_exports
    from pdpp_pipeline.api.reader import (
        Change,
        Changes,
        Coverage,
        Event,
        Expired,
        Field,
        Hit,
        Hits,
        OpenGap,
        Page,
        Reader,
        Schema,
        Spending,
        StreamInfo,
        Timeline,
    )
    from pdpp_pipeline.api.syncing import Synced, sync
    from pdpp_pipeline.api.validating import pandera_schema

from pdpp_pipeline.errors import BusyError, PdppError, UsageError

__all__ = [
    "Added",
    "BusyError",
    "Change",
    "Changes",
    "Coverage",
    "Event",
    "Expired",
    "Field",
    "Finding",
    "FoundExport",
    "Hit",
    "Hits",
    "Imported",
    "OpenGap",
    "Page",
    "PdppError",
    "Reader",
    "Schema",
    "Spending",
    "StreamInfo",
    "Synced",
    "Timeline",
    "UsageError",
    "add",
    "audit",
    "import_exports",
    "pandera_schema",
    "set_options",
    "sync",
]
_MODULES = {  # The rest is in `reader`.
    **dict.fromkeys(("Added", "add", "set_options"), "adding"),
    **dict.fromkeys(("Finding", "audit"), "auditing"),
    **dict.fromkeys(("Synced", "sync"), "syncing"),
    **dict.fromkeys(("FoundExport", "Imported", "import_exports"), "importing"),
    "pandera_schema": "validating",
}


def __getattr__(name: str) -> Any:
    """Each part loads on first use, so that a command pays only for its own."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'reader')}"), name)


def __dir__() -> list[str]:
    return __all__
