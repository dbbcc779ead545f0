"""`pdpp search`."""

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--in", "within", multiple=True, metavar="NAME[.STREAM]", help="Search only here. Repeatable."
)
@click.option("--limit", type=click.IntRange(min=1), default=20, show_default=True)
@json_option
@home_option
def search(text: tuple[str, ...], within: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search every connection, blind to case and accents.

    A record must have all the words. '"two words"' is a phrase, and 'word*' a prefix. The index is
    first brought up to date.
    """
    from pdpp_pipeline.reading.scope import Scope, streams_of
    from pdpp_pipeline.reading.search import search as ranked

    if within:
        streams, status = Scope(common.current_home()).streams(within), common.OK
    else:
        connections, status = common.usable_connections(())
        streams = [stream for connection in connections for stream in streams_of(connection)]
    hits = ranked(streams, " ".join(text), limit, common.tell)
    if as_json:
        common.print_json(hits)
    elif hits:
        rows = [(f"{hit.connection}.{hit.stream}", hit.key, hit.snippet) for hit in hits]
        common.print_table(["stream", "key", "snippet"], rows, colour=False)
    else:
        common.say("Nothing was found.")
    if not hits and (skipped := [str(s) for s in streams if not s.lexical_fields]):
        common.tell(f"Not searched, since they declare no lexical_fields: {', '.join(skipped)}.")
    common.finish(status)
