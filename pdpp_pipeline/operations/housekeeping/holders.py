"""Each place that can hold a connection's data, and how the data leaves it.

A holder is a function that says what it has of an erasure. It is asked once to show the owner,
and again just before erasing. It must find nothing, or do no harm, when it is run twice.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.home.settings.file import editing, read_config
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.joins.cache import joined_folder, remove_joined
from pdpp_pipeline.joins.decisions import count_quoting, drop_quoting
from pdpp_pipeline.operations.housekeeping.erasure import Erasure, Holding
from pdpp_pipeline.operations.housekeeping.leftovers import leftovers_of
from pdpp_pipeline.operations.housekeeping.rederiving import rederive
from pdpp_pipeline.operations.housekeeping.scrubbing import Scrubber
from pdpp_pipeline.reading.index import index_folder, remove_index
from pdpp_pipeline.reading.own_views import own_views
from pdpp_pipeline.reading.semantic.state import vectors_folder
from pdpp_pipeline.store import kit_index
from pdpp_pipeline.store.blobs import BlobStore, is_kept_source
from pdpp_pipeline.store.inventory import (
    files_under,
    kept_pages,
    manifest_of,
    megabytes,
    remove,
    wipe_free_pages,
)
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger import schema
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.store.traces.redaction import replace_lines
from pdpp_pipeline.store.traces.store import Trace, traces_of

Holder = Callable[[Home, Erasure], Iterator[Holding]]


def _settings(home: Home, erasure: Erasure) -> Iterator[Holding]:
    name = erasure.connection
    settings, store = read_config(home).connections.get(name), home.backend.secrets(name)
    secrets = settings.secrets if isinstance(settings, ConnectionSettings) else []

    def delete_secrets() -> None:
        for key in secrets:
            store.delete(key)
        remove(store.files)

    def delete_entry() -> None:
        with editing(home) as connections:
            del connections[name]

    if secrets or store.files:
        yield Holding("its stored secrets", delete_secrets)
    if isinstance(settings, UsageError):
        yield Holding("any secrets in the OS keyring: its entry, which names them, is broken")
    if settings is not None:
        yield Holding(f"its entry in {home.config}", delete_entry)


def _files_of_connection(home: Home, erasure: Erasure) -> Iterator[Holding]:
    name = erasure.connection
    places = {
        "unfinished work": [
            *(p for p in home.staging.glob(f"{name}.*") if p.suffix != ".forgetting"),
            *leftovers_of(home, name),
        ],
        "its traces, their notes and their archives": [
            *home.traces.glob(f"{name}-*"),
            home.traces / "archive" / name,
        ],
        "its tables, with their history": [home.lake / name],
        "the connector's working folder": [home.work(name)],
        "the manifest that was made for its Singer tap": [home.root / "taps" / name],
        "the journal of your actions on it": [home.journal(name)],
    }
    for what, paths in places.items():
        if any(path.exists() for path in paths):
            yield Holding(f"{what} ({_size(paths)})", partial(remove, paths))


def _ledger_of_connection(home: Home, erasure: Erasure) -> Iterator[Holding]:
    tables = [table for table in schema.metadata.sorted_tables if "connection" in table.c]

    def clear() -> None:
        with open_ledger(home, erasure.connection, write=True) as ledger:
            for table in tables:
                ledger.clear(table)

    with open_ledger(home, erasure.connection) as ledger:
        runs = len(latest_runs(ledger))
        has_rows = any(ledger.sql.scalar(ledger.select(table).limit(1)) for table in tables)
    if has_rows:
        yield Holding(f"{counted(runs, 'run')} in the ledger, with cursors, gaps and totals", clear)


def _traces(home: Home, erasure: Erasure) -> Iterator[Holding]:
    scrubber = Scrubber(erasure, manifest_of(home, erasure.connection))
    lines: dict[Trace, dict[int, bytes]] = {}
    notes: dict[Path, bytes] = {}
    whole_files: list[Path] = []
    kinds: Counter[str] = Counter()
    for trace in traces_of(home, erasure.connection):
        lines[trace], found = scrubber.new_lines(trace)
        kinds += found
        for suffix, new in ("start.json", scrubber.new_start), ("run.json", scrubber.new_notes):
            if (content := new(trace)) is not None:
                notes[trace.beside(suffix)] = content
        # These are in the source's own words, so a run that carried it may hold it in any form.
        whole_files += [
            path
            for path in (trace.stderr, trace.cassette)
            if path.exists()
            and path.stat().st_size
            and (lines[trace] or erasure.quotes.are_in_file(path))
        ]

    def rewrite(contents: dict[Path, bytes]) -> None:
        for path, content in contents.items():
            write_file(path, content)

    def redact() -> None:
        for trace, by_offset in lines.items():
            replace_lines(trace, by_offset)

    if whole_files:
        what = f"{counted(len(whole_files), 'file')} of stderr or HTTP, from runs that held it"
        yield Holding(what, partial(remove, whole_files))
    if notes:
        yield Holding(
            f"its mentions in {counted(len(notes), 'note')} beside the traces",
            partial(rewrite, notes),
        )
    if kinds:
        parts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        traces = counted(sum(map(bool, lines.values())), "trace")
        what = f"{counted(kinds.total(), 'line')} of {traces}, archived or not ({parts})"
        if kinds["STATE"] and erasure.key is not None:
            what += "; if the current cursor is among them, the next sync starts from nothing"
        yield Holding(what, redact)


def _spans(home: Home, erasure: Erasure) -> Iterator[Holding]:
    """Ours hold counts, but a connector may add its own."""
    files = home.traces.glob(f"{erasure.connection}-*spans.jsonl")
    if quoting := list(filter(erasure.quotes.are_in_file, files)):
        what = f"{counted(len(quoting), 'file')} of spans that quote it"
        yield Holding(what, partial(remove, quoting))


def _tables_and_ledger(home: Home, erasure: Erasure) -> Iterator[Holding]:
    rows = "its row"
    if erasure.key is None:
        rows = counted(
            Tables(home.lake / erasure.connection).live(erasure.stream or "").rows, "row"
        )
    what = (
        f"{rows}, with earlier versions, deletes, rejected lines and gaps: the tables are rebuilt"
    )
    yield Holding(what, partial(rederive, home, erasure))


def _blobs(home: Home, erasure: Erasure) -> Iterator[Holding]:
    store, texts = BlobStore(home, erasure.connection), " ".join(erasure.texts)

    def is_its(sha256: str, stream: str | None, key: str | None) -> bool:
        if erasure.stream is None or is_kept_source(key):
            return erasure.stream is None
        return sha256 in texts or (stream == erasure.stream and erasure.key in (None, key))

    def is_source(_: str, __: str | None, key: str | None) -> bool:
        return erasure.stream is not None and is_kept_source(key)

    def drop() -> None:
        store.drop_uses(is_its)
        if erasure.stream is None:
            remove([home.blobs / "uses" / erasure.connection])

    if own := store.used_for(is_its):
        yield Holding(
            f"{counted(len(own), 'blob')}, unless something else has the same bytes", drop
        )
    if sources := store.used_for(is_source):
        what = f"{counted(len(sources), 'blob')} of kept source files, which may hold it too"
        erase = partial(store.drop_uses, is_source) if erasure.drop_sources else None
        yield Holding(what, erase, goes_with_sources=True)


def _working_folder(home: Home, erasure: Erasure) -> Iterator[Holding]:
    name, stream = erasure.connection, erasure.stream or ""
    folder, keys = home.work(name), None if erasure.key is None else [erasure.key]
    # Deliveries that wait have been acknowledged, so their sender will not repeat them.
    inbox = folder / ".webhooks"
    own = [path for path in folder.glob("*") if path not in (inbox, folder / "imports.json")]
    if any(map(erasure.quotes.are_in_file, files_under([inbox]))):
        yield Holding("webhook deliveries that quote it and have not landed: sync, then forget it")
    if erasure.drop_sources:
        if own:
            yield Holding(f"the connector's working folder ({_size(own)})", partial(remove, own))
        return
    if pages := kept_pages(home, name):
        yield Holding(f"{counted(len(pages), 'kept page')} of the site", partial(remove, pages))

    def delete() -> None:
        kit_index.delete_copies(home, name, stream, keys)
        wipe_free_pages(kit_index.index_path(home, name))

    if kit_index.index_path(home, name).exists():
        copies = kit_index.count_copies(home, name, stream, keys)
        yield Holding(
            f"{counted(copies, 'row')} of the connector's index, and its free pages", delete
        )
    # Where there is no text to look for, any file may hold it.
    files = [f for f in files_under(own) if not erasure.texts or erasure.quotes.are_in_file(f)]
    if files:
        what = f"what the connector keeps for itself in {folder}, which may hold it too"
        yield Holding(what, goes_with_sources=True)


def _vectors(home: Home, erasure: Erasure) -> Iterator[Holding]:
    """After the tables, which tell the vectors that are still in use."""
    name = erasure.connection
    if not vectors_folder(home, name).exists():
        return
    from pdpp_pipeline.reading.semantic.vectors import drop_unused_vectors, remove_vectors

    erase = partial(remove_vectors, home, name)
    with suppress(UsageError):  # Without its settings, no vector can be told from another.
        if erasure.stream is not None:
            erase = partial(drop_unused_vectors, load_connection(home, name))
    yield Holding("its vectors in the index of meanings", erase)


def _search_index(home: Home, erasure: Erasure) -> Iterator[Holding]:
    """After the tables, from which a search could make it again."""
    if index_folder(home, erasure.connection).exists():
        yield Holding("its search index", partial(remove_index, home, erasure.connection))


def _joined_tables(home: Home, erasure: Erasure) -> Iterator[Holding]:
    """After the tables, from which a read makes them again."""
    name, quotes = erasure.connection, erasure.quotes.are_in
    if erasure.texts and (count := count_quoting(home, name, quotes)):
        what = f"{counted(count, 'name')} that you gave, and that repeat it"
        yield Holding(what, partial(drop_quoting, home, name, quotes))
    if joined_folder(home).exists():
        yield Holding("its part in the joined tables", partial(remove_joined, home, name))
    for view in own_views(home):
        if quotes(view.sql):
            yield Holding(f"your own view in {view.path}, which quotes it")


def _size(paths: list[Path]) -> str:
    files = files_under(paths)
    return f"{counted(len(files), 'file')}, {megabytes(sum(f.stat().st_size for f in files))}"


# Add each new store of the owner's data to these two lists.
# They are erased in this order. One that needs Dagster is passed in by the command.
OF_A_CONNECTION: list[Holder] = [
    _settings,
    _files_of_connection,
    _vectors,
    _search_index,
    _joined_tables,
    _blobs,
    _ledger_of_connection,
]
OF_A_STREAM_OR_RECORD: list[Holder] = [
    _traces,
    _spans,
    _tables_and_ledger,
    _vectors,
    _search_index,
    _joined_tables,
    _blobs,
    _working_folder,
]
