"""Each check in words: what it promises, what its failure means, and what to do then."""

from typing import Literal

import msgspec

Severity = Literal["error", "warn"]


class Check(msgspec.Struct, frozen=True):
    severity: Severity
    promise: str
    meaning: str  # Starts the message of a failure. Empty where each problem is a sentence.
    next_step: str  # {name} is the connection; {stream}, {field} and {id} are the problem's.


UPDATE_CONNECTOR = "Update or correct the connector, then run `pdpp sync {name} --full`."
REBUILD = "The traces still hold every record. Run `pdpp rebuild {name}` to make the table again."

CHECKS = {
    "values_match_schema": Check(
        "error",
        "Every value has the type, format, enum value and range that the manifest declares.",
        "Some values are not in the form that the connector declares",
        "The values are kept: one that does not fit its column is in the row's _rescued. The source"
        f" may have changed its format. {UPDATE_CONNECTOR}",
    ),
    "required_present": Check(
        "error",
        "No required field is missing, or null where the schema allows no null.",
        "Some records came without a value that they must have",
        f"The connector may no longer find the field in its source. {UPDATE_CONNECTOR}",
    ),
    "no_undeclared_fields": Check(
        "warn",
        "The data has no field that the manifest lacks.",
        "Some data has no column yet",
        "Nothing is lost: the values are in each row's _rescued. Declare the fields in the"
        " connector's manifest, and they become columns in the old rows too.",
    ),
    "fields_populated": Check(
        "warn",
        "Every declared field has values, and none has lost them.",
        "Values may be missing",
        "Compare one such row with the source. If the value is there, update the connector and sync"
        " with --full. If it is rightly empty, run"
        " `pdpp accept {name} fields_populated --stream {stream} --field {field} --reason WHY`.",
    ),
    "references_resolve": Check(
        "warn",
        "Every foreign key points at a row.",
        "Some rows refer to records that are not here",
        "Collect the missing records: add the export that holds them, or run"
        " `pdpp sync {name} --full`. If the source has deleted them, run"
        " `pdpp accept {name} references_resolve --stream {stream} --field {field} --reason WHY`.",
    ),
    "records_accounted": Check(
        "error",
        "No record was rejected, and the counts of trace and table agree.",
        "The table does not hold all that the connector sent",
        f"Rejected records are kept in {{name}}._rejected. {UPDATE_CONNECTOR}",
    ),
    "no_open_gaps": Check(
        "error",
        "No skip, detail gap or uncovered period is open.",
        "",
        "`pdpp gaps {name}` lists each gap, and what to do about it.",
    ),
    "source_totals": Check(
        "error",
        "What landed agrees with every count, sum and balance that the source gave.",
        "Records may be missing or doubled",
        "Run `pdpp sync {name} --full` to collect everything again. If it stays, the connector"
        " loses or doubles records. `pdpp totals {name}` shows each total.",
    ),
    "volume_steady": Check(
        "warn",
        "The connection has rows, its cursor advances, and no full collection lacks earlier keys.",
        "The source may have more than is being collected",
        "The rows are kept, and listed in {name}.{stream}__missing. Check the connector's input and"
        " date range. If the source has dropped them, run"
        " `pdpp accept {name} volume_steady --stream {stream} --reason WHY`.",
    ),
    "frozen_years_hold": Check(
        "error",
        "No frozen year has changed.",
        "A year that was taken as final has changed",
        "The earlier rows are kept in {name}.{stream}__versions. The year freezes again after two"
        " runs that agree, or thawing it acknowledges the change: `pdpp thaw {name} {id}`.",
    ),
    "coverage_declared": Check(
        "warn",
        "The manifest says what the stream leaves out of the source.",
        "The source may have data that this connector never collects",
        "The connector's author should add a coverage_statement to the stream in the manifest.",
    ),
    "input_understood": Check(
        "warn",
        "The connector has a rule for every part of its input.",
        "The connector met parts of its input that it does not know",
        "They are listed in {name}.{stream}, with their words and amounts. Update the connector,"
        " and the next sync moves what it has learnt to the right table. If you do not need one,"
        " run `pdpp accept {name} input_understood --field {field} --reason WHY`.",
    ),
    "keys_distinct": Check(
        "warn",
        "No two different records share a key.",
        "Records are hidden by others that have the same key",
        "The hidden ones are kept in {name}.{stream}__versions. Give the stream a key that tells"
        " them apart, in the connector or in its manifest's primary_key, then run"
        " `pdpp sync {name} --full`.",
    ),
    "values_steady": Check(
        "warn",
        "No numeric field changes its scale from one run to the next.",
        "A unit may have changed, as when cents become dollars",
        "Do not trust sums of that field yet. Compare a new row with the source. If the unit has"
        " changed, convert it in the connector and sync with --full. If the values are right, run"
        " `pdpp accept {name} values_steady --stream {stream} --field {field} --id {id}"
        " --reason WHY`.",
    ),
}
