"""The stream `unrecognised`: the parts of the input that a connector has no rule for.

Its rows are stored in the index like any other. A second table says which unit of input, such as a
file or a message, showed each part. Reading a unit again replaces what it showed, so a part whose
shape a later release knows is deleted. That table holds no values or keys, only their hashes.
"""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from .archives import Entry
from .redaction import is_secret_file, redact_entry
from .scope import StreamScope, canonical
from .shapes import Shape
from .text import decode_text
from .wire import Json, encode
from .worth import holds_words_or_money

if TYPE_CHECKING:
    from .index import Index

STREAM = "unrecognised"
SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_sightings (
    unit TEXT, part TEXT, count INTEGER NOT NULL, version TEXT NOT NULL,
    source TEXT, absent INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (unit, part)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS kit_sightings_by_part ON kit_sightings (part);
"""
_SIGHT = """
INSERT INTO kit_sightings (unit, part, count, version, source) VALUES (?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET count = count + excluded.count
"""
# A row's `family` and `rank` are the stream and the key of the record that it belongs to.
_PUT = f"""
INSERT INTO kit_rows VALUES ('{STREAM}', ?, ?, ?, 0, ?, ?)
ON CONFLICT (stream, key) DO UPDATE SET generation = excluded.generation, data = excluded.data
"""
# A key is `"PART-N"`: the Nth equal value in one unit, or with 0 the count of a path.
_MISJUDGED = f"""
SELECT rowid FROM kit_rows AS row WHERE stream = '{STREAM}' AND deleted = (
    EXISTS (SELECT 1 FROM kit_sightings WHERE part = substr(CAST(row.key AS TEXT), 2, 24)
            AND count >= CAST(substr(CAST(row.key AS TEXT), 27) AS INTEGER) AND NOT absent)
    AND NOT EXISTS (SELECT 1 FROM kit_rows
                    WHERE stream = row.family AND key = CAST(row.rank AS BLOB) AND deleted)
    AND NOT EXISTS (SELECT 1 FROM kit_packs WHERE stream = row.family
                    AND family = json_extract(nullif(row.rank, ''), '$[0]') AND deleted))
"""
_FILE_BYTES = 8 << 20
_NOTES = re.compile(
    r"[A-Z_]+\.md|(?i:(readme|licen[sc]e)(\.txt|\.md)?|desktop\.ini|thumbs\.db|\.git\w+)"
)
_BINARY = re.compile(r"^%PDF|\0|^.{0,64}\ufffd")
_SUFFIX = re.compile(r"\.[a-z0-9]{1,8}$")
_LAST_NAME = re.compile(r"[^.]*$")

Owner = tuple[str, Json]  # A stream, and a record of it or just its key fields.


class Unrecognised:
    """A connection's unrecognised parts. Without the stream in the manifest, nothing is stored."""

    def __init__(self, index: "Index") -> None:
        self._index, self._db, self._run = index, index.db, index.run
        self._version = self._run.manifest["version"]
        self._has_any = bool(self._db.execute("SELECT 1 FROM kit_sightings").fetchone())
        self._counts: dict[str, Counter[str]] = {}  # By unit and part, until the next commit.
        self._examples: dict[str, Json] = {}
        self._sent = index.landed_generation(STREAM)

    def reading(self, unit: str, file: str | None = None, *, resumed: bool = False) -> "Reading":
        """Start to read `unit`. Unless `resumed`, that withdraws what was reported of it before."""
        if self._has_any and not resumed:
            unit_id = _hash(unit)
            self._counts.pop(unit_id, None)
            # What an older release saw in other units goes too: those may never be read again.
            self._db.execute(
                "DELETE FROM kit_sightings WHERE part IN"
                " (SELECT part FROM kit_sightings WHERE unit = ?1) AND version != ?2",
                (unit_id, self._version),
            )
            self._db.execute("DELETE FROM kit_sightings WHERE unit = ?", (unit_id,))
        return Reading(self, unit, file)

    def note_present(self, sources: Collection[str]) -> None:
        """A file that was reported by name alone is no finding while its source is gone."""
        if self._has_any:
            self._db.execute(
                "UPDATE kit_sightings SET absent = source NOT IN (SELECT value FROM json_each(?))"
                " WHERE source IS NOT NULL",
                (encode(list(sources)).decode(),),
            )

    def add(self, unit: str, row: Json, owner: Owner | None, source: str | None = None) -> None:
        if self._run.unrecognised is None:
            return
        self._has_any = True
        stream, key = owner[0] if owner else None, self._key(owner)
        if row["counted_only"]:
            part = _hash([row["path"], stream])
            self._counts.setdefault(_hash(unit), Counter())[part] += 1
            self._examples.setdefault(part, row | {"record_stream": stream, "record_key": None})
            return
        name = _LAST_NAME.findall(row["path"])[0]
        if row["value"] is not None:
            value = redact_entry("" if name.endswith("]") else name, row["value"], self._secrets)
            row["value"] = value if isinstance(value, str) else encode(value).decode()
        part = _hash([row["path"], stream, key, row["value"] or row["file"]])
        sighting = (_hash(unit), part, 1, self._version, source)
        (number,) = self._db.execute(f"{_SIGHT} RETURNING count", sighting).fetchone()
        row |= {"record_stream": stream, "record_key": key and canonical(key), "count": 1}
        self._put(f"{part}-{number}", row, encode(key).decode() if key else "")

    def _key(self, owner: Owner | None) -> str | list[str] | None:
        return self._run.streams[owner[0]].key_of(owner[1]) if owner and owner[1] else None

    @cached_property
    def _secrets(self) -> list[str]:
        declared = self._run.manifest.get("credentials_schema", {}).get("properties", {})
        names = [name for name, spec in declared.items() if spec.get("format") == "password"]
        return [secret for name in names if (secret := os.environ.get(name))]

    def _put(self, row_id: str, row: Json, owner_key: str = "") -> None:
        data = encode({"id": row_id, **dict(sorted(row.items()))})
        key, family = encode(row_id), row["record_stream"] or ""
        query = "SELECT 1 FROM kit_rows WHERE stream = ? AND key = ? AND data = ?"
        if not self._db.execute(
            query, (STREAM, key, data)
        ).fetchone():  # Or the cursors would move.
            self._db.execute(_PUT, (key, family, owner_key, self._index.generation, data))

    def store_counts(self) -> None:
        for unit_id, counts in self._counts.items():
            sightings = [(unit_id, part, n, self._version, None) for part, n in counts.items()]
            self._db.executemany(_SIGHT, sightings)
        for part, example in self._examples.items():
            query = "SELECT 1 FROM kit_rows WHERE stream = ? AND key = ? AND NOT deleted"
            if not self._db.execute(query, (STREAM, encode(f"{part}-0"))).fetchone():
                self._put(f"{part}-0", example | {"count": 0})
        self._counts, self._examples = {}, {}

    def _update_rows(self) -> None:
        self.store_counts()
        for (rowid,) in self._db.execute(_MISJUDGED).fetchall():
            self._db.execute(
                "UPDATE kit_rows SET deleted = NOT deleted, generation = ? WHERE rowid = ?",
                (self._index.generation, rowid),
            )
        query = (
            "SELECT data, (SELECT sum(count) FROM kit_sightings"
            "   WHERE part = substr(CAST(key AS TEXT), 2, 24))"
            " FROM kit_rows WHERE stream = ? AND CAST(key AS TEXT) LIKE '%-0\"' AND NOT deleted"
        )
        for data, count in self._db.execute(query, (STREAM,)).fetchall():
            row = msgspec.json.decode(data)
            if row["count"] != count:
                self._put(row.pop("id"), row | {"count": count})

    def publish(self) -> None:
        """Commit, and send the changes and this stream's cursor. `Index.checkpoint` does it."""
        scope = self._run.unrecognised
        if scope is None:
            return
        self._update_rows()
        self._index.commit()
        if not scope.wanted:
            return
        withheld = False
        query = (
            "SELECT data, deleted, family, rank FROM kit_rows WHERE stream = ? AND generation > ?"
            " ORDER BY generation, rowid"
        )
        for data, deleted, stream, key in self._db.execute(query, (STREAM, self._sent)):
            if deleted:
                self._run.delete(STREAM, msgspec.json.decode(data))
                continue
            owner, row = self._narrowed(stream), msgspec.json.decode(data)
            if owner and not self._asks_for(owner, key):
                withheld = True
                continue
            if owner and owner.fields and row["value"] is not None:
                row["value"], withheld = None, True  # It is none of the fields that were asked for.
            self._run.emit(STREAM, row)
        # The cursor waits for a run that may send them all.
        if not withheld and (cursor := self._index.cursor()):
            self._sent = cursor["generation"]
            self._run.checkpoint(STREAM, cursor)

    def _narrowed(self, stream: str) -> StreamScope | None:
        scope = self._run.streams.get(stream)
        return None if scope is None or scope.whole or not self._index.landed else scope

    def _asks_for(self, scope: StreamScope, key: str) -> bool:
        """A part of a record that the run does not ask for is not sent either."""
        if not scope.wanted:
            return False
        record = self._record(scope.name, key) if key else None
        return record is None or scope.narrow(record) is not None

    def _record(self, stream: str, key: str) -> Json | None:
        query = "SELECT data FROM kit_rows WHERE stream = ? AND key = ?"
        if found := self._db.execute(query, (stream, key.encode())).fetchone():
            return msgspec.json.decode(found[0], type=Json)
        parts = msgspec.json.decode(key)
        pack = self._index.packs.get(stream, parts[0]) if isinstance(parts, list) else []
        return next((row.data for row in pack if row.key == parts), None)


class Reading:
    """Reports the unrecognised parts of one unit of input.

    `path` says what kind of part it is, by names alone. `place` says where it is in the file, and
    `row` which record it belongs to: `(stream, record)`, or `(stream, {})` for one that has no key.
    """

    def __init__(self, parts: Unrecognised, unit: str, file: str | None) -> None:
        self._parts, self._unit = parts, unit
        self.file = file  # Set it as you go, where a unit has several files.

    def check(
        self, shape: Shape, value: object, place: str | None = None, row: Owner | None = None
    ) -> None:
        """`note` each part of a JSON value that `shape` does not name."""
        for path, part in shape.unknown(value):
            self.note(path, part, place, row)

    def note(
        self, path: str, value: object, place: str | None = None, row: Owner | None = None
    ) -> None:
        """Keep words and money. Only count ids and flags, and pass over what is empty."""
        if holds_words_or_money(value, _LAST_NAME.findall(path)[0]):
            self.keep(path, value, place, row)
        elif value not in (None, "", [], {}):
            self.count(path, place, row)

    def count(self, path: str, place: str | None = None, row: Owner | None = None) -> None:
        """Count a part that holds nothing worth keeping. It is no finding."""
        self._parts.add(self._unit, self._row(path, None, place, counted_only=True), row)

    def keep(
        self, path: str, value: object, place: str | None = None, row: Owner | None = None
    ) -> None:
        """Keep the value whatever it holds, but for credentials."""
        self._parts.add(self._unit, self._row(path, value, place), row)

    def keep_file(self, entry: Entry) -> None:
        """Keep the text of an unread file that is part of an export. Others are only named."""
        content = b"\0" if is_secret_file(entry.name) else entry.stream.read(_FILE_BYTES + 1)
        text = decode_text(content)
        if len(content) > _FILE_BYTES or _BINARY.search(text):
            self._file(entry.name, None, None)
            return
        try:
            value = msgspec.json.decode(text)
        except (ValueError, RecursionError):
            value = text.strip()
        if value not in (None, "", [], {}):
            self._file(entry.name, value, None)

    def name_file(self, name: str, source: str) -> None:
        """Report a file that may be anything, without its content, while `source` is there.

        Notes such as a README, and what a file manager leaves, are left out.
        """
        if not _NOTES.fullmatch(name.rpartition("/")[2]):
            self._file(name, None, source)

    def _file(self, name: str, value: object, source: str | None) -> None:
        row = self._row(file_path(name), value, None) | {"file": name}
        self._parts.add(self._unit, row, None, source)

    def _row(self, path: str, value: object, place: str | None, counted_only: bool = False) -> Json:
        row = {"path": path, "file": self.file, "place": place, "value": value}
        return row | {"counted_only": counted_only}


def file_path(name: str) -> str:
    """The `path` of a whole file. Its name may be private, so it has only the suffix."""
    suffix = _SUFFIX.search(name.lower())
    return f"file *{suffix[0] if suffix else ''}"


def _hash(value: object) -> str:
    return hashlib.blake2b(encode(value), digest_size=12).hexdigest()
