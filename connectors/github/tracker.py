"""Issues and pull requests in the index. Whichever way a version comes, the newest stands."""

from ..kit import Index, Json, Row, Rows
from . import records

# A rank is `updated_at`, which has whole seconds, and then one of these to settle a tie.
LISTED, SEARCHED = "2", "1"
_GONE = "~"  # Above every time.
_OWNER = "owner"


def delivered(number: int, *, opening: bool) -> str:
    """Below a sync's tie-break. An issue's opening precedes all else of the same second."""
    return f"0 {0 if opening else number:012}"


class Tracker:
    """A row's family is its number, since a pull object names its issue by nothing else."""

    def __init__(self, index: Index, rows: Rows) -> None:
        self._db, self._rows = index.db, rows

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
        issue, pull = self._find("issues", shared), self._find("pull_requests", shared)
        if not issue and not pull:
            return None
        newer = bool(issue and self._put("issues", issue | shared, tie))
        if issue and not pull and self.is_owner(shared["user_id"]):
            # The issue may be newer than this delivery, and then lends the row its fields.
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

    def _find(self, stream: str, shared: Json) -> Json | None:
        for row in self._rows.family(stream, str(shared["number"])):
            field = "repository_id" if row.data["repository_id"] else "repository_full_name"
            if row.data[field] == shared[field] and row.data.get("is_pull_request", True):
                return row.data
        return None

    def _put(self, stream: str, record: Json, tie: str) -> bool:
        rank = f"{record['updated_at']} {tie}"
        # In one order of fields, since the index compares rows as text.
        ordered = dict(sorted(record.items()))
        return self._rows.put(stream, ordered, rank=rank, family=str(record["number"]))


def _with_repository(record: Json, stored: Row | None) -> Json:
    """A search result names its repository and does not give the id."""
    if record["repository_id"] or not stored:
        return record
    return record | {"repository_id": stored.data["repository_id"]}
