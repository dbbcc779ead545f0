"""Every check that applies, for one connection."""

from collections.abc import Callable, Collection, Iterator

import duckdb

from pdpp_pipeline.checks import (
    completeness,
    gaps,
    keys,
    layer1,
    references,
    scale,
    totals,
    unrecognised,
    volume,
)
from pdpp_pipeline.checks.catalog import REBUILD
from pdpp_pipeline.checks.findings import Finding, Outcome, Problem, to_finding
from pdpp_pipeline.checks.stored import StoredConnection, StoredStream
from pdpp_pipeline.home.names import TRACE
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.runs.listeners import Observer
from pdpp_pipeline.runs.planning import wanted_streams
from pdpp_pipeline.runs.recovery import ready_for_audit
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import DamagedTable
from pdpp_pipeline.store.lake.layout import layout_of

# A function returns None where it has nothing to judge by.
STREAM_CHECKS: dict[str, Callable[[StoredStream], Outcome | None]] = {
    "values_match_schema": layer1.values_match_schema,
    "required_present": layer1.required_present,
    "no_undeclared_fields": layer1.no_undeclared_fields,
    "fields_populated": layer1.fields_populated,
    "references_resolve": references.references_resolve,
    "records_accounted": completeness.records_accounted,
    "no_open_gaps": gaps.no_open_gaps,
    "source_totals": totals.source_totals,
    "volume_steady": volume.volume_steady,
    "frozen_years_hold": completeness.frozen_years_hold,
    "coverage_declared": completeness.coverage_declared,
    "input_understood": unrecognised.input_understood,
    "keys_distinct": keys.keys_distinct,
    "values_steady": scale.values_steady,
}
# For what belongs to no stream. They are reported under the name _trace.
CONNECTION_CHECKS: dict[str, Callable[[StoredConnection], Outcome | None]] = {
    "records_accounted": completeness.stray_records,
    "no_open_gaps": gaps.stray_gaps,
    "source_totals": completeness.stray_totals,
}
# The stream `unrecognised` is healthy when it is empty or shrinks, so few checks suit it.
_FOR_UNRECOGNISED = (
    *("input_understood", "values_match_schema", "required_present"),
    *("records_accounted", "no_open_gaps", "coverage_declared"),
)


def checks_for(connection: Connection, stream: Stream) -> list[str]:
    """The checks that can apply to a stream. `source_totals` also needs a stated total."""
    if stream.x_pdpp_unrecognised:
        return list(_FOR_UNRECOGNISED)
    applies = {
        "references_resolve": bool(references.links_of(connection, stream.name)),
        "frozen_years_hold": completeness.has_frozen_years(stream, connection.settings),
        "input_understood": False,
        "values_steady": bool(scale.measured_columns(layout_of(stream))),
    }
    return [check for check in STREAM_CHECKS if applies.get(check, True)]


def audit(connection: Connection, streams: Collection[str] | None = None) -> list[Finding]:
    """What is stored now. A check with nothing to judge by is left out, never passed."""
    stored = StoredConnection(connection)
    name, settings = connection.name, connection.settings
    findings = [
        to_finding(name, settings, stream, check, outcome)
        for stream in wanted_streams(connection)
        if streams is None or stream in streams
        for check, outcome in _outcomes(stored.streams[stream])
    ]
    for check, judge in CONNECTION_CHECKS.items():
        if (outcome := judge(stored)) and outcome.problems:
            findings.append(to_finding(name, settings, TRACE, check, outcome))
    for absent in connection.manifest.unavailable_streams:
        outcome = Outcome(notes=[absent.reason], details={"available": False})
        finding = to_finding(name, settings, absent.name, "coverage_declared", outcome)
        finding.message = f"Not available from this source. {absent.reason}"
        findings.append(finding)
    return findings


def _outcomes(stream: StoredStream) -> Iterator[tuple[str, Outcome]]:
    damage: Exception | None = None
    outcomes = {}
    for check in checks_for(stream.connection, stream.declared):
        try:
            outcomes[check] = STREAM_CHECKS[check](stream)
        except (DamagedTable, duckdb.Error) as error:
            if isinstance(error, duckdb.Error) and not duck.means_damage(error):
                raise
            damage = damage or error
    if damage is not None:
        # DuckDB's messages can quote values, so only our own are passed on.
        cause = damage.cause if isinstance(damage, DamagedTable) else "a file is damaged"
        problem = Problem("damaged", f"the table cannot be read: {cause}", 1, next_step=REBUILD)
        outcomes["records_accounted"] = Outcome([problem])
    return ((check, outcome) for check, outcome in outcomes.items() if outcome is not None)


def audited(connection: Connection) -> list[Finding]:
    """The audit, for a caller that holds no lock. A changed manifest is met first."""
    with ready_for_audit(connection, Observer().warn):
        return audit(connection)
