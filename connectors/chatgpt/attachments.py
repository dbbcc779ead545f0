"""One row for each file, from the messages that carry it and from its bytes, in either order."""

from ..kit import Json, Rows
from .records import Mention

STREAM = "attachments"
_BLANK = dict.fromkeys(
    "id conversation_id message_id create_time filename content_type size_bytes blob_ref "  # noqa: SIM905
    "content_sha256".split()
) | {"hydration_status": "deferred"}
UNKNOWN_TYPE = "application/octet-stream"


class Attachments:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def get(self, file_id: str) -> Json | None:
        found = self._rows.get(STREAM, {"id": file_id})
        return found.data if found else None

    def add_mention(self, conversation: str, mention: Mention) -> None:
        """A branched chat shares its files. The row names the latest message that carries one."""
        row = self._described(mention.file_id, mention.filename, mention.content_type)
        carrier = {
            "create_time": mention.create_time,
            "conversation_id": conversation,
            "message_id": mention.message_id,
        }
        row |= max(carrier, {field: row[field] for field in carrier}, key=_as_texts)
        if not row["blob_ref"] and mention.size_bytes is not None:
            row["size_bytes"] = max(row["size_bytes"] or 0, mention.size_bytes)
        self._rows.put(STREAM, row)

    def add_content(self, file_id: str, filename: str | None, blob: Json) -> None:
        content_type = None if blob["mime_type"] == UNKNOWN_TYPE else blob["mime_type"]
        stored = {
            "size_bytes": blob["size_bytes"],
            "blob_ref": blob,
            "content_sha256": blob["sha256"],
            "hydration_status": "hydrated",
        }
        self._rows.put(STREAM, self._described(file_id, filename, content_type) | stored)

    def delete_with(self, absent_chats: set[str]) -> None:
        for row in self._rows.family(STREAM, ""):
            if row.data["conversation_id"] in absent_chats:
                self._rows.delete(STREAM, row.data)
            elif row.deleted:
                self._rows.put(STREAM, row.data)

    def _described(self, file_id: str, filename: str | None, content_type: str | None) -> Json:
        row = self.get(file_id) or _BLANK | {"id": file_id}
        return row | {
            "filename": _fuller(row["filename"], filename),
            "content_type": _fuller(row["content_type"], content_type),
        }


def _as_texts(carrier: Json) -> list[str]:
    return [value or "" for value in carrier.values()]


def _fuller(one: str | None, other: str | None) -> str | None:
    """The same choice whichever came first."""
    return max(one, other, key=lambda text: (len(text or ""), text or ""))
