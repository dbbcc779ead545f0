"""One reading of the account: who is signed in, the short lists, and then the chats."""

import time
from collections.abc import Callable
from functools import cache

from ...kit import Index, Json, Rows, iso_from_epoch
from ...kit.browser import Browser, PageError, browse, other_account, require_account
from ..history import LIVE, History
from ..personal import LISTED_MEMORIES
from . import items
from .api import Api, Denied
from .chats import Chats
from .lists import Lists, Walk
from .site import SITE

_OF_CHATS = ("conversations", "messages", "attachments")
_SHARES = "shared_conversations"


def read_live(index: Index, rows: Rows, history: History) -> bool:
    """Whether the owner was signed in. A failure fails the run at its end."""
    account = cache(lambda browser: _Account(Api(browser), index, rows, history))

    def check_account(browser: Browser) -> None:
        account(browser).check()

    return browse(
        index.run, SITE, lambda browser: account(browser).read(), check_account=check_account
    )


class _Account:
    def __init__(self, api: Api, index: Index, rows: Rows, history: History) -> None:
        self._api, self._index, self._rows, self._history = api, index, rows, history
        self._run, self._lists = index.run, Lists(api, index)
        self._now = iso_from_epoch(time.time()) or ""

    def _chats(self) -> Chats:
        return Chats(self._api, self._index, self._rows, self._history, self._now)

    def check(self) -> None:
        identity, known = self._api.read_session(), self._history.accounts()
        if known and self._api.user not in known:
            # Nobody has shown that an export spells the user's id as the site does.
            chats = self._chats()
            chats.walk_lists([])
            if not any(map(self._history.has, chats.listed)):
                raise other_account(self._run)
        require_account(self._run, [identity])

    def read(self) -> None:
        wants, by_cursor = self._run.wants, self._lists.by_cursor
        if wants("memories"):
            walk = by_cursor("memories", "/memories", include_memory_entries="true")
            self._replace("memories", walk, items.memory, LISTED_MEMORIES)
        if wants("custom_instructions"):
            self._read_instructions()
        if wants("custom_gpts"):
            walk = by_cursor("gpts", "/gizmos/mine", limit=100)
            if isinstance(walk.error, Denied) and not walk.pages:
                self._not_offered("custom_gpts", "list of custom_gpts")
            else:
                self._replace("custom_gpts", walk, items.gpt)
        if wants(_SHARES):
            self._read_shares()
        if wants("projects") or any(map(wants, _OF_CHATS)):
            walk = by_cursor("list", "/gizmos/snorlax/sidebar", conversations_per_gizmo=0)
            projects, is_all = self._replace("projects", walk, items.project)
            if any(map(wants, _OF_CHATS)):
                self._chats().collect(list(projects), is_all)

    def _replace(
        self, stream: str, walk: Walk, read: Callable[[object], items.Item], family: str = ""
    ) -> tuple[dict[str, Json], bool]:
        """What a whole list lacks has been deleted."""
        records, is_all = self._lists.records(walk, stream, f"list of {stream}", read)
        if is_all:
            self._rows.replace(stream, family, records.values())
        else:
            for record in records.values():
                self._rows.put(stream, record, family=family)
        return records, is_all

    def _read_instructions(self) -> None:
        stream, path, ground = "custom_instructions", "/user_system_messages", "instructions"
        try:
            record, shape, reply = items.instructions(self._api.call("instructions", path))
        except Denied:
            self._not_offered(stream, ground)
        except PageError as error:
            self._run.skip(stream, error.code, error.message, ground=ground, hint=error.hint)
        else:
            self._rows.put(stream, record, rank=LIVE)
            reading = self._index.unrecognised.reading(f"live {ground}", path)
            reading.check(shape, reply, None, (stream, record))
            self._run.covered(ground)

    def _read_shares(self) -> None:
        walk = self._lists.by_offset("/shared_conversations", order="created")
        shares, is_all = self._lists.records(walk, _SHARES, "list of shared links", items.share)
        for key, share in shares.items():
            self._rows.put(_SHARES, share, rank=LIVE)
            self._history.sight(_SHARES, key, self._api.user, self._now)
        if is_all:
            self._history.note_snapshot(_SHARES, self._api.user, self._now)

    def _not_offered(self, stream: str, ground: str) -> None:
        self._run.left_out(stream, "not_offered_to_this_account")
        self._run.covered(ground)
