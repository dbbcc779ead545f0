"""`pdpp search` and `pdpp index`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from pdpp_pipeline.cli import common
from pdpp_pipeline.cli.common import home_option, json_option
from pdpp_pipeline.home.text import counted

if TYPE_CHECKING:
    from pdpp_pipeline.reading.search import Hits
    from pdpp_pipeline.reading.semantic.indexing import Tally

_LONGEST_TITLE = 40


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--meaning", is_flag=True, help="Rank by words and meaning together.")
@click.option(
    "--in", "within", multiple=True, metavar="NAME[.STREAM]", help="Search only here. Repeatable."
)
@click.option("--person", metavar="WHO", help="Only what this name, address or id wrote or got.")
@click.option("--since", metavar="DATE", help="From this day, month or year on.")
@click.option("--until", metavar="DATE", help="Up to the end of this day, month or year.")
@click.option("--has-attachment", is_flag=True, help="Only attachments and their messages.")
@click.option("--limit", type=click.IntRange(min=1), default=20, show_default=True)
@json_option
@home_option
def search(
    text: tuple[str, ...],
    meaning: bool,
    within: tuple[str, ...],
    limit: int,
    as_json: bool,
    **narrowing: Any,
) -> None:
    """Search every connection, blind to case and accents.

    A record must have all the words. '"two words"' is a phrase, and 'word*' a prefix. With
    --meaning, ask a question or describe what you look for; `pdpp index` makes that better.
    """
    from pdpp_pipeline.reading.scope import Scope
    from pdpp_pipeline.reading.search import Hits, Narrowing
    from pdpp_pipeline.reading.search import search as ranked

    scope, status = Scope(common.current_home()), common.OK
    if not within:
        connections, status = common.usable_connections(())
        within = tuple(connection.name for connection in connections)
    hits = Hits()
    if within:
        hits = ranked(
            scope,
            " ".join(text),
            mode="meaning" if meaning else "words",
            within=within,
            narrowing=Narrowing(**narrowing),
            limit=limit,
            inform=common.tell,
        )
    if as_json:
        common.print_json(list(hits))
    elif hits:
        _print_hits(hits)
    else:
        common.say("Nothing was found.")
    for note in hits.notes:
        common.tell(note)
    streams = scope.streams(within) if within and not hits else []
    if skipped := [str(stream) for stream in streams if not stream.lexical_fields]:
        common.tell(f"Not searched, since they declare no lexical_fields: {', '.join(skipped)}.")
    if not (hits or meaning) and len(" ".join(text).split()) > 1:
        common.tell("A record must have all the words. With --meaning it need not.")
    common.finish(status)


def _print_hits(hits: "Hits") -> None:
    """Without the columns that no hit has."""
    columns: dict[str, list[str | None]] = {
        "time": [hit.time and common.when(datetime.fromisoformat(hit.time)) for hit in hits],
        "person": [hit.person for hit in hits],
        "thread": [" ".join((h.title or h.thread or "").split())[:_LONGEST_TITLE] for h in hits],
        "stream": [f"{hit.connection}.{hit.stream}" for hit in hits],
        "key": [hit.key for hit in hits],
        "snippet": [hit.snippet for hit in hits],
    }
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    common.print_table(list(shown), zip(*shown.values(), strict=True), colour=False)


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--model",
    metavar="NAME|DIR",
    help="An embedding model with ONNX weights, on Hugging Face or in a folder. It is remembered.",
)
@json_option
@home_option
def index(names: tuple[str, ...], model: str | None, as_json: bool) -> None:
    """Bring the index of meanings up to date, for `pdpp search --meaning`.

    The first time, it fetches a model of 23 MB. Texts are embedded on this machine, the newest
    first. You can search meanwhile, and stop it at any time: it goes on from there.
    """
    from pdpp_pipeline.reading.index import indexes_of
    from pdpp_pipeline.reading.semantic.indexing import Indexing, give_way
    from pdpp_pipeline.reading.semantic.installing import ready_embedder
    from pdpp_pipeline.reading.semantic.state import indexing_lock, is_being_indexed
    from pdpp_pipeline.reading.semantic.texts import wrong_fields

    home = common.current_home()
    home.require_writable()
    connections, status = common.usable_connections(names)
    if status and not connections:
        common.finish(status)
    indexes = [each for connection in connections for each in indexes_of(connection)]
    for problem in (problem for each in indexes for problem in wrong_fields(each.stream)):
        common.tell(problem)
    if is_being_indexed(home):
        common.tell("Another process is embedding this home's texts. Waiting for it.")
    with indexing_lock(home):
        give_way()
        embedder = ready_embedder(home, model, common.tell)
        indexing = Indexing([c for c in connections if indexes_of(c)], embedder, common.tell)
        with _progress(indexing.tallies) as advance:
            indexing.run(advance)

    from pdpp_pipeline.assets.vectors import report_vectors

    report_vectors(home, embedder.model, indexing.tallies)
    if as_json:
        common.print_json({"model": embedder.model.name, "connections": indexing.tallies})
    else:
        for name, tally in indexing.tallies.items():
            covered = f"{tally.covered:,} of {counted(tally.texts, 'text')}"
            common.say(f"{name}: {covered} have vectors; {tally.embedded:,} were embedded now.")
        common.say(f"The model is {embedder.model.name}. Search with `pdpp search --meaning TEXT`.")
    common.finish(status)


@contextmanager
def _progress(tallies: dict[str, "Tally"]) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Embedding", total=None)

        def advance() -> None:
            total = sum(tally.texts for tally in tallies.values())
            bar.update(task, total=total, completed=sum(t.covered for t in tallies.values()))

        try:
            yield advance
        except KeyboardInterrupt:
            common.tell("What has been embedded is kept. `pdpp index` goes on from there.")
            raise
