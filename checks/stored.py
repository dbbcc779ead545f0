"""The stored facts about one stream, as the checks see them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from pdpp_pipeline.checks.summaries import FileSummary, file_summaries
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.manifest import Manifest, Stream
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.lake import duck
from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.lake.digests import file_stamp
from pdpp_pipeline.store.lake.layout import Layout, layout_of
from pdpp_pipeline.store.lake.tables import Tables
from pdpp_pipeline.store.ledger.cursors import stored_cursors
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.gaps import StoredGap, open_gaps
from pdpp_pipeline.store.ledger.runs import latest_runs
from pdpp_pipeline.store.ledger.streams import StreamFacts, stream_facts
from pdpp_pipeline.store.ledger.summaries import remembered
from pdpp_pipeline.store.ledger.totals import totals_revisions
from pdpp_pipeline.store.ledger.years import stored_years
from pdpp_pipeline.store.traces.store import Trace

Entry = TypeVar("Entry")
_RUNS_LOOKED_AT = 10


class StoredConnection:
    """The ledger at one moment. Tables are opened when they are first needed."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.tables = Tables(connection.home.lake / connection.name)
        with open_ledger(connection.home, connection.name) as ledger:
            self.facts = stream_facts(ledger)
            self.gaps = open_gaps(ledger)
            self.years = stored_years(ledger)
            self.totals_revisions = totals_revisions(ledger)
            self.latest_runs = latest_runs(ledger, _RUNS_LOOKED_AT)
            self.cursors = stored_cursors(ledger)
        self._starts: dict[str, Start | None] = {}
        self.streams = {
            name: StoredStream(self, stream) for name, stream in connection.manifest.streams.items()
        }

    @cached_property
    def forgotten(self) -> Forgotten:
        return Forgotten.of(self.connection.home, self.connection.name)

    def manifest_of(self, run_id: str) -> Manifest | None:
        """None once the run's trace is pruned."""
        trace = Trace(self.connection.home, run_id)
        return trace.manifest if trace.beside("manifest.json").exists() else None

    def follows_an_upgrade(self, run_id: str) -> bool:
        """Whether the last run before it that did not fail had another manifest."""
        with open_ledger(self.connection.home, self.connection.name) as ledger:
            good = (run.run_id for run in latest_runs(ledger) if not run.result.failed)
        then = self.manifest_of(next((other for other in good if other < run_id), ""))
        now = self.manifest_of(run_id)
        return bool(then and now and then.document != now.document)

    def start_of(self, run_id: str) -> Start | None:
        """None once the run's trace is pruned."""
        if run_id not in self._starts:
            trace = Trace(self.connection.home, run_id)
            self._starts[run_id] = trace.start if trace.beside("start.json").exists() else None
        return self._starts[run_id]


@dataclass
class StoredStream:
    owner: StoredConnection
    declared: Stream

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def connection(self) -> Connection:
        return self.owner.connection

    @cached_property
    def facts(self) -> StreamFacts:
        return self.owner.facts.get(self.name) or StreamFacts(self.name)

    @cached_property
    def gaps(self) -> list[StoredGap]:
        return [stored for stored in self.owner.gaps if stored.gap.stream == self.name]

    @cached_property
    def table(self) -> Table:
        return self.owner.tables.live(self.name)

    @cached_property
    def versions(self) -> Table:
        return self.owner.tables.side(self.name, "versions")

    @cached_property
    def layout(self) -> Layout:
        return self.table.layout or layout_of(self.declared)

    @cached_property
    def summaries(self) -> list[FileSummary]:
        return file_summaries(self.connection, self.declared, self.layout, self.table)

    @cached_property
    def rows_by_year(self) -> Counter[int]:
        """Counted from the Parquet files themselves."""
        rows: Counter[int] = Counter()
        for summary in self.summaries:
            rows[summary.year] += summary.rows
        return rows

    @property
    def rows(self) -> int:
        return self.rows_by_year.total()

    @cached_property
    def filled(self) -> dict[str, int]:
        """The rows in which each field has a value. A rescued value is not a missing one."""
        empty: Counter[str] = Counter()
        for summary in self.summaries:
            for run in summary.runs.values():
                empty.update(run.empty)
        return {field: self.rows - empty[field] for field in self.layout.by_field}

    @cached_property
    def newer_fields(self) -> set[str]:
        """Those that were not declared yet when the latest row was sent."""
        latest = max((run for summary in self.summaries for run in summary.runs), default="")
        then = self.owner.manifest_of(latest) or self.connection.manifest
        return {*self.declared.fields} - {*then.streams.get(self.name, self.declared).fields}

    def per_file(
        self,
        topic: str,
        table: Table,
        kind: type[list[Entry]],
        count: Callable[[str], Mapping[int, list[Entry]]],
        depends_on: object = "",
    ) -> list[list[Entry]]:
        """What `count` finds in each of the table's files, remembered so that each is read once.

        It gets SQL that reads the new files, and answers by their `file_index`.
        """

        def compute(paths: list[str]) -> dict[str, list[Entry]]:
            found = count(duck.parquet(table.path / path for path in paths))
            return {path: found.get(index, []) for index, path in enumerate(paths)}

        home, name = self.connection.home, self.connection.name
        folder = table.path.relative_to(self.owner.tables.root).as_posix()
        marks = {file.path: f"{file_stamp(table, file)} {depends_on}" for file in table.files}
        if not table.exists:
            return []
        return list(remembered(home, name, f"{topic} {folder}", marks, kind, compute).values())
