"""A diagnosis. It holds names, counts, versions and positions, never a record's values."""

from typing import Literal, NamedTuple

from msgspec import Struct

Category = Literal[
    "schema_drift",
    "transform_bug",
    "webhook_contract_drift",
    "pagination_or_version_drift",
    "auth_or_config_drift",
    "sdk_drift",
    "protocol_violation",
    "platform_failure",
    "unknown",
]
Owner = Literal["connector", "runtime", "source"]


class Cause(NamedTuple):
    category: Category
    owner: Owner
    summary: str
    next_step: str  # {name} is the connection, and {run} the run.
    needs_owner: bool = False  # Nothing is broken: the data's owner has something to do.


class Evidence(Struct):
    kind: Literal["fault", "check", "span", "stderr", "peers", "history", "change"]
    text: str
    run_id: str | None = None
    line: int | None = None
    byte_offset: int | None = None
    field: str | None = None
    span: str | None = None  # Its id in `pdpp traceview`.

    @property
    def sentence(self) -> str:
        if self.byte_offset is None:
            return self.text
        line = f"line {self.line}, " if self.line else ""
        return f"{self.text} ({self.run_id}, {line}byte {self.byte_offset})"


class Diagnosis(Struct, kw_only=True):
    run_id: str
    category: Category | None  # None, like the owner, when nothing is wrong.
    owner: Owner | None
    summary: str
    evidence: list[Evidence] = []
    next_step: str
    reproduce: str | None = None
    agents_md: str | None = None
    last_good_run: str | None = None
    needs_owner: bool = False

    @property
    def blame(self) -> str:
        if self.needs_owner:
            return "yours to do"
        if self.category == "unknown":
            return f"look first at the {self.owner}"
        return f"owner: {self.owner}"
