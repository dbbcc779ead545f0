"""One run: read what is new in the home, make the sessions again, and send what changed."""

import tempfile
import tomllib
from operator import attrgetter
from pathlib import Path

from ..kit import Run
from ..kit.log_folder import Found, Holds
from ..kit.tool_home import ToolHome, open_tool_home
from . import layout
from .documents import read_document
from .lines import HISTORY
from .rollouts import read_rollout
from .sessions import put_sessions
from .threads import SCHEMA, Threads


def collect(run: Run) -> None:
    with (
        open_tool_home(run, layout.LAYOUT, SCHEMA) as home,
        tempfile.TemporaryDirectory(dir=run.work_dir) as scratch,
    ):
        threads = Threads(home, Path(scratch))

        def extract(found: Found) -> Holds:
            if layout.is_settings(found.name):
                return home.read_settings(found, tomllib.loads)
            if document := layout.document(found.name):
                read_document(home, found, document)
                # Any project may have an AGENTS.md, so one alone does not make a home.
                return Holds.NOTHING if document.stream == "instructions" else Holds.EXTRAS
            if layout.STATE_DATABASE.search(found.name):
                threads.offer(found)
                return Holds.NOTHING if found.name.endswith("-wal") else Holds.SESSIONS
            if layout.NODE_ROLLOUT.search(found.name):
                return _report_unread(home, found)
            if layout.stem(found.name) == "history":
                return home.read_history(found, HISTORY, attrgetter("session_id"))
            if layout.stem(found.name) == "session_index":
                threads.read_names(found)
                return Holds.NOTHING
            return read_rollout(home, found)

        home.read(extract)
        threads.read()
        put_sessions(home, threads)
        home.publish()


def _report_unread(home: ToolHome, found: Found) -> Holds:
    message = (
        f"{found.name}: this is a rollout of the first, Node-based Codex, which is not read. "
        "Keep the file, and accept the gap."
    )
    home.folder.gaps.open("messages", "unread_format", message, found.ground, found.name)
    home.folder.keep(found.origin, found, found.path.stat().st_size)
    return Holds.NOTHING
