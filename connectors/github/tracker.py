"""Issues and pull requests in the index. Whichever way a version comes, the newest wins."""

from ..kit import Index, Json, Row, Rows
from . import records

# A rank is `updated_at`, which has whole seconds, and then one of these to break a tie.
LISTED, SEARCHED = "2", "1"
_GONE = "~"  # Above every time.
_OWNER = "owner"
# For each parent of a stream's rows: its latest version, and the one whose children are stored.
_PARENTS = """
CREATE TABLE IF NOT EXISTS parents (
    stream TEXT, id TEXT, version TEXT NOT NULL, fetched TEXT, PRIMARY KEY (stream, id))
    WITHOUT ROWID
"""
_PARENT_SEEN = """
INSERT INTO parents VALUES (?, ?, ?, NULL)
ON CONFLICT DO UPDATE SET version = max(version, excluded.version)
"""


def delivered(number: int, *, opening: bool) -> str:
    """Below a sync's tie-break. An issue's opening precedes all else of the same second."""
    return f"0 {0 if opening else number:012}"


class Tracker:
    """A row's family is its number, since a pull object names its issue by nothing else."""

    def __init__(self, index: Index, rows: Rows) -> None:
        self._db, self._rows = index.db, rows
        self._db.execute(_PARENTS)  # An index may be older than this table.

    def put_owner(self, user: Json) -> None:
        self._rows.put("user", user, family=_OWNER)

    def is_owner(self, user_id: str | None) -> bool:
        return any(row.data["id"] == user_id for row in self._rows.family("user", _OWNER))

    def has_issue(self, record: Json) -> bool:
        return self._rows.get("issues", record) is not None

    def put_issue(self, record: Json, tie: str) -> bool:
        stored = self._rows.get("issues", record)
        return self._put("issues", _with_repository(record, stored), tie)

    def delete_issue(self, record: Json) -> None:
        """For good, so that neither a late delivery nor a lagging search brings it back."""
        self._rows.put("issues", record, rank=_GONE)
        self._rows.delete("issues", record)
        self.delete_children("comments", record["id"])

    def parent_seen(self, stream: str, parent: Json) -> None:
        """A comment may come in the second of the change before it, so the version has a count."""
        version = f"{parent['updated_at']} {parent.get('comments') or 0:06}"
        self._db.execute(_PARENT_SEEN, (stream, parent["id"], version))

    def children_due(self, stream: str) -> list[str]:
        """The ids of the parents that changed, the latest first."""
        query = "SELECT id FROM parents WHERE stream = ? AND fetched IS NOT version"
        return [key for (key,) in self._db.execute(f"{query} ORDER BY version DESC, id", (stream,))]

    def children_fetched(self, stream: str, key: str) -> None:
        update = "UPDATE parents SET fetched = version WHERE stream = ? AND id = ?"
        self._db.execute(update, (stream, key))

    def make_children_due(self, stream: str) -> None:
        self._db.execute("UPDATE parents SET fetched = NULL WHERE stream = ?", (stream,))

    def delete_children(self, stream: str, key: str) -> None:
        self._rows.replace(stream, key, [])
        self._db.execute("DELETE FROM parents WHERE stream = ? AND id = ?", (stream, key))

    def put_search_result(self, record: Json, *, refresh: bool) -> None:
        """Detail that was fetched before stays, until newer detail comes."""
        stored = self._rows.get("pull_requests", record)
        changed = stored is None or record["updated_at"] > stored.data["updated_at"]
        detail = {name: stored.data[name] if stored else None for name in records.DETAIL_FIELDS}
        detail["merged_at"] = record["merged_at"] or detail["merged_at"]
        self._put("pull_requests", _with_repository(record, stored) | detail, SEARCHED)
        if changed or refresh:
            self._mark(record["id"], detail_due=True)

    def details_due(self) -> list[Json]:
        due = self._db.execute(
            "SELECT id FROM pull_requests WHERE detail_due ORDER BY id"
        ).fetchall()
        return [row.data for (key,) in due if (row := self._rows.get("pull_requests", {"id": key}))]

    def forget_details_but(self, listed: set[str]) -> None:
        """Those of pull requests that can no longer be seen would fail for ever."""
        for row in self.details_due():
            if row["id"] not in listed:
                self._mark(row["id"], detail_due=False)

    def put_detail(self, record: Json, pull: Json) -> None:
        shared = records.shared_with_issue(pull, pull["base"]["repo"])
        merged = record | records.pull_detail(pull) | {"repository_id": shared["repository_id"]}
        if shared["updated_at"] > record["updated_at"]:  # The search index lags.
            self._put("pull_requests", merged | shared, SEARCHED)
        else:
            self._put("pull_requests", merged, SEARCHED)
        self._mark(record["id"], detail_due=False)

    def put_delivered_pull(self, shared: Json, detail: Json, tie: str) -> bool | None:
        """Whether anything was newer. None if no sync has told its issue id yet."""
        issue, pull = self.find("issues", shared), self.find("pull_requests", shared)
        if not issue and not pull:
            return None
        newer = bool(issue and self._put("issues", issue | shared, tie))
        if issue and not pull and self.is_owner(shared["user_id"]):
            # The issue may be newer than this delivery, and then the row takes its fields.
            kept = ("id", "state_reason", "reactions_total_count", *(() if newer else shared))
            record = shared | detail | {name: issue[name] for name in kept}
            self._mark(record["id"], detail_due=True)
            return self._put("pull_requests", record, tie)
        if pull and self._put("pull_requests", pull | shared | detail, tie):
            self._mark(pull["id"], detail_due=True)  # Another change may share its second.
            return True
        return newer

    def count_pull_requests(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM pull_requests").fetchone()[0])

    def _mark(self, pull_id: str, *, detail_due: bool) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO pull_requests VALUES (?, ?)", (pull_id, detail_due)
        )

    def find(self, stream: str, shared: Json) -> Json | None:
        for row in self._rows.family(stream, str(shared["number"])):
            field = "repository_id" if row.data["repository_id"] else "repository_full_name"
            if row.data[field] == shared[field] and row.data.get("is_pull_request", True):
                return row.data
        return None

    def _put(self, stream: str, record: Json, tie: str) -> bool:
        rank = f"{record['updated_at']} {tie}"
        # In one order of fields, since the index compares rows as text.
        ordered = dict(sorted(record.items()))
        if not self._rows.put(stream, ordered, rank=rank, family=str(record["number"])):
            return False
        self.parent_seen("comments", record)
        if record.get("is_pull_request", True):
            self.parent_seen("reviews", record)
        return True


def _with_repository(record: Json, stored: Row | None) -> Json:
    """A search result names its repository and does not give the id."""
    if record["repository_id"] or not stored:
        return record
    return record | {"repository_id": stored.data["repository_id"]}
