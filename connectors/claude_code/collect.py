"""One run: read what is new in the home, make the sessions again, and send what changed."""

import json
from operator import attrgetter

from ..kit import Run
from ..kit.log_folder import Found, Holds
from ..kit.tool_home import open_tool_home
from . import layout
from .documents import read_document
from .lines import HISTORY
from .sessions import put_sessions
from .transcripts import read_transcript


def collect(run: Run) -> None:
    with open_tool_home(run, layout.LAYOUT) as home:

        def extract(found: Found) -> Holds:
            if layout.is_settings(found.name):
                return home.read_settings(found, json.loads)
            if document := layout.document(found.name, found.above):
                read_document(home, found, document)
                # Any project may have a CLAUDE.md, so one alone does not make a home.
                return Holds.NOTHING if document.kind else Holds.EXTRAS
            if layout.is_history(found.name):
                return home.read_history(found, HISTORY, attrgetter("session_id"))
            return read_transcript(home, found)

        home.read(extract)
        put_sessions(home)
        home.publish()
