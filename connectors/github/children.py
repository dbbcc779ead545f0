"""Comments, reviews and gist files: rows that cost a request for each parent that has changed."""

from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from ..kit import Json, Rows
from ..kit.http_errors import HttpFailure
from . import records, shapes
from .tracker import Tracker
from .walk import PAGE, Walk

# For each stream, those that hold its parents.
PARENTS = {
    "gist_files": ("gists",),
    "comments": ("pull_requests", "issues"),
    "reviews": ("pull_requests", "issues"),
}


class Children:
    """A row's family is its parent's id."""

    def __init__(self, walk: Walk, rows: Rows, tracker: Tracker) -> None:
        self._walk, self._api, self._stream = walk, walk.api, walk.stream
        self._rows, self._tracker = rows, tracker

    def read(self, positions: Json) -> None:
        if self._stream not in positions:
            self._tracker.make_children_due(self._stream)
            positions[self._stream] = True
        due = [{"id": key} for key in self._tracker.children_due(self._stream)]
        lacks = f"An issue, pull request or gist is stored without its latest {self._stream}"
        self._walk.fetch_each(due, self._replace, lacks.replace("gist_files", "files"))

    def _replace(self, key: Json) -> None:
        stored = (self._rows.get(stream, key) for stream in PARENTS[self._stream])
        versions = [row.data for row in stored if row and not row.deleted]
        fetch = {"gist_files": self._files, "comments": self._comments, "reviews": self._reviews}
        was_clean, self._walk.clean = self._walk.clean, True
        try:
            found = fetch[self._stream](versions) if versions else []
        except HttpFailure as failure:
            if failure.status not in (404, 410):
                raise
            # The parent was deleted or hidden since it was listed. Its rows stay, as it does.
            self._walk.run.left_out(self._stream, "parent_no_longer_visible")
            return
        finally:
            whole = self._walk.clean
            self._walk.clean &= was_clean
        if whole:
            self._rows.replace(self._stream, key["id"], found)
            self._tracker.children_fetched(self._stream, key["id"])
        else:
            for record in found:
                self._rows.put(self._stream, record, family=key["id"])

    def _files(self, versions: list[Json]) -> list[Json]:
        (gist,) = versions
        body = self._api.get(f"/gists/{quote(gist['id'])}").body
        files = records.gist_files(body)
        self._walk.check(shapes.BY_STREAM["gists"], body, gist, "gists")
        cut = sum(file["truncated"] for file in files)
        self._walk.run.left_out(self._stream, "content_past_one_megabyte", cut)
        return files

    def _comments(self, versions: list[Json]) -> list[Json]:
        parent, found = _newest(versions), []
        if parent["comments"] != 0:
            found += self._list(parent, "issues", "comments", partial(records.comment, "issue"))
        if parent.get("is_pull_request", True):
            found += self._list(parent, "pulls", "comments", partial(records.comment, "review"))
        return found

    def _reviews(self, versions: list[Json]) -> list[Json]:
        return self._list(_newest(versions), "pulls", "reviews", records.review)

    def _list(
        self, parent: Json, kind: str, name: str, make: Callable[[Json, Json], Json]
    ) -> list[Json]:
        path = f"/repos/{quote(parent['repository_full_name'])}/{kind}/{parent['number']}/{name}"
        return [
            record
            for page in self._api.pages(self._api.get(path, PAGE))
            for record in self._walk.read(page, page.body, partial(make, parent))
        ]


def _newest(versions: list[Json]) -> Json:
    """Of a pull request's rows in the two streams."""
    return max(versions, key=lambda row: (row["updated_at"], row["comments"] or 0))
