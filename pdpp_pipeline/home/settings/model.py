"""The keys of pdpp.toml. docs/settings.md explains each."""

import re
from datetime import date
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from pdpp_pipeline.protocol.report import Limits

CONFIG_VERSION = 1
Seconds = Annotated[float, Meta(gt=0)]
Positive = Annotated[int, Meta(gt=0)]
CheckName = Literal[
    "values_match_schema",
    "required_present",
    "no_undeclared_fields",
    "fields_populated",
    "references_resolve",
    "records_accounted",
    "no_open_gaps",
    "source_totals",
    "volume_steady",
    "frozen_years_hold",
    "coverage_declared",
    "input_understood",
    "keys_distinct",
    "values_steady",
]
_LIMITS = Limits()
_PASSWORD_IN_URL = re.compile(r"://.*:.*@|password=")


class _Strict(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt key is an error, not a setting that is silently ignored."""


class Acceptance(_Strict, frozen=True):
    check: CheckName
    reason: Annotated[str, Meta(pattern=r"\S")]
    stream: str | None = None
    field: str | None = None
    id: str | None = None  # Of one gap, or of one source total.


class OwnerTotal(_Strict, frozen=True):
    stream: str
    year: Annotated[int, Meta(ge=1, le=9998)] | None = None
    count: int | None = None
    sum: int | float | None = None
    field: str | None = None
    where: dict[str, str | int | float | bool] = {}
    at_least: bool = False

    def __post_init__(self) -> None:
        if (self.count is None) == (self.sum is None) or (self.sum is None) != (self.field is None):
            raise ValueError("give either count, or sum and field")


class ConnectionSettings(_Strict, frozen=True):
    connector: str | None = None
    manifest: str | None = None
    command: list[str] | str | None = None
    cwd: str | None = None
    timezone: str = "UTC"
    streams: list[str] | None = None
    since: date | None = None
    freeze_years: bool = False
    schedule: str | None = None
    watch: bool = True
    imported: bool = False
    idle_timeout: Seconds = 15 * 60
    run_timeout: Seconds = 4 * 3600
    prompt_timeout: Seconds = 30 * 60
    max_line_bytes: Annotated[int, Meta(gt=0, le=2**30)] = _LIMITS.max_line_bytes
    max_depth: Annotated[int, Meta(ge=5, le=400)] = _LIMITS.max_depth
    max_bad_lines: Positive = _LIMITS.max_bad_lines
    logins_per_hour: Positive = 2
    logins_per_day: Positive = 5
    browser_cdp_url: str | None = None
    show_browser: bool = False
    secrets: list[str] = []
    options: dict[str, Any] = {}
    env: dict[str, str | int] = {}
    from_env: dict[str, str] = {}
    totals: list[OwnerTotal] = []
    accept: list[Acceptance] = []
    meanings: dict[str, dict[str, dict[str, Any] | bool]] = {}  # By stream. See docs/joins.md.

    def __post_init__(self) -> None:
        if (self.connector is None) == (self.manifest is None):
            raise ValueError("give either connector, or manifest and command")

    def acceptance(
        self, check: str, stream: str | None, field: str | None = None, id: str | None = None
    ) -> Acceptance | None:
        """An acceptance covers all that it does not narrow down."""
        for entry in self.accept:
            pairs = (entry.stream, stream), (entry.field, field), (entry.id, id)
            if entry.check == check and all(said in (None, found) for said, found in pairs):
                return entry
        return None

    @property
    def limits(self) -> Limits:
        return Limits(self.max_line_bytes, self.max_depth, self.max_bad_lines)


class ClusterSettings(_Strict, frozen=True):
    postgres: Annotated[str, Meta(pattern=r"^postgres(ql)?(\+psycopg2)?://")]
    redis: Annotated[str, Meta(pattern=r"^rediss?://")]
    storage: Annotated[str, Meta(pattern=r"^s3://[\w.-]+(/[\w.=-]+)*/?$")]
    s3_endpoint: Annotated[str, Meta(pattern=r"^https?://[^/]")] | None = None
    s3_region: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9-]*$")] = "us-east-1"
    lease_seconds: Annotated[float, Meta(ge=2, le=3600)] = 60
    max_runs: Positive = 8

    def __post_init__(self) -> None:
        for key in ("postgres", "redis", "s3_endpoint"):
            url = getattr(self, key) or ""
            if _PASSWORD_IN_URL.search(url):
                raise ValueError(f"{key} holds a password, which belongs in the environment")
            try:
                urlsplit(url).port  # noqa: B018
            except ValueError:
                raise ValueError(f"{key} has no valid host and port") from None


class HomeSettings(_Strict, frozen=True):
    version: int = CONFIG_VERSION
    notify: list[str] = []
    keep_days: Annotated[float, Meta(ge=0)] = 7
    profile: Literal["production", "development"] = "production"
    export_spans: list[Literal["otlp", "zipkin", "axiom"]] = []
    cluster: ClusterSettings | None = None
