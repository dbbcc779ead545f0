"""How a connection looks in Dagster: source -> raw trace -> streams, and their checks."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import dagster as dg

from pdpp_pipeline.checks.audit import CONNECTION_CHECKS, checks_for
from pdpp_pipeline.checks.completeness import coverage_text, has_frozen_years
from pdpp_pipeline.checks.findings import CHECKS
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.names import TRACE, table_name
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.text import markdown_text
from pdpp_pipeline.home.web_address import page_url
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.runs.inputs import reads_files
from pdpp_pipeline.runs.planning import wanted_streams
from pdpp_pipeline.runs.policy import policy_seconds
from pdpp_pipeline.runs.schedule import longest_interval
from pdpp_pipeline.store.lake.layout import Column, layout_of
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.streams import stream_facts
from pdpp_pipeline.store.ledger.totals import totals_revisions
from pdpp_pipeline.store.trust import trust_of

SOURCE = "_source"
TRACE_CHECKS = [check for check in CONNECTION_CHECKS if check != "source_totals"]
_USUAL_FIRST_YEAR, _EARLIEST_YEAR = 2000, 1970
_SQL_TYPES = {
    "string": "VARCHAR",
    "integer": "BIGINT",
    "number": "DOUBLE",
    "boolean": "BOOLEAN",
    "date-time": "TIMESTAMPTZ",
    "date": "DATE",
    "json": "JSON",
}
_SYSTEM_COLUMNS = [
    dg.TableColumn("_key", "VARCHAR", "The record's canonical key."),
    dg.TableColumn("_run_id", "VARCHAR", "The run that sent this version."),
    dg.TableColumn("_offset", "BIGINT", "Where its line starts in that run's trace."),
    dg.TableColumn("_emitted_at", "TIMESTAMPTZ", "When the connector sent it."),
    dg.TableColumn("_rescued", "JSON", "Undeclared fields, and values that did not fit."),
]


@dataclass(frozen=True)
class Blueprint:
    connection: Connection
    streams: dict[str, Stream]
    years: range  # Those that have a partition.
    with_totals: frozenset[str]

    @classmethod
    def of(cls, connection: Connection, from_year: int | None = None) -> "Blueprint":
        with open_ledger(connection.home, connection.name) as ledger:
            facts, stated = stream_facts(ledger), totals_revisions(ledger)
        held = [year for f in facts.values() for year in f.by_year if year >= _EARLIEST_YEAR]
        # A live source may have years that no run has asked for yet. Files have what they have.
        since = connection.settings.since
        usual = [max(since.year, _EARLIEST_YEAR) if since else _USUAL_FIRST_YEAR]
        usual = [] if held and reads_files(connection) else usual
        this_year = system_clock().year
        first = min([*usual, *held, from_year or this_year, this_year])
        streams = {name: connection.manifest.streams[name] for name in wanted_streams(connection)}
        # Only a run shows whether its connector states totals.
        with_totals = {
            *(stated if facts else streams),
            *(t.stream for t in connection.settings.totals),
        }
        return cls(connection, streams, range(first, this_year + 1), frozenset(with_totals))

    def key(self, stream: str) -> dg.AssetKey:
        return dg.AssetKey([self.connection.name, table_name(stream)])

    @property
    def source_key(self) -> dg.AssetKey:
        return dg.AssetKey([self.connection.name, SOURCE])

    @property
    def trace_key(self) -> dg.AssetKey:
        return dg.AssetKey([self.connection.name, TRACE])

    def source_spec(self) -> dg.AssetSpec:
        """Only a sync that did not fail touches it, so a backfill cannot fake its freshness."""
        manifest = self.connection.manifest
        absent = [
            f"- **{markdown_text(stream.name)}** is not available. {markdown_text(stream.reason)}"
            for stream in manifest.unavailable_streams
        ]
        return dg.AssetSpec(
            self.source_key,
            description="\n\n".join([markdown_text(manifest.display_name), *absent]),
            group_name=self.connection.name,
            metadata={"connector": manifest.key, "version": manifest.version, **self._about()},
            freshness_policy=self._freshness(),
        )

    def asset_specs(self) -> list[dg.AssetSpec]:
        name = self.connection.name
        partitions = dg.TimeWindowPartitionsDefinition(
            start=str(self.years.start), fmt="%Y", cron_schedule="0 0 1 1 *", end_offset=1
        )
        trace = dg.AssetSpec(
            self.trace_key,
            deps=[self.source_key],
            description=f"All that the connector sent, byte for byte. Query it as `{name}._trace`.",
            group_name=name,
            kinds={"parquet"},
            metadata=self._about(),
            skippable=True,
        )
        streams = [
            dg.AssetSpec(
                self.key(stream.name),
                deps=[self.trace_key],
                description=_description(self.connection, stream),
                group_name=name,
                kinds={"deltalake"},
                skippable=True,
                partitions_def=partitions if stream.consent_time_field else None,
                metadata={
                    "dagster/column_schema": column_schema(stream),
                    "dagster/table_name": f"{name}.{table_name(stream.name)}",
                    "semantics": "append_only" if stream.append_only else "mutable_state",
                    **self._about(stream.name),
                },
            )
            for stream in self.streams.values()
        ]
        return [trace, *streams]

    def check_specs(self) -> list[dg.AssetCheckSpec]:
        """Only those that apply: one with no result would leave the asset's health unknown."""
        pairs = [(self.trace_key, check) for check in TRACE_CHECKS]
        pairs += [
            (self.key(stream.name), check)
            for stream in self.streams.values()
            for check in checks_for(self.connection, stream)
            if check != "source_totals" or stream.name in self.with_totals
        ]
        return [
            dg.AssetCheckSpec(c, asset=key, description=f"To pass: {CHECKS[c].promise}")
            for key, c in pairs
        ]

    def _about(self, stream: str | None = None) -> dict[str, Any]:
        url = page_url(self.connection.home, self.connection.name, stream)
        return {"trust": self._trust, "sandbox": dg.MetadataValue.url(url)}

    @cached_property
    def _trust(self) -> str:
        return trust_of(self.connection).summary

    def _freshness(self) -> dg.FreshnessPolicy | None:
        stale = policy_seconds(self.connection, "maximum_staleness_seconds") or 0
        window = max(
            timedelta(seconds=stale), 2 * (longest_interval(self.connection) or timedelta())
        )
        if not window:
            return None
        return dg.FreshnessPolicy.time_window(fail_window=max(window, timedelta(minutes=10)))


def column_schema(stream: Stream) -> dg.TableSchema:
    def describe(column: Column) -> dg.TableColumn:
        said = stream.fields[column.field].get("description")
        kind = _SQL_TYPES[column.kind] + ("[]" if column.is_list else "")
        return dg.TableColumn(column.name, kind, markdown_text(said) if said else None)

    return dg.TableSchema([*map(describe, layout_of(stream).columns), *_SYSTEM_COLUMNS])


def _description(connection: Connection, stream: Stream) -> str:
    parts = [stream.description or f"The stream {stream.name}.", coverage_text(stream)]
    text = "\n\n".join(map(markdown_text, parts))
    if has_frozen_years(stream, connection.settings):
        job = f"{connection.name}_thaw"
        link = f"[{job}](/locations/pdpp/jobs/{job}/playground)"
        text += f"\n\nTo open a frozen year, launch {link}."
    return text
