"""What the engine reads of the audit, which it may not import and so is handed."""

from collections.abc import Sequence
from typing import Protocol

from pdpp_pipeline.store.ledger.streams import Place


class Problem(Protocol):
    kind: str
    message: str
    count: int
    field: str | None
    positions: list[Place]


class Finding(Protocol):
    stream: str
    check: str
    next_step: str | None

    @property
    def is_error(self) -> bool: ...

    @property
    def problems(self) -> Sequence[Problem]: ...
