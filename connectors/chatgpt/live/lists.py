"""Walking the API's lists to their ends, by offset or by cursor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from urllib.parse import urlencode

from ...kit import Index, Json, Run, encode
from ...kit.browser import PageError
from ...kit.errors import Hint
from ..records import Malformed
from . import shapes
from .api import Api
from .items import Item
from .replies import Listing

_PAGE_SIZE = 100
_Get = Callable[[Json], Listing]


@dataclass
class Walk:
    """One list, as far as it could be read. An item may come twice."""

    path: str
    pages: list[Listing] = field(default_factory=list)
    error: PageError | None = None

    @property
    def items(self) -> list[object]:
        return [item for page in self.pages for item in page.items]

    @property
    def total(self) -> int | None:
        """The site's own count, if every page gave the same."""
        first, *others = [page.beside.get("total") for page in self.pages] or [None]
        return first if type(first) is int and all(other == first for other in others) else None

    @property
    def has_shifted(self) -> bool:
        """Whether the count changed meanwhile. A deletion makes the walk pass over an item."""
        return len({str(page.beside.get("total")) for page in self.pages}) > 1

    @property
    def has_missing(self) -> bool:
        return any(page.beside.get("has_missing_conversations") for page in self.pages)


class Lists:
    def __init__(self, api: Api, index: Index) -> None:
        self._api, self._index, self._run = api, index, index.run

    def by_offset(self, path: str, *, vital: bool = False, **query: object) -> Walk:
        return self._walk("list", path, query, _offset_pages, vital)

    def by_cursor(self, kind: str, path: str, **query: object) -> Walk:
        return self._walk(kind, path, query, _cursor_pages, vital=False)

    def _walk(
        self,
        kind: str,
        path: str,
        query: Json,
        pages: Callable[[_Get], Iterator[Listing]],
        vital: bool,
    ) -> Walk:
        def get(position: Json) -> Listing:
            address = f"{path}?{urlencode(query | position)}"
            listing: Listing = self._api.call(kind, address, vital=vital)
            return listing

        walk = Walk(path)
        try:
            for page in pages(get):
                walk.pages.append(page)
        except PageError as error:
            walk.error = error
        return walk

    def records(
        self, walk: Walk, stream: str, ground: str, read: Callable[[object], Item]
    ) -> tuple[dict[str, Json], bool]:
        """By id, what `read` makes of the items; and whether that is all. The rest become gaps."""
        run, records, malformed = self._run, {}, {}
        for item in walk.items:
            try:
                found = read(item)
                records[found.record["id"]] = found
            except Malformed:
                malformed[encode(item)] = item
        if walk.pages:
            reading = self._index.unrecognised.reading(f"live {ground}", walk.path)
            for page in walk.pages:
                reading.check(shapes.LISTING, page.beside)
            for record, shape, value in records.values():
                reading.check(shape, value, None, (stream, record))
            for item in malformed.values():
                reading.keep("malformed_item", item, None, (stream, {}))
        gaps: list[tuple[str, str, Hint]] = []
        if malformed:
            problem = f"{len(malformed)} item(s) lack an id or a text. They are in `unrecognised`."
            gaps.append(("malformed_item", problem, "retry_on_connector_upgrade"))
        if walk.error:
            gaps.append((walk.error.code, walk.error.message, walk.error.hint))
        elif walk.has_missing or (walk.total or 0) > len(records) + len(malformed):
            problem = "ChatGPT says that it has more than it listed. Sync again later."
            gaps.append(("list_incomplete", problem, "retry_by_runtime"))
        for reason, problem, hint in gaps:
            run.skip(
                gap_stream(run, stream),
                reason,
                f"The {ground}: {problem}",
                ground=ground,
                hint=hint,
            )
        run.covered(ground)
        return {key: found.record for key, found in records.items()}, not (gaps or walk.has_shifted)


def gap_stream(run: Run, stream: str) -> str | None:
    """A run may ask for the chats' messages alone, and must still hear of what is missing."""
    return stream if run.wants(stream) else None


def _offset_pages(get: _Get) -> Iterator[Listing]:
    first = {"offset": 0, "limit": _PAGE_SIZE}
    offset, before = 0, None
    while True:
        page = get(first | {"offset": offset})
        if page.items and page.items == before:
            raise _endless()
        yield page
        limit, total = page.beside.get("limit"), page.beside.get("total")
        is_short = len(page.items) < (min(limit, _PAGE_SIZE) if type(limit) is int else _PAGE_SIZE)
        has_more = type(total) is int and offset + len(page.items) < total
        if not page.items or (is_short and not has_more):
            break
        offset, before = offset + len(page.items), page.items
    if offset:
        yield get(first)  # What changed meanwhile has jumped to the top.


def _cursor_pages(get: _Get) -> Iterator[Listing]:
    position: Json = {}
    passed: list[object] = []
    while True:
        page = get(position)
        yield page
        cursor = page.beside.get("cursor")
        if cursor in (None, ""):
            break
        if cursor in passed:
            raise _endless()
        passed.append(cursor)
        position = {"cursor": cursor}
    if passed:
        yield get({})


def _endless() -> PageError:
    message = "ChatGPT gave the same page of a list again, so its end was not reached."
    return PageError("endless_list", message, "retry_on_connector_upgrade")
