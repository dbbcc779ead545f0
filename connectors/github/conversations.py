"""Syncs issues and pull requests, by what was updated since the last complete walk."""

from datetime import timedelta
from urllib.parse import quote

from ..kit import Json, Rows, Total
from ..kit.http import Reply
from ..kit.http_errors import RateLimited, Transient
from ..kit.origins import target_of
from . import records, shapes
from .inventories import CLOCK_MARGIN
from .search import Search
from .tracker import LISTED, SEARCHED, Tracker
from .walk import PAGE, Walk

_SEARCH_LAG = timedelta(days=1)


class Conversations:
    def __init__(self, walk: Walk, rows: Rows, tracker: Tracker) -> None:
        self._walk, self._api, self._rows, self._tracker = walk, walk.api, rows, tracker
        self._author = f"author:{walk.api.identity.body['login']}"
        self._search_from = (walk.api.identity.date - _SEARCH_LAG).date().isoformat()

    def issues(self, positions: Json) -> None:
        wanted = self._walk.run.options["issue_filter"]
        if positions.get("issues", {}).get("filter") != wanted:
            positions["issues"] = {"filter": wanted}
        position = positions["issues"]
        if "next" in position:
            self._list_issues(position)
        self._list_issues(position)
        # The list leaves out what the owner opened in other people's projects.
        query = f"type:issue {self._author}{_updated(position.get('searched'))}"
        for record in Search(self._walk, query).results(records.issue):
            self._tracker.put_issue(record, SEARCHED)
        if self._walk.clean:
            position["searched"] = self._search_from

    def pull_requests(self, positions: Json) -> None:
        position = positions.setdefault("pull_requests", {})
        query = f"type:pr {self._author}"
        if since := position.get("searched"):
            total = Search(self._walk, query, {"per_page": 1}).total
            for record in Search(self._walk, query + _updated(since)).results(records.pull_request):
                self._tracker.put_search_result(record, refresh=False)
            held = self._tracker.count_pull_requests() - position["unlisted"]
            if total != held and self._walk.clean:
                total = self._search_all(query, position, refresh=False)
        else:
            total = self._search_all(query, position, refresh=True)
        if self._walk.clean:
            position["searched"] = self._search_from
        unlisted = position.setdefault("unlisted", 0)
        self._walk.run.left_out("pull_requests", "kept_but_no_longer_listed", unlisted)
        if total is not None:
            label = "GitHub's count of the owner's pull requests, plus those it no longer lists"
            # A webhook may add one before the next sync.
            self._rows.total(
                Total("pull_requests", total + unlisted, relation="at_least", label=label)
            )
        lacks = "The pull request is stored without its latest detail"
        self._walk.fetch_each(self._tracker.details_due(), self._fetch_detail, lacks)

    def _list_issues(self, position: Json) -> None:
        """Newest first: an edit during the walk then repeats a row, and never hides one."""
        if link := position.pop("next", None):
            began, first = position["began"], self._resumed(link, position)
        else:
            began = records.stamp(self._api.identity.date - CLOCK_MARGIN)
            query = {"filter": position["filter"], "state": "all", "sort": "updated", **PAGE}
            since = {"since": position["since"]} if "since" in position else {}
            first = self._api.get("/issues", query | since)
        for page in self._api.pages(first):
            for record in self._walk.read(page, page.body, records.issue):
                self._tracker.put_issue(record, LISTED)
            position.pop("next", None)
            if self._walk.clean and "next" in page.links:
                position |= {"next": target_of(page.links["next"]), "began": began}
        position.pop("began", None)
        if self._walk.clean:
            position["since"] = began

    def _resumed(self, link: str, position: Json) -> Reply:
        """A link that GitHub refuses is dropped, and the next sync starts that walk again."""
        try:
            return self._api.follow(link)
        except (RateLimited, Transient):
            position["next"] = link
            raise

    def _search_all(self, query: str, position: Json, *, refresh: bool) -> int | None:
        search, listed = Search(self._walk, query), set()
        for record in search.results(records.pull_request):
            self._tracker.put_search_result(record, refresh=refresh)
            listed.add(record["id"])
        if self._walk.clean:
            position["unlisted"] = self._tracker.count_pull_requests() - len(listed)
            self._tracker.forget_details_but(listed)
        return search.total

    def _fetch_detail(self, record: Json) -> None:
        repository = quote(record["repository_full_name"])
        pull = self._api.get(f"/repos/{repository}/pulls/{record['number']}").body
        self._tracker.put_detail(record, pull)
        self._walk.check(shapes.PULL, pull, record)


def _updated(since: str | None) -> str:
    return f" updated:>={since}" if since else ""
