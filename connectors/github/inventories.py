"""Repositories, stars and gists: lists in which absence is the only sign of a deletion."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

from ..kit import Index, Json, Rows, Total
from ..kit.http import Api
from . import records
from .tracker import Tracker
from .walk import PAGE, Walk

CLOCK_MARGIN = timedelta(minutes=5)
_STARS = "application/vnd.github.star+json"
_TOTALS = ("all", "public", "private")


def reach_of(api: Api) -> str:
    """What the token may see: its scopes or, as a fine-grained one states none, which it is."""
    scopes = api.identity.headers.get("x-oauth-scopes")
    if scopes is None:
        return f"token-{hashlib.sha256(api.token.encode()).hexdigest()[:12]}"
    return " ".join(sorted(scopes.replace(",", " ").split()))


class Inventory:
    """A row is deleted only by a token that reaches as far as the one that last saw it."""

    def __init__(self, walk: Walk, index: Index, rows: Rows, tracker: Tracker) -> None:
        self._db, self._tracker = index.db, tracker
        self._walk, self._rows, self._api, self._stream = walk, rows, walk.api, walk.stream
        self._reach = reach_of(walk.api)
        self._profile: Json = walk.api.identity.body
        self._unseen: list[Json] = []

    def repositories(self, positions: Json) -> None:
        known = {row["id"] for row in self._live()}
        try:
            self._read_all("/user/repos", {"sort": "full_name"}, records.repository)
        finally:
            # An older repository that has just come into view brings issues that no delta names.
            issues = positions.get("issues", {})
            since = issues.get("began") or issues.get("since")
            for row in self._live() if since else ():
                if row["id"] not in known and (row["created_at"] or "") < since:
                    positions.pop("issues", None)
        owner = self._api.account_id
        self._report_total(
            "public", self._profile.get("public_repos"), owner_id=owner, private=False
        )
        private = self._profile.get("owned_private_repos")
        private = self._if_visible(private, "repo", owner_id=owner, private=True)
        self._report_total("private", private, owner_id=owner, private=True)

    def stars(self) -> None:
        probe = self._api.get("/user/starred", {"per_page": 1}, accept=_STARS)
        last = parse_qs(urlsplit(probe.links.get("last", "")).query).get("page", [""])[0]
        count = int(last) if last.isdecimal() else None if probe.links else len(probe.body)
        self._read_all("/user/starred", {"sort": "created"}, records.star, _STARS)
        self._report_total("all", count)

    def gists(self, positions: Json) -> None:
        counts = {
            True: self._profile.get("public_gists"),
            False: self._profile.get("private_gists"),
        }
        if since := positions.get("gists"):
            self._read("/gists", {"since": since}, records.gist)
        stored = [row["public"] for row in self._live()]
        listed = (True,) if self._lacks_scope("gist") else (True, False)
        if not since or any(counts[kind] not in (None, stored.count(kind)) for kind in listed):
            self._read_all("/gists", {}, records.gist)
        if self._walk.clean:
            positions["gists"] = records.stamp(self._api.identity.date - CLOCK_MARGIN)
        self._report_total("public", counts[True], public=True)
        self._report_total(
            "private", self._if_visible(counts[False], "gist", public=False), public=False
        )

    def _lacks_scope(self, scope: str) -> bool:
        return "x-oauth-scopes" in self._api.identity.headers and scope not in self._reach.split()

    def _if_visible(self, count: int | None, scope: str, **where: object) -> int | None:
        """The profile counts private things that the token may not list. Those are left out."""
        if count is None or scope in self._reach.split():
            return count
        hidden = count - sum(where.items() <= row.items() for row in self._live())
        if hidden > 0:
            self._walk.run.left_out(self._stream, "private_and_beyond_the_token", hidden)
        # A fine-grained token states no scopes, and may well see them all.
        return None if hidden > 0 or self._lacks_scope(scope) else count

    def _read_all(
        self, path: str, query: Json, make: Callable[[Json], Json], accept: str | None = None
    ) -> None:
        seen, pages = self._read(path, query, make, accept)
        unseen = [row for row in self._live() if row["id"] not in seen]
        if pages > 1 and any(self._within_reach(row) for row in unseen):
            # Pages are offsets into a live list, so one walk can skip a row that is there.
            seen, _ = self._read(path, query, make, accept)
            unseen = [row for row in unseen if row["id"] not in seen]
        for row in unseen:
            if self._walk.complete and self._within_reach(row):
                self._rows.delete(self._stream, row)
                if self._stream == "gists":
                    self._tracker.delete_children("gist_files", row["id"])
            else:
                self._unseen.append(row)
        self._walk.run.left_out(self._stream, "kept_but_no_longer_listed", len(self._unseen))

    def _read(
        self, path: str, query: Json, make: Callable[[Json], Json], accept: str | None = None
    ) -> tuple[set[str], int]:
        seen, pages = set(), 0
        try:
            for page in self._api.pages(self._api.get(path, PAGE | query, accept=accept), accept):
                pages += 1
                for record in self._walk.read(page, page.body, make):
                    self._rows.put(self._stream, record)
                    sighting = (self._stream, record["id"], self._reach)
                    self._db.execute("INSERT OR REPLACE INTO sightings VALUES (?, ?, ?)", sighting)
                    seen.add(record["id"])
                    if self._stream == "gists":
                        self._tracker.parent_seen("gist_files", record)
        except Exception:
            for name in _TOTALS:  # Half a list meets neither old nor new.
                self._rows.total(Total(self._stream, 0, id=name, withdrawn=True))
            raise
        return seen, pages

    def _live(self) -> list[Json]:
        return [row.data for row in self._rows.family(self._stream, "") if not row.deleted]

    def _within_reach(self, row: Json) -> bool:
        query = "SELECT reach FROM sightings WHERE stream = ? AND id = ?"
        (reach,) = self._db.execute(query, (self._stream, row["id"])).fetchone()
        return set(reach.split()) <= set(self._reach.split())

    def _report_total(self, name: str, count: int | None, **where: object) -> None:
        if count is None:
            self._rows.total(Total(self._stream, 0, id=name, withdrawn=True))
            self._walk.run.progress(
                f"Not checked: this token may not count, or not list, {name} {self._stream}."
            )
            return
        kept = any(where.items() <= row.items() for row in self._unseen)
        self._rows.total(
            Total(
                self._stream,
                count,
                where=where or None,
                relation="at_least" if kept else "equal",
                id=name,
                label=f"GitHub's count of {name} {self._stream}",
            )
        )
