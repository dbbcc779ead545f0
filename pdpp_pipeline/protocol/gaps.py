"""The gaps that one run leaves: skips, details not fetched, and periods not covered."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from pdpp_pipeline.protocol import messages as wire
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.report import Position, Report, Said

_MESSAGE_CHARS = 1000
_DAWN = datetime.min.replace(tzinfo=UTC)


class Gap(msgspec.Struct, omit_defaults=True):
    kind: Literal["skip", "detail", "coverage", "period"]
    stream: str | None
    reason: str
    at: Position
    recovery_hint: str = "unknown"
    retryable: bool = False
    message: str | None = None
    record_key: str | None = None
    parent_stream: str | None = None
    ground: str | None = None
    locator: str | None = None
    time_range: wire.TimeRange | None = None
    continues: bool = False  # The connector goes on from its cursor by itself.
    detail_locator: Any = None
    list_cursor: Any = None
    count: int = 1

    @property
    def id(self) -> str:
        """The same for every sighting of the same missing thing."""
        place = [self.record_key, self.parent_stream, self.ground, self.locator, self.time_range]
        if self.kind == "detail" and self.record_key is not None:
            identity: list[Any] = [self.stream, place]  # Its reason may differ from try to try.
        elif self.kind == "detail" and self.detail_locator is not None:
            identity = [self.stream, place, self.detail_locator]
        else:
            vague = not any(place) and not self.continues
            identity = [self.stream, place, self.reason, self.message if vague else None]
        encoded = msgspec.json.encode([self.kind, identity], order="deterministic")
        return f"gap_{hashlib.sha256(encoded).hexdigest()[:16]}"


def gaps_of(manifest: Manifest, start: wire.Start, report: Report) -> list[Gap]:
    sightings = [
        *(_from_skip(skip) for skip in report.skips),
        *_detail_gaps(manifest, report),
        *unaccounted_details(manifest, report),
        *_uncovered_periods(start, report),
    ]
    gaps: dict[str, Gap] = {}
    for gap in sightings:
        if (first := gaps.setdefault(gap.id, gap)) is not gap:
            first.count += 1
    return list(gaps.values())


def unaccounted_details(manifest: Manifest, report: Report) -> Iterator[Gap]:
    """Required keys that were neither hydrated nor reported with a matching DETAIL_GAP."""
    reported = {
        (gap.stream, str(gap.record_key), gap.parent_stream) for _, gap in report.detail_gaps
    }
    hydrated = _hydrated(report)
    for at, coverage in report.coverage:
        stream, parent = coverage.stream, coverage.state_stream
        parents = [parent] if len(manifest.streams[stream].parents) > 1 else [parent, None]
        gap_keys = {str(key) for key in coverage.gap_keys}
        for key in map(str, coverage.required_keys):
            explained = key in gap_keys and any((stream, key, p) in reported for p in parents)
            if not explained and (stream, key, parent) not in hydrated:
                yield Gap(
                    "coverage",
                    stream,
                    "detail_not_fetched",
                    at,
                    recovery_hint="retry_by_runtime",
                    retryable=True,
                    record_key=key,
                    parent_stream=parent,
                )


def _hydrated(report: Report) -> set[tuple[str, str, str]]:
    return {
        (coverage.stream, str(key), coverage.state_stream)
        for _, coverage in report.coverage
        for key in coverage.hydrated_keys
    }


def _retryable(hint: wire.Action | wire.Hint | None, stated: bool | None) -> bool:
    if isinstance(hint, wire.Hint) and hint.retryable is not None:
        return hint.retryable
    return wire.action_of(hint, stated) == "retry_by_runtime" if stated is None else stated


def _optional_text(value: object) -> str | None:
    return str(value) if isinstance(value, str | int) else None


def _from_skip(said: Said[wire.Skip]) -> Gap:
    at, skip = said
    continues = skip.continuation is not None
    key = skip.record_key
    if key is None and isinstance(skip.diagnostics, dict):
        key = skip.diagnostics.get("id")  # Where the reference's connectors name the record.
    return Gap(
        "period" if skip.time_range else "skip",
        skip.stream,
        skip.reason or "unspecified",
        at,
        recovery_hint=wire.action_of(skip.recovery_hint, continues or None),
        retryable=_retryable(skip.recovery_hint, continues or None),
        message=skip.message[:_MESSAGE_CHARS] if skip.message else None,
        record_key=_optional_text(key),
        ground=skip.ground,
        locator=_optional_text(skip.locator),
        time_range=skip.time_range,
        continues=continues,
    )


def _detail_gaps(manifest: Manifest, report: Report) -> Iterator[Gap]:
    recovered_at = {(r.stream, str(r.record_key)): at for at, r in report.recovered}
    for at, gap in report.detail_gaps:
        if recovered_at.get((gap.stream, str(gap.record_key)), at) > at:
            continue
        error = gap.last_error.get("message") if type(gap.last_error) is dict else gap.last_error
        several_parents = len(manifest.streams[gap.stream].parents) > 1
        yield Gap(
            "detail",
            gap.stream,
            gap.reason or "detail_not_fetched",
            at,
            recovery_hint=wire.action_of(gap.recovery_hint, gap.retryable),
            retryable=_retryable(gap.recovery_hint, gap.retryable),
            message=error[:_MESSAGE_CHARS] if isinstance(error, str) else None,
            record_key=_optional_text(gap.record_key),
            parent_stream=gap.parent_stream if several_parents else None,
            detail_locator=gap.detail_locator,
            list_cursor=gap.list_cursor,
        )


def _uncovered_periods(start: wire.Start, report: Report) -> Iterator[Gap]:
    """What was asked for, less the periods that the connector says it covered."""
    for scope in start.scope.streams:
        stated = [
            (at, covered.time_range)
            for at, covered in report.covered
            if covered.time_range and covered.stream in (None, scope.name)
        ]
        if scope.time_range is None or not stated:
            continue
        for hole in holes(scope.time_range, [period for _, period in stated]):
            message = "The source gave a shorter period than was asked for."
            yield Gap(
                "period",
                scope.name,
                "period_not_covered",
                stated[0][0],
                recovery_hint="manual_action_required",
                message=message,
                time_range=hole,
            )


def holes(wanted: wire.TimeRange, covered: list[wire.TimeRange]) -> list[wire.TimeRange]:
    """The parts of `wanted` outside `covered`. An open end of `wanted` asks for nothing more."""
    inside = sorted(filter(wanted.overlaps, covered), key=lambda period: period.bounds[0] or _DAWN)
    if not inside:
        return [wanted]
    found = []
    reached = wanted.since or inside[0].since
    for period in inside:
        rest = wire.TimeRange(since=reached)
        if reached and not wire.TimeRange(since=period.since).contains(rest):
            found.append(wire.TimeRange(reached, period.since))
        if period.until is None:
            return found
        if rest.overlaps(period):
            reached = period.until
    rest = wire.TimeRange(reached, wanted.until)
    return [*found, rest] if wanted.until and rest.overlaps(rest) else found
