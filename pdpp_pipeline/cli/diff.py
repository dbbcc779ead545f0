"""`pdpp diff`."""

from functools import partial

import click
import msgspec

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option, say
from pdpp_pipeline.cli.replay import locate_trace
from pdpp_pipeline.debugging.comparison import (
    Parting,
    ReadFrom,
    RecordDifference,
    compare_records,
    first_parting,
)
from pdpp_pipeline.store.traces.store import RUN_ID, Trace, file_chunks

_CHANGES = ("same", "changed", "only_first", "only_second")


@click.command()
@click.argument("sent")
@click.argument("received")
@click.option("--records/--bytes", default=None, help="The default is by record for two runs' ids.")
@json_option
@home_option
def diff(sent: str, received: str, records: bool | None, as_json: bool) -> None:
    """Show the first byte and record where two traces part.

    Each is a file or a run's id. Exits with 1 on a difference.
    """
    readers = _reader(sent), _reader(received)
    if records or (records is None and RUN_ID.fullmatch(sent) and RUN_ID.fullmatch(received)):
        difference = compare_records(*readers)
        differs, document = bool(difference.first), msgspec.to_builtins(difference)
        show = partial(_show_records, difference)
    else:
        parting = first_parting(*readers)
        differs, document = parting is not None, msgspec.to_builtins(parting) or {}
        show = partial(_show_parting, parting)
    common.print_json({"identical": not differs, **document}) if as_json else show()
    common.finish(common.FAILED if differs else common.OK)


def _reader(name: str) -> ReadFrom:
    source = locate_trace(name)
    return source.chunks if isinstance(source, Trace) else partial(file_chunks, source)


def _show_parting(parting: Parting | None) -> None:
    if parting is None:
        say("The traces are the same, byte for byte.")
        return
    say(
        f"They part at byte {parting.byte_offset}, on line {parting.line},"
        f" at record {parting.record}."
    )
    say(f"  both:     {parting.before!r}")
    for label, side in (("sent:", parting.sent), ("received:", parting.received)):
        about = " ".join(str(word) for word in (side.type, side.stream, side.key) if word)
        say(f"  {label:10}{'(it ends here)' if side.has_ended else repr(side.after)}  {about}")


def _show_records(difference: RecordDifference) -> None:
    rows = [(s, *(counts.get(c, 0) for c in _CHANGES)) for s, counts in difference.counts.items()]
    common.print_table(["stream", *_CHANGES], rows)
    for change in difference.first:
        fields = f": {', '.join(change.fields)}" if change.fields else ""
        say(f"{change.change} {change.stream} {change.key}{fields}")
