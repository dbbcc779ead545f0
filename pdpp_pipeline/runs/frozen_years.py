"""The digests to which frozen years are held."""

from collections.abc import Collection

from pdpp_pipeline.home import Home
from pdpp_pipeline.store.account import KeySet
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.digests import combined, file_digest, file_stamp
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.summaries import remembered
from pdpp_pipeline.store.ledger.years import Year, store_years, stored_years


def year_digests(home: Home, name: str, table: Table, years: Collection[Year]) -> dict[int, KeySet]:
    """By the `year` of each entry that has rows."""
    files = {f.path: f for f in table.files if any(entry.spans(f.year or 0) for entry in years)}
    by_file = remembered(
        home,
        name,
        f"digests {table.path.name}",
        {path: file_stamp(table, file) for path, file in files.items()},
        KeySet,
        lambda paths: {path: file_digest(table, files[path]) for path in paths},
    )
    digests = {
        entry.year: combined(d for path, d in by_file.items() if entry.spans(files[path].year or 0))
        for entry in years
    }
    return {year: digest for year, digest in digests.items() if digest.count}


def store_year_digests(home: Home, name: str, again: bool = False) -> None:
    """`again` is for after a rebuild, which may store the same records in other columns."""
    with open_ledger(home, name) as ledger:
        frozen = [entry for entry in stored_years(ledger).values() if entry.is_frozen]
    lacking = [entry for entry in frozen if again or entry.digests is None]
    if not lacking:
        return
    by_stream = {}
    for table in map(Table, Tables(home.lake / name).live_folders()):
        if table.layout is not None:
            by_stream[table.layout.stream] = year_digests(home, name, table, frozen)
    for entry in lacking:
        entry.digests = {
            s: found[entry.year] for s, found in by_stream.items() if entry.year in found
        }
    with open_ledger(home, name, write=True) as ledger:
        store_years(ledger, lacking)
