"""A file of `slackdump dump`: one conversation, with each thread nested in its parent."""

from collections.abc import Iterator
from contextlib import suppress

from ..kit import Entry, InputError, Json
from .kinds import guessed_kinds
from .reading import Reading, array_items
from .shapes import DUMP
from .store import SWITCHED_OFF
from .values import id_of, items, microseconds, part, text, timestamp


class Dump:
    def __init__(self, reading: Reading, entry: Entry) -> None:
        """The first pass, for the conversation's id and the time of its last message."""
        self._reading = reading
        self._about: Json = {}
        self._latest = 0
        with suppress(InputError):  # The second pass reports it.
            for _, message in self._messages(entry):
                sent = microseconds(timestamp(part(message).get("ts"))) // 1_000_000
                self._latest = max(self._latest, sent)
        self.channel_id = id_of({"id": self._about.get("channel_id")})

    def _messages(self, entry: Entry) -> Iterator[tuple[str, object]]:
        try:
            for number, message, _ in array_items(entry, "messages", self._about):
                yield f"item {number}", message
                for at, reply in enumerate(items(part(message).get("slackdump_thread_replies")), 1):
                    yield f"item {number}, reply {at}", reply
        except InputError as error:
            if error.code != "wrong_input" or self._about.get("messages", "") is not None:
                raise

    def read(self, entry: Entry) -> None:
        assert self.channel_id
        reading, store = self._reading, self._reading.store
        name = text(self._about.get("name"))
        kinds = guessed_kinds(self.channel_id, name or "")
        if not store.wants(kinds):
            store.run.left_out("channels", SWITCHED_OFF)
            store.run.left_out("messages", SWITCHED_OFF, sum(1 for _ in self._messages(entry)))
            return
        seen = reading.seen(self._latest, entry.modified)
        store.channel({"id": self.channel_id, "name": name}, kinds, seen, None)
        reading.source.unrecognised.file = entry.name
        reading.source.unrecognised.check(
            DUMP, self._about, row=("channels", {"id": self.channel_id})
        )
        store.touched.add(self.channel_id)
        for place, message in self._messages(entry):
            store.message(self.channel_id, message, seen, reading.origin(entry.name, place))
