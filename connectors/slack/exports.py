"""A workspace export, in two passes: its lists may come after the day files that they explain."""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime

from ..kit import Entry, InputError, Json, decode_text
from ..kit.unpack import tidy_name
from .kinds import LISTS, Kinds, guessed_kinds, stated_kind
from .layout import DayFile, Role
from .reading import Reading, array_items, list_items
from .store import SWITCHED_OFF, Origin, Seen
from .values import id_of, part, seconds


class Export:
    """The lists in one folder, and the conversations beside them. Grid has one for each team."""

    def __init__(self, reading: Reading, root: str) -> None:
        self.recognised = False
        self._reading, self._store, self._root = reading, reading.store, root
        self._folders: dict[str, tuple[str, Kinds]] = {}
        self._lists: set[str] = set()
        self._days: dict[str, str] = {}  # The hash of each day file that can be read.
        self._unlisted: set[str] = set()
        self._broken_list = False
        self._latest = 0  # An export does not state its date, but is no older than this.
        self._modified = 0.0

    @property
    def _seen(self) -> Seen:
        return self._reading.seen(self._latest, self._modified)

    def survey_list(self, entry: Entry, role: Role) -> None:
        self._modified = max(self._modified, entry.modified)
        name = entry.base_name.lower()
        try:
            for item in list_items(entry):
                if found := id_of(item.value):
                    self.recognised = True
                    self._latest = max(self._latest, _last_change(item.value))
                    if role == "channels":
                        self._lists.add(name)
                        listed = (found, stated_kind(item.value, LISTS[name]))
                        self._folders[found] = listed
                        self._folders[tidy_name(str(item.value.get("name") or found))] = listed
        except InputError as error:  # The second pass reports it.
            self._broken_list |= role == "channels"
            self.recognised |= error.code != "wrong_input"

    def survey_day(self, entry: Entry, day: DayFile) -> None:
        self._modified = max(self._modified, entry.modified)
        with suppress(ValueError):
            began = datetime.fromisoformat(day.day).replace(tzinfo=UTC)
            self._latest = max(self._latest, int(began.timestamp()))
        # Without lists, `attachments` is slackdump's folder of uploads and not a channel.
        if not self.recognised and day.folder != "attachments":
            self.recognised = '"ts"' in decode_text(entry.head)
        # Reading to the end also verifies a zip's checksum, before any row is stored.
        self._days[entry.name] = hashlib.file_digest(entry.stream, "sha256").hexdigest()[:32]

    def read_list(self, entry: Entry, role: Role) -> None:
        store, seen = self._store, self._seen
        for number, value, _ in list_items(entry):
            at = self._reading.origin(entry.name, f"item {number}")
            if not id_of(value):
                at.malformed(role, "entry", "has no valid `id`", value)
            elif role == "users":
                store.user(value, seen, at)
            elif role == "canvases":
                self._read_canvas(value, at)
            elif store.wants(kinds := stated_kind(value, LISTS[entry.base_name.lower()])):
                store.channel(value, kinds, seen, at)
            else:
                store.run.left_out("channels", SWITCHED_OFF)

    def _read_canvas(self, canvas: Json, at: Origin) -> None:
        # The list does not say where a canvas was shared. Those in wanted messages still land.
        if all(map(self._store.wants, {kinds for _, kinds in self._folders.values()})):
            self._store.file(canvas | {"mode": "quip"}, self._seen, at)
        else:
            self._store.run.left_out("canvases", "listed_without_a_channel")

    def read_day(self, entry: Entry, day: DayFile) -> None:
        store, reading = self._store, self._reading
        if entry.name not in self._days:
            return
        if not day.folder:
            raise InputError(
                "wrong_input",
                entry.name,
                "a day's messages do not name their channel. Use the whole export.",
            )
        channel_id, kinds = self._folders.get(day.folder) or (day.folder, guessed_kinds(day.folder))
        if not store.wants(kinds):
            store.run.left_out("messages", SWITCHED_OFF, sum(1 for _ in array_items(entry)))
            return
        if day.folder not in self._folders:
            self._unlisted.add(day.folder)
            if self._broken_list:
                return  # Its id is probably in the part of the list that is lost.
        store.touched.add(channel_id)
        mark = f"{channel_id} {self._days[entry.name]}"
        if store.mark_of(entry.name) == mark:
            return
        gaps, seen = reading.gaps, self._seen
        for number, value, _ in array_items(entry):
            store.message(channel_id, value, seen, reading.origin(entry.name, f"item {number}"))
        if reading.gaps == gaps:
            store.set_mark(entry.name, mark)

    def finish(self) -> None:
        run = self._store.run
        canvases = {folder for folder in self._unlisted if folder.startswith("FC:")}
        if canvases:
            run.progress(
                f"{self._root}: {len(canvases)} folders of canvas comments are in no list. "
                "Their messages have the folder's name as channel_id."
            )
        for folder in sorted(self._unlisted - canvases):
            outcome = (
                "It was not read, as a list is damaged."
                if self._broken_list
                else "Its messages have the folder's name as channel_id."
            )
            self._reading.gap(
                "channels",
                "unlisted_folder",
                f"{self._root}/{folder}".lstrip("/"),
                f"is in no list of conversations. {outcome} Use the whole export, with "
                "channels.json, groups.json, mpims.json and dms.json.",
            )
        if self._lists == {"channels.json"}:
            run.progress(
                f"{self._root} lists public channels only: private channels and direct messages "
                "are not covered."
            )


def _last_change(item: Json) -> int:
    times = [item.get("created"), item.get("updated")]
    times += [part(item.get(name)).get("last_set") for name in ("topic", "purpose")]
    return max(seconds(time) or 0 for time in times)
