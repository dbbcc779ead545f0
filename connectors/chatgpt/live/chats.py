"""The chats of every list, of which only those that changed are read."""

import hashlib
from urllib.parse import quote

import msgspec

from ...kit import Failure, Index, Json, Rows, Total, encode
from ...kit.browser import PageError
from ..history import History
from ..records import conversation_id, read_conversation
from ..versions import Version
from . import items
from .api import Api, Denied
from .lists import Lists, Walk, gap_stream
from .replies import is_whole_chat

_STREAM, _GROUND = "conversations", "chats on the site"
_BATCH_SIZE = 10
_FAILURES_BEFORE_A_PROBE = 5
# Archiving, starring and moving may leave a chat's time alone. For these the list is believed.
_FILING = ("is_archived", "is_starred", "gizmo_id")
_LISTED_TOTAL = Total(_STREAM, 0, relation="at_least", id="listed", label="the site's lists")


def withdraw_total(index: Index, rows: Rows) -> None:
    """For a connection that is no longer live."""
    if index.db.execute("SELECT 1 FROM read_live").fetchone():
        rows.total(msgspec.structs.replace(_LISTED_TOTAL, withdrawn=True))


class Chats:
    def __init__(self, api: Api, index: Index, rows: Rows, history: History, now: str) -> None:
        self._api, self._index, self._rows, self._history = api, index, rows, history
        self._run, self._lists, self._now = index.run, Lists(api, index), now
        self.listed: dict[str, Json] = {}
        self._unread: dict[str, Failure | None] = {}
        self._failures_in_a_row = 0

    def collect(self, projects: list[str], has_all_projects: bool) -> None:
        walks, is_complete = self.walk_lists(projects)
        if not walks[0].pages and walks[0].error:
            self._run.fail_later(walks[0].error)
        read_before = {
            key: (listed_as, faults)
            for key, listed_as, faults in self._index.db.execute("SELECT * FROM read_live")
        }
        for key, listed in self.listed.items():
            if self._history.has(key):
                self._history.sight(_STREAM, key, self._api.user, self._now)
            listed_as, faults = read_before.get(key, (None, b"[]"))
            if listed_as == self._signature(key) and "update_time" in listed:
                self._report_faults(key, msgspec.json.decode(faults))
            else:
                self._unread[key] = None
        if is_complete and has_all_projects:
            self._history.note_snapshot(_STREAM, self._api.user, self._now)
        try:
            self._read_in_batches()
            self._read_singly()
        except Failure as failure:
            self._unread = {key: error or failure for key, error in self._unread.items()}
            raise
        finally:
            self._report_unread()
            self._state_total(walks[:2])
            if not any(walk.error for walk in walks):
                self._run.covered(_GROUND)

    def walk_lists(self, projects: list[str]) -> tuple[list[Walk], bool]:
        """The plain list, the archived one and each project's; and whether they hold every chat."""
        by_offset, walks, is_complete = self._lists.by_offset, [], True

        def add(ground: str, walk: Walk, implied: Json) -> None:
            nonlocal is_complete
            found, is_all = self._lists.records(walk, _STREAM, ground, items.listed_chat)
            for key, stated in found.items():
                self.listed[key] = implied | self.listed.get(key, {}) | stated
            walks.append(walk)
            is_complete &= is_all

        add("list of chats", by_offset("/conversations", vital=True, order="updated"), {})
        archived = by_offset("/conversations", vital=True, order="updated", is_archived="true")
        add("list of archived chats", archived, {"is_archived": True})
        for project in projects:
            path = f"/gizmos/{quote(project, safe='')}/conversations"
            walk = self._lists.by_cursor("list", path, cursor=0, limit=50)
            add(f"list of the chats of {project}", walk, {"gizmo_id": project})
        return walks, is_complete

    def _read_in_batches(self) -> None:
        """A batch omits some chats without a word, and one bad chat can fail it."""
        keys = list(self._unread)
        for start in range(0, len(keys), _BATCH_SIZE):
            asked = keys[start : start + _BATCH_SIZE]
            self._run.progress("Reading chats", stream=_STREAM, count=start, total=len(keys))
            try:
                body = {"conversation_ids": asked}
                reply = self._api.call("batch", "/conversations/batch", body)
            except Denied:
                return
            except PageError:
                self._note_failure()
                continue
            for chat in filter(is_whole_chat, reply):
                if (key := conversation_id(chat)) in asked:
                    self._store(str(key), chat)
            self._index.commit()

    def _read_singly(self) -> None:
        """Last, because it is these that the site throttles."""
        for key in list(self._unread):
            try:
                self._store(key, self._api.call("chat", f"/conversation/{quote(key, safe='')}"))
            except PageError as error:
                self._unread[key] = error
                self._note_failure()
            self._index.commit()

    def _note_failure(self) -> None:
        """Some chats fail for ever. If the list fails too, the site is down, and the run ends."""
        self._failures_in_a_row += 1
        if self._failures_in_a_row % _FAILURES_BEFORE_A_PROBE == 0:
            self._api.call("list", "/conversations?offset=0&limit=1&order=updated", vital=True)

    def _store(self, key: str, chat: Json) -> None:
        listed = self.listed[key]
        filing = {field: listed[field] for field in ("id", *_FILING) if field in listed}
        chat = listed | {name: v for name, v in chat.items() if v is not None} | filing
        text = encode(chat).decode()
        conversation = read_conversation(chat, text)
        version = Version.of(conversation, text, "/conversation")
        # As the index would give it back: SQLite takes no lone surrogate as a key.
        version = msgspec.json.decode(encode(version), type=Version)
        self._history.add_live(version, self._api.user, self._now)
        self._run.left_out("messages", "node_without_message", conversation.nodes_without_message)
        self._report_faults(key, conversation.faults)
        read = (key, self._signature(key), encode(conversation.faults))
        self._index.db.execute("INSERT OR REPLACE INTO read_live VALUES (?, ?, ?)", read)
        self._unread.pop(key, None)
        self._failures_in_a_row = 0

    def _signature(self, key: str) -> str:
        """A new release may read more from the same chat."""
        stated = encode([self._run.manifest["version"], sorted(self.listed[key].items())])
        return hashlib.blake2b(stated, digest_size=8).hexdigest()

    def _report_faults(self, key: str, faults: list[tuple[str, str]]) -> None:
        for reason, explanation in faults:
            message = f"The chat {key} {explanation}. Accept the gap if the site shows it whole."
            self._run.skip("messages", reason, message, ground=_GROUND, locator=f"chat {key}")

    def _report_unread(self) -> None:
        stream = gap_stream(self._run, _STREAM)
        for key, error in self._unread.items():
            if error:
                self._run.skip(
                    stream,
                    error.code,
                    f"The chat {key} was not read. {error.message}",
                    ground=_GROUND,
                    locator=f"chat {key}",
                    key=stream and key,
                    hint=error.hint,
                )

    def _state_total(self, walks: list[Walk]) -> None:
        """Chats that are gaps already are not missed a second time."""
        stated = sum(walk.total or 0 for walk in walks)
        is_sure = all(walk.total is not None and not walk.error for walk in walks)
        value = min(stated, len(self.listed)) - sum(not self._history.has(k) for k in self._unread)
        changes = {"value": max(value, 0)} if is_sure else {"withdrawn": True}
        self._rows.total(msgspec.structs.replace(_LISTED_TOTAL, **changes))
