"""Layer 1: the data against its manifest, over every row."""

from pdpp_pipeline.checks.drift import null_rate_jumps, nulls_of_one_type
from pdpp_pipeline.checks.findings import Outcome, Problem, first_places
from pdpp_pipeline.checks.stored import StoredStream
from pdpp_pipeline.home.text import counted

_WORDS = {
    "wrong_type": "does not fit its type",
    "bad_format": "has the wrong format",
    "bad_enum": "is not one of the allowed values",
    "out_of_range": "is out of range",
    "bad_contents": "has contents that break its schema",
    "other": "breaks its schema",
    "missing": "is missing",
    "null": "is null, which its schema does not allow,",
    "undeclared": "is sent but not declared",
    "emptied": "lost its value to an update",
    "duplicate_key": "is repeated",
}


def issues_of(stream: StoredStream, check: str) -> list[Problem]:
    """The files' issues, added up."""
    problems: dict[tuple[str, str], Problem] = {}
    for summary in stream.summaries:
        for issue in summary.issues:
            if issue.check == check:
                blank = Problem(issue.kind, "", 0, issue.field)
                problem = problems.setdefault((issue.field or "", issue.kind), blank)
                problem.count += issue.count
                problem.positions = first_places([*problem.positions, *issue.places])
                problem.by_year[summary.year] = problem.by_year.get(summary.year, 0) + issue.count
    for problem in problems.values():
        subject = "a key" if problem.field is None else problem.field
        problem.message = f"{subject} {_WORDS[problem.kind]} in {counted(problem.count, 'row')}"
    return [problems[key] for key in sorted(problems)]


def values_match_schema(stream: StoredStream) -> Outcome:
    return Outcome(issues_of(stream, "values_match_schema"))


def required_present(stream: StoredStream) -> Outcome:
    return Outcome(issues_of(stream, "required_present"))


def no_undeclared_fields(stream: StoredStream) -> Outcome:
    return Outcome(issues_of(stream, "no_undeclared_fields"))


def fields_populated(stream: StoredStream) -> Outcome:
    rows, declared = stream.rows, stream.declared
    empty = [field for field, filled in stream.filled.items() if rows and not filled]
    never = [
        Problem("never_populated", f"{field} has no value in {counted(rows, 'row')}", rows, field)
        for field in empty
        if field not in stream.newer_fields
    ]
    problems = [*null_rate_jumps(stream), *issues_of(stream, "fields_populated"), *never]
    told = {problem.field for problem in (*problems, *issues_of(stream, "required_present"))}
    problems += {p.field: p for p in nulls_of_one_type(stream) if p.field not in told}.values()
    sparse = {field for field in declared.fields if declared.is_sparse(field)}
    notes = [
        f"{problem.field} is empty, as the manifest allows."
        for problem in never
        if problem.field in sparse
    ]
    notes += [f"{field} is newer than the rows." for field in empty if field in stream.newer_fields]
    rates = {field: round(filled / rows, 4) for field, filled in stream.filled.items() if rows}
    return Outcome([p for p in problems if p.field not in sparse], notes, {"fill_rates": rates})
