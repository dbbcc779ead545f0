"""How a run differs from the last good one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pdpp_pipeline.runs.spans.model import API_VERSION
from pdpp_pipeline.runs.spans.store import read_spans
from pdpp_pipeline.store.traces.store import Trace

_MOST_NAMED = 8


@dataclass(frozen=True)
class Changes:
    connector: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    runtime: list[str] = field(default_factory=list)
    api: list[str] = field(default_factory=list)
    schemas: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # Names alone: the values are private.

    def sentences(self) -> Iterator[str]:
        for what, changed in (
            ("The connector's version", self.connector),
            ("The connector's dependencies", self.dependencies),
            ("The runtime's dependencies", self.runtime),
            ("The API version", self.api),
            ("The manifest's fields", self.schemas),
            ("The options", self.options),
        ):
            more = f", and {len(changed) - _MOST_NAMED} more" * (len(changed) > _MOST_NAMED)
            if changed:
                yield f"{what} changed: {', '.join(changed[:_MOST_NAMED])}{more}."


def changes_between(good: Trace, bad: Trace) -> Changes:
    before, after = good.notes().dependencies, bad.notes().dependencies

    def versions(side: str) -> list[str]:
        """A package that was only added broke nothing. An imported trace knows of none."""
        now = after.get(side)
        return [
            f"{name} {version} to {now.get(name, 'absent')}"
            for name, version in before.get(side, {}).items()
            if now is not None and name != "manifest" and now.get(name) != version
        ]

    return Changes(
        connector=_step(good.manifest.version or "none", bad.manifest.version or "none"),
        dependencies=versions("connector"),
        runtime=versions("runtime"),
        api=_step(_api_version(good), _api_version(bad)),
        schemas=_differing(_fields(good), _fields(bad)),
        options=_differing(good.start.connector_options, bad.start.connector_options),
    )


def _step(before: str, after: str) -> list[str]:
    return [f"{before} to {after}"] if before and after and before != after else []


def _api_version(trace: Trace) -> str:
    seen: Iterable[Any] = (span.attributes.get(API_VERSION) for span in read_spans(trace))
    return " and ".join(sorted({str(version) for version in seen if version}))


def _fields(trace: Trace) -> dict[str, Any]:
    return {
        f"{stream.name}.{name}": (schema, name in stream.required)
        for stream in trace.manifest.streams.values()
        for name, schema in stream.fields.items()
    }


def _differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
