"""What the readers of the three formats share."""

from collections.abc import Iterator

from ..kit import Entry, Item, Json, Source, decode_text, json_items
from .store import Origin, Seen, Store


class Reading:
    """One source on its way into the store."""

    def __init__(self, store: Store, source: Source) -> None:
        self.store, self.source, self.run = store, source, store.run
        self.gaps = 0
        self._saved = max(file.modified for file in source.files)

    def seen(self, at: int, order: float) -> Seen:
        """The fingerprint comes last, so that even a full tie ends alike in any order."""
        tie = f"{max(order, 0):012.0f} {max(self._saved, 0):016.3f} {self.source.fingerprint[:6]}"
        return Seen(at, tie)

    def gap(self, stream: str | None, reason: str, place: str, problem: str) -> None:
        self.gaps += 1
        self.run.skip(stream, reason, f"{place} {problem}", ground=self.source.name, locator=place)

    def origin(self, file: str, place: str) -> Origin:
        return Origin(file, place, self._malformed)

    def _malformed(self, at: Origin, stream: str, kind: str, problem: str, value: object) -> None:
        self.source.unrecognised.file = at.file
        self.source.unrecognised.keep(f"malformed {kind}", value, at.place, (stream, {}))
        advice = "Export it again, or accept the gap."
        self.gap(stream, f"malformed_{kind}", f"{at.file}, {at.place}", f"{problem}. {advice}")


def list_items(entry: Entry) -> Iterator[Item]:
    """A list may be `null`. An empty file is no list, but one that was cut off."""
    if len(entry.head) > 64 or decode_text(entry.head).strip() != "null":
        yield from array_items(entry)


def array_items(
    entry: Entry, under: str | None = None, beside: Json | None = None
) -> Iterator[Item]:
    # A `ts` that some tool wrote as a number keeps its digits.
    return json_items(entry.text(), entry.name, under=under, parse_float=str, beside=beside)
