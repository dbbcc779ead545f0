"""The option `store_attachments`: the uploads that slackdump downloads beside the messages."""

from pathlib import Path

from ..kit import Entry, Index, Rows
from .layout import upload_id


class Uploads:
    def __init__(self, index: Index, rows: Rows) -> None:
        self._run, self._rows = index.run, rows
        self.are_stored = bool(self._run.options["store_attachments"] and self._run.wants("files"))
        self._afresh = not any(index.landed.values())  # Then a lost blob is sent again.
        self._waiting: dict[str, Path] = {}

    def add(self, entry: Entry) -> None:
        """One in a folder may wait, since the source that describes it may be read later."""
        file_id = upload_id(entry.name)
        assert file_id
        if entry.path and self._rows.get("files", {"id": file_id}) is None:
            self._waiting[file_id] = entry.path
        else:
            with entry.on_disk(self._run.work_dir) as path:
                self._store(file_id, path)

    def finish(self) -> None:
        for file_id, path in self._waiting.items():
            self._store(file_id, path)

    def _store(self, file_id: str, path: Path) -> None:
        row = self._rows.get("files", {"id": file_id})
        if row is None or not path.exists():
            self._run.left_out("files", "upload_of_no_file_that_was_read")
            return
        stored = row.data.get("blob_ref")
        if stored and stored["size_bytes"] == path.stat().st_size and not self._afresh:
            return
        with path.open("rb") as content:
            kind = row.data["mimetype"] or "application/octet-stream"
            blob = self._run.blobs.upload(
                content, stream="files", record_key=file_id, mime_type=kind
            )
        self._rows.put("files", row.data | {"blob_ref": blob}, rank=row.rank)
