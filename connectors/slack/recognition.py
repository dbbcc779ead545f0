"""Which files are a Slack export or slackdump's output, and of which workspace."""

import re
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from itertools import islice

from ..kit import Entry, InputError, Json
from ..kit.recognition import Recogniser, Sign, beginning, depth_below
from .kinds import LISTS
from .layout import NO_CONVERSATIONS, day_file, never_opened, role_of
from .reading import list_items
from .values import id_of

_EXPORT = "Slack export"
_ITEMS_SAMPLED = 2000
_LISTS = "|".join(
    map(re.escape, (*LISTS, *sorted(NO_CONVERSATIONS), "users.json", "org_users.json"))
)
_COMPANIONS = (
    rf"(teams/[^/]+/)?({_LISTS}|canvases\.json|__uploads/.+"
    r"|(FC.+|[^/]+)/(\d{4}-\d\d-\d\d[^/]*\.json|(attachments/)?F[A-Z0-9]{8,}-[^/]+))"
)
_MESSAGE = re.compile(r'"ts"\s*:\s*"?\d{9,10}\.\d')
_DUMPED_CHANNEL = re.compile(r'"channel_id"\s*:\s*"([CDG][A-Z0-9]+)"')


def look(entry: Entry) -> Sign | None:
    if entry.head.startswith(b"SQLite format 3\0"):
        return _database(entry)
    start = beginning(entry)
    role = role_of(entry) if start else None
    root, sign = entry.folder, None
    if role == "channels":
        listed = [item["id"] for item in _listed(entry, "CDG") if {"created", "members"} & {*item}]
        if listed:
            is_public = entry.base_name.lower() == "channels.json"
            sign = Sign(what=_EXPORT, keys={"channels": listed}, keys_are_complete=is_public)
    elif role == "users":
        sign = _workspace(entry)
    elif role == "day" and _MESSAGE.search(start) and (day := day_file(entry.name)):
        root, sign = day.root, Sign(what=_EXPORT)
    elif role == "dump" and (channel := _DUMPED_CHANNEL.search(start)):
        sign = Sign(what="slackdump dump", keys={"channels": [channel[1]]})
    if sign:
        sign.depth = depth_below(entry, re.sub(r"/teams/[^/]+$", "", root))
        sign.companions = _COMPANIONS
    return sign


def _listed(entry: Entry, first_letters: str) -> list[Json]:
    found = []
    with suppress(InputError):  # The sync reports it.
        for item in islice(list_items(entry), _ITEMS_SAMPLED):
            if re.fullmatch(rf"[{first_letters}][A-Z0-9]+", id_of(item.value) or ""):
                found.append(item.value)
    return found


def _workspace(entry: Entry) -> Sign | None:
    """Guests of other workspaces are listed too, and an organisation has several."""
    teams = Counter(str(user["team_id"]) for user in _listed(entry, "UW") if user.get("team_id"))
    if not teams:
        return None
    is_grid = entry.base_name.lower() == "org_users.json" or "/teams/" in entry.name
    return Sign(account=min(teams, key=lambda id: (-teams[id], id)), account_is_guess=is_grid)


def _database(entry: Entry) -> Sign | None:
    if not all(table in entry.head for table in (b"CHUNK", b"SESSION", b"CHANNEL")):
        return None
    own = re.escape(entry.base_name)
    sign = Sign(what="slackdump archive", depth=1, companions=rf"{own}(-wal)?|__uploads/.+")
    with (
        entry.on_disk() as path,
        suppress(sqlite3.Error),  # The sync reports it.
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as db,
    ):
        sign.keys["channels"] = [str(id) for (id,) in db.execute("SELECT DISTINCT ID FROM CHANNEL")]
        for (team,) in db.execute("SELECT TEAM_ID FROM WORKSPACE LIMIT 1"):
            sign.account = team
    return sign


RECOGNISER = Recogniser(
    look, promising=r"(^|/)((org_)?users|channels)\.json$|slackdump", skip=never_opened
)
