"""Imports Dagster's SQL storage without alembic, which then loads when it is first called.

It takes a twelfth of a small sync to load, and only the making of a database needs it.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

_STORAGE = "dagster._core.storage.sql"
_ITS_IMPORTS = [
    f"alembic.{name}"
    for name in ("command", "config", "runtime.environment", "runtime.migration", "script")
]


class _Deferred:
    """A function or a class that is not imported yet."""

    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._load()(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(), name)

    def _load(self) -> Any:
        return getattr(importlib.import_module(self._module), self._name)


class _DeferredModule(ModuleType):
    def __getattr__(self, name: str) -> _Deferred:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Deferred(self.__name__, name)


if "alembic" not in sys.modules:
    sys.modules.update({name: _DeferredModule(name) for name in _ITS_IMPORTS})
    try:
        importlib.import_module(_STORAGE)
    finally:
        for name in _ITS_IMPORTS:
            del sys.modules[name]
