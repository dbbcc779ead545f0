"""One stream of one connection, as the lake has it."""

from dataclasses import dataclass

from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.manifest import Stream
from pdpp_pipeline.store.journal import read_journal
from pdpp_pipeline.store.lake.delta import DamagedTable, Table
from pdpp_pipeline.store.lake.layout import Layout, layout_of
from pdpp_pipeline.store.lake.tables import Tables, folder_of


@dataclass(frozen=True)
class StoredStream:
    connection: Connection
    name: str

    def __str__(self) -> str:
        return f"{self.connection.name}.{self.name}"

    @property
    def declared(self) -> Stream | None:
        """None for a table that the manifest has stopped declaring."""
        return self.connection.manifest.streams.get(self.name)

    @property
    def tables(self) -> Tables:
        return Tables(self.connection.home.lake / self.connection.name)

    @property
    def lexical_fields(self) -> list[str]:
        return _names(self._search.get("lexical_fields"))

    @property
    def semantic_fields(self) -> list[str]:
        """Parts of the input that have no rule are not embedded unless the manifest asks for it."""
        usual = [] if self.declared and self.declared.x_pdpp_unrecognised else self.lexical_fields
        return _names(self._search.get("semantic_fields", usual))

    @property
    def thread_field(self) -> str | None:
        field = self._search.get("thread_field")
        return field if isinstance(field, str) else None

    @property
    def _search(self) -> dict[str, object]:
        search = self.declared.query.get("search") if self.declared else None
        return search if isinstance(search, dict) else {}

    def open(self) -> tuple[Table, Layout]:
        """The stored layout wins: a changed manifest is met by the next sync."""
        live = self.tables.live(self.name)
        if layout := live.layout:
            return live, layout
        if self.declared is None or any(live.path.glob("*/part-*.parquet")):
            # A first landing moves its files in just before it writes the log.
            landing = self.connection.home.staging / self.connection.name
            if self.declared is None or not landing.exists():
                raise DamagedTable(live.path, "its Delta log is gone")
        return live, layout_of(self.declared)

    def last_commit(self) -> str:
        """Changes with every commit to the table, and is empty before the first. Opens no file."""
        log = self.tables.root / folder_of(self.name) / "_delta_log"
        last = max(log.glob("[0-9]*.json"), default=None)
        return "" if last is None else f"{last.name} {last.stat().st_mtime_ns}"

    def first_run(self) -> str:
        """Tells the connection from an earlier one of its name. A first run never expires."""
        notes = self.connection.home.traces.glob(f"{self.connection.name}-000001-*.run.json")
        return min((path.name for path in notes), default="")

    def times_forgotten(self) -> int:
        journal = read_journal(self.connection.home, self.connection.name)
        return sum(entry.action == "forget" and entry.stream == self.name for entry in journal)


def _names(value: object) -> list[str]:
    return [name for name in value if isinstance(name, str)] if isinstance(value, list) else []
