"""`pdpp why-null`."""

import click
import msgspec

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.store.traces.store import Trace


@click.command("why-null")
@click.argument("table", metavar="NAME.STREAM")
@click.argument("field")
@json_option
@home_option
def why_null(table: str, field: str, as_json: bool) -> None:
    """Say why a field is null.

    It splits the nulls into absent, sent as null and rescued, names the run where they began and
    the other field that best predicts them, and points at sample lines.
    """
    from pdpp_pipeline.debugging import nulls
    from pdpp_pipeline.runs.recovery import ready_for_audit

    name, _, stream = table.partition(".")
    if not stream:
        raise UsageError(f"{table!r} is not of the form NAME.STREAM. `pdpp streams` lists them.")
    connection = common.named_connection(name)
    with ready_for_audit(connection, common.tell):
        report = nulls.why_null(connection, stream, field)
    if as_json:
        document = msgspec.to_builtins(report)
        for sample in document["samples"]:
            sample["trace"] = str(Trace(connection.home, sample["run_id"]).path)
        common.print_json(document)
        return
    say("\n".join([report.headline, *report.remarks]))
    if not report.nulls:
        return
    say()
    causes = [(c.replace("_", " "), getattr(report, c), text) for c, text in nulls.CAUSES.items()]
    common.print_table(["cause", "rows", "meaning"], causes)
    say()
    samples = [(s.cause.replace("_", " "), s.key, s.run_id, s.offset) for s in report.samples]
    common.print_table(["sample", "key", "run", "byte"], samples, colour=False)
    say(f"\n`pdpp show {table} KEY` prints the line behind a row.")
