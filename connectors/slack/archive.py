"""slackdump's SQLite archive. Rows repeat in it, and the one of the greatest chunk is current."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from ..kit import InputError, Total, parse_instant
from ..kit.shapes import plain_name
from . import shapes
from .history import histories, not_fetched_again
from .kinds import Kinds, guessed_kinds, stated_kind
from .reading import Reading
from .records import is_stub, workspace_record
from .store import SWITCHED_OFF, Origin, Seen
from .values import id_of, part

_TABLES = {"SESSION", "CHUNK", "MESSAGE", "CHANNEL"}
OWN_FOLDER = "slackdump-archive"  # In the working folder, with the option `run_slackdump`.


def read_archive(reading: Reading, path: Path, place: str, *, is_copy: bool) -> bool:
    """False for another program's database. Nothing is written beside the owner's file."""
    uri = path.resolve().as_uri() + ("" if is_copy else "?mode=ro&immutable=1")
    try:
        with closing(sqlite3.connect(uri, uri=True)) as db:
            db.text_factory = lambda content: content.decode(errors="replace")
            archive = _Archive(reading, db, place)
            if not archive.tables >= _TABLES:
                return False
            archive.read()
    except _Unreadable as error:
        raise InputError(
            "damaged_archive",
            place,
            f"the database cannot be read ({error}). Copy it again, with any -wal file beside it, "
            "while slackdump is not running.",
        ) from None
    return True


class _Unreadable(Exception):
    """A fault of the archive, as opposed to one of the connection's own index."""


class _Archive:
    def __init__(self, reading: Reading, db: sqlite3.Connection, place: str) -> None:
        self._reading, self._store, self._db, self._place = reading, reading.store, db, place
        self._kinds: dict[str, Kinds] = {}
        self._after = 0
        listing = "SELECT upper(name) FROM sqlite_master WHERE type = 'table'"
        self.tables = {name for (name,) in self._query(listing)}

    def _query(self, sql: str, *values: object) -> Iterator[Any]:
        try:
            yield from self._db.execute(sql, values)
        except sqlite3.Error as error:
            raise _Unreadable(error) from None

    def read(self) -> None:
        if not list(self._query("SELECT 1 FROM CHANNEL UNION ALL SELECT 1 FROM MESSAGE LIMIT 1")):
            problem = "it holds no conversation. Run `slackdump archive` again."
            raise InputError("empty_archive", self._place, problem)
        gaps = self._reading.gaps
        ((last,),) = self._query("SELECT coalesce(max(ID), 0) FROM CHUNK")
        if mark := self._store.mark_of(self._place):
            chunk = int(mark.partition(" ")[0])
            self._after = chunk if mark == self._mark(chunk) else 0
        self._read_channels()
        self._read_people()
        self._read_messages()
        self._read_unknown_columns()
        intact = self._reading.gaps == gaps
        if intact:
            self._store.set_mark(self._place, self._mark(last))
        self._report_totals(intact)
        self._check_that_it_finished()

    def _mark(self, chunk: int) -> str:
        """The cursor, with a hash that tells a resumed archive from a new one in its place."""
        digest = hashlib.sha256()
        for row in self._query("SELECT * FROM CHUNK WHERE ID <= ? ORDER BY ID", chunk):
            digest.update(repr(row).encode())
        return f"{chunk} {digest.hexdigest()}"

    def _current(
        self, table: str, key: str, columns: str, after: int
    ) -> Iterator[tuple[Origin, Seen, Any]]:
        """For each key, its latest row among the chunks after `after`."""
        if table not in self.tables:
            return
        # Only the row ids are sorted, and not the content.
        latest = f"SELECT rowid AS n, max(CHUNK_ID) FROM {table} WHERE CHUNK_ID > ? GROUP BY {key}"
        yield from self._rows(table, columns, f"rowid IN (SELECT n FROM ({latest}))", after)

    def _rows(
        self, table: str, columns: str, where: str, *arguments: object
    ) -> Iterator[tuple[Origin, Seen, Any]]:
        select = f"SELECT rowid, CHUNK_ID, LOAD_DTTM, {columns} FROM {table} WHERE {where}"
        for number, chunk, loaded, *values in self._query(f"{select} ORDER BY rowid", *arguments):
            moment = parse_instant(loaded)
            seen = self._reading.seen(int(moment.timestamp()) if moment else 0, chunk)
            yield self._reading.origin(self._place, f"table {table}, row {number}"), seen, values

    def _wanted(self, channel_id: str) -> bool:
        return self._store.wants(self._kinds.get(channel_id) or guessed_kinds(channel_id))

    def _read_channels(self) -> None:
        # All of them, for their kinds, and one for each day, for the samples of their size.
        for at, seen, (data,) in self._current("CHANNEL", "ID, date(LOAD_DTTM)", "DATA", 0):
            if channel_id := id_of(channel := _decoded(data)):
                kinds = self._kinds[channel_id] = stated_kind(channel)
                if self._store.wants(kinds):
                    self._store.channel(channel, kinds, seen, at)
            else:
                at.malformed("channels", "entry", "is no channel", channel)
        unwanted = sum(not self._wanted(channel_id) for channel_id in self._kinds)
        self._store.run.left_out("channels", SWITCHED_OFF, unwanted)

    def _read_people(self) -> None:
        store, after = self._store, self._after
        for at, seen, (team, data) in self._current("WORKSPACE", "TEAM_ID", "TEAM_ID, DATA", after):
            if team:
                record = workspace_record(team, part(_decoded(data)), seen.at)
                if store.rows.put("workspace", record, rank=seen.rank):
                    store.check(shapes.WORKSPACE, _decoded(data), at, "workspace", record)
        for at, seen, (data,) in self._current("S_USER", "ID", "DATA", after):
            if id_of(user := _decoded(data)):
                store.user(user, seen, at)
            else:
                at.malformed("users", "entry", "is no user", user)
        pair = "CHANNEL_ID, USER_ID"
        for _, seen, (channel_id, user_id) in self._current("CHANNEL_USER", pair, pair, after):
            if self._wanted(channel_id):
                store.member(channel_id, user_id, seen)

    def _read_messages(self) -> None:
        store = self._store
        columns = "ID, CHANNEL_ID, IS_PARENT, DATA"
        for at, seen, row in self._current("MESSAGE", "CHANNEL_ID, TS", columns, self._after):
            _, channel_id, parent, data = row
            if not self._wanted(channel_id):
                store.run.left_out("messages", SWITCHED_OFF)
                continue
            message = _decoded(data)
            store.message(channel_id, message, seen, at, parent=parent == 1)
            if is_stub(message):
                self._read_before_stub(*row[:2])
        for at, seen, row in self._current("FILE", "ID", "CHANNEL_ID, DATA", self._after):
            if self._wanted(row[0]):
                store.file(_decoded(row[1]), seen, at)

    def _read_before_stub(self, number: int, channel_id: str) -> None:
        same = "ID = ? AND CHANNEL_ID = ?"
        for at, seen, row in self._rows("MESSAGE", "IS_PARENT, DATA", same, number, channel_id):
            if not is_stub(message := _decoded(row[1])):
                self._store.message(channel_id, message, seen, at, parent=row[0] == 1)

    def _read_unknown_columns(self) -> None:
        """And unknown tables. Their cells are only named if a kind of channel is switched off."""
        reading = self._reading.source.unrecognised
        reading.file = self._place
        for table in sorted(self.tables - shapes.TABLES_LEFT_OUT):
            known = shapes.TABLES.get(table, "").split()
            for (column,) in list(self._query("SELECT name FROM pragma_table_info(?)", table)):
                if column.upper() in known:
                    continue
                path = f"table {plain_name(table)}.{plain_name(column)}"
                cells = self._query(f"SELECT {_quoted(column)} FROM {_quoted(table)}")
                for number, (cell,) in enumerate(cells, 1):
                    if cell and not self._store.wants_all:
                        reading.keep(path, None)
                        break
                    reading.note(path, _decoded(cell), f"table {table}, row {number}")

    def _report_totals(self, intact: bool) -> None:
        counts = "SELECT CHANNEL_ID, count(DISTINCT TS) FROM MESSAGE GROUP BY CHANNEL_ID"
        for channel_id, count in self._query(counts):
            if not self._wanted(channel_id):
                continue
            self._store.touched.add(channel_id)
            if intact:  # Otherwise the shortfall is a gap already.
                total = Total(
                    "messages",
                    count,
                    where={"channel_id": channel_id},
                    relation="at_least",
                    id=f"archive of {channel_id}",
                    label="distinct messages in slackdump's archive",
                )
                self._store.rows.total(total)

    def _check_that_it_finished(self) -> None:
        last = list(self._query("SELECT FINISHED FROM SESSION ORDER BY ID DESC LIMIT 1"))
        if last != [(1,)]:
            problem = "is from a run that did not finish. Run `slackdump resume -refresh` on it."
            self._reading.gap(None, "unfinished_archive", self._place, problem)
        channels = histories(self._query)
        for channel_id, history in sorted(channels.items()):
            if (history.begun and not history.has_hole) or not self._wanted(channel_id):
                continue
            self._reading.gap(
                "messages",
                "unfinished_channel",
                f"{self._place}, channel {channel_id}",
                f"was not fetched to its end. Run `slackdump archive -o FOLDER {channel_id}` on "
                "the archive's folder: a resume does not go back for older messages.",
            )
        never_asked_for = sum(map(self._wanted, self._kinds.keys() - channels.keys()))
        self._store.run.left_out("channels", "listed_but_history_not_archived", never_asked_for)
        older = not_fetched_again(self._query, channels)
        self._report_older({name: count for name, count in older.items() if self._wanted(name)})

    def _report_older(self, counts: dict[str, int]) -> None:
        """A resume looks back a week, and misses what has happened to older messages since."""
        run, messages = self._store.run, sum(counts.values())
        if run.options["run_slackdump"] and self._place.startswith(f"{OWN_FOLDER}/"):
            run.left_out("messages", "changes_await_the_next_recheck", messages)
        elif counts:
            self._reading.gap(
                "messages",
                "older_messages_not_rechecked",
                self._place,
                f"was resumed, and {messages:,} message(s) in {len(counts):,} channel(s) are older "
                "than the resume looked. Their later edits, reactions and replies may be missing. "
                "Run `slackdump archive -o FOLDER` on the archive's folder, or accept the gap.",
            )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _decoded(data: Any) -> Any:
    """The JSON in a cell, or else its text."""
    text = data.decode(errors="replace") if isinstance(data, bytes) else data
    try:
        return json.loads(text, parse_float=str, strict=False)
    except (TypeError, ValueError, RecursionError):
        return text
