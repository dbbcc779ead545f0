"""The parts that a connector for a coding tool's home folder needs, put together."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from . import documents, log_folder, log_rows, logs, stored_gaps
from .documents import Documents
from .index import Index, open_index
from .json_lines import Line, LineFormat
from .log_folder import Found, Holds, Layout, LogFolder
from .log_rows import LogRows
from .logs import Log
from .markdown import read_text
from .run import Run
from .settings_files import setting_rows
from .times import parse_instant

_SCHEMA = "".join(part.SCHEMA for part in (documents, log_folder, log_rows, logs, stored_gaps))
_SCHEMA += "CREATE TABLE IF NOT EXISTS kit_prompted (session TEXT PRIMARY KEY) WITHOUT ROWID;"
_WORD = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)


class ToolHome:
    def __init__(self, index: Index, layout: Layout) -> None:
        self.run, self.db = index.run, index.db
        self.folder = LogFolder(index, layout)
        self.rows = LogRows(index)
        self.documents = Documents(self.folder, self.rows)

    def read(self, extract: Callable[[Found], Holds]) -> None:
        if self.folder.read(extract) and self.run.options.get("delete_absent"):
            self.documents.drop_vanished()
        self.documents.put_rows()

    def read_history(
        self, found: Found, line_format: LineFormat[Line], session_of: Callable[[Line], str | None]
    ) -> Holds:
        """The history of typed prompts gives no rows. It tells which sessions there once were."""
        log = Log(self.folder, found, f"history of {found.origin}", "sessions")
        for batch in log.lines(line_format):
            log.tally["typed prompts"] += len(batch)
            sessions = {session_of(line) for _, line in batch} - {None, ""}
            self.db.executemany("INSERT OR IGNORE INTO kit_prompted VALUES (?)", zip(sessions))
        log.finish()
        return Holds.NOTHING

    def read_settings(self, found: Found, parse: Callable[[str], object]) -> Holds:
        """A settings file gives masked rows. It is never kept or quoted, as it may hold tokens."""
        name = found.name.rpartition("/")[2]
        try:
            text = read_text(found)
            settings = parse(text) if text.strip() else {}
            if not isinstance(settings, dict):
                raise ValueError
            place = {"path": name, "mtime_epoch": int(found.modified) or None}
            rows = [
                {"id": f"settings:{name}:{row['name']}", **row, **place}
                for row in setting_rows(settings)
            ]
        except (ValueError, RecursionError):
            message = f"{found.name}: its settings cannot be parsed. Repair it, or accept the gap."
            self.folder.gaps.open("settings", "invalid_settings", message, found.ground, found.name)
        else:
            self.documents.put("settings", name, found, rows, inner=name, keep=False)
        return Holds.NOTHING  # Other programs have files of these names too.

    def prompted_sessions(self) -> set[str]:
        return {row[0] for row in self.db.execute("SELECT session FROM kit_prompted")}

    def publish(self) -> None:
        self.folder.index.commit()
        self.folder.gaps.send()
        self.rows.publish()


@contextmanager
def open_tool_home(run: Run, layout: Layout, schema: str = "") -> Iterator[ToolHome]:
    with open_index(run, _SCHEMA + schema) as index:
        yield ToolHome(index, layout)


def left_out_reason(thing: str, its_type: str | None) -> str:
    """Such as `line_summary`. It is shown in Dagster, so only a plain word is passed on."""
    return f"{thing}_{its_type if its_type and _WORD.fullmatch(its_type) else 'unknown'}"


def utc_time(text: str | None) -> str | None:
    """`2026-01-01T00:00:00.000Z`, which sorts as text. None for what is no time."""
    try:
        if text and len(text) == 24 and text[4:20:3] == "--T::." and text[23] == "Z":
            datetime.fromisoformat(text)
            return text
        moment = parse_instant(text)
        return (
            f"{moment.astimezone(UTC).isoformat(timespec='milliseconds')[:23]}Z" if moment else None
        )
    except (ValueError, OverflowError):
        return None
