"""Read the exports in one source.

How new an export is shows only at its end, and so does a bad checksum. Its records therefore wait
in a temporary file until the whole source has been read.
"""

import json
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

import msgspec

from ..kit import (
    Entry,
    InputError,
    Item,
    Json,
    Run,
    Shape,
    Source,
    decode_text,
    encode,
    iso_from_epoch,
    json_items,
)
from ..kit.settings_files import setting_rows
from . import shapes
from .content import KNOWN_TYPES
from .layout import (
    PORTAL_PART,
    SHARD,
    is_left_out,
    kind_of,
    listed_files,
    may_lack_first_shard,
    shortfalls,
)
from .records import Extras, Malformed, conversation_id, read_conversation, read_share

_CONVERSATIONS_PER_PROGRESS = 1000


class Version(msgspec.Struct):
    """A conversation as one export has it."""

    record: Json
    messages: list[Json]
    checksum: int
    extras: Extras
    file: str
    item: int


@dataclass
class _File:
    """A conversations file, and where its versions wait."""

    name: str
    base_name: str
    size: int | None
    modified: float
    spool: IO[bytes]
    start: int
    count: int = 0
    newest: str = ""
    malformed: list[tuple[int, object]] = field(default_factory=list)  # Items, by number.

    def versions(self) -> Iterator[Version]:
        self.spool.seek(self.start)
        for _ in range(self.count):
            yield msgspec.json.decode(self.spool.readline(), type=Version)


@dataclass
class _Folder:
    files: list[_File] = field(default_factory=list)
    account: str | None = None
    listed: dict[str, int | None] = field(default_factory=dict)
    shares: list[Json] = field(default_factory=list)
    all_shares: bool = False
    settings: list[Json] | None = None
    small_files: list[tuple[str, Shape, object]] = field(default_factory=list)  # To be checked.


@dataclass
class Export:
    files: list[_File]
    stamp: str  # Sorts by age. It starts with `newest`.
    newest: str  # The latest `update_time` in it: an export does not state its own date.
    account: str | None
    all_conversations: bool  # So that one which it lacks was deleted.
    shares: list[Json]
    all_shares: bool
    settings: list[Json] | None

    def versions(self) -> Iterator[Version]:
        for file in self.files:
            yield from file.versions()


@contextmanager
def read_exports(run: Run, source: Source) -> Iterator[list[Export]]:
    import tempfile

    with tempfile.TemporaryFile(dir=run.work_dir) as spool:
        reader = _Reader(run, source, spool)
        for entry in source.entries():
            try:
                reader.read(entry)
            except InputError as error:
                source.problem(error)
        exports = reader.exports()
        reader.report_unread_files()
        yield exports


class _Reader:
    def __init__(self, run: Run, source: Source, spool: IO[bytes]) -> None:
        self._run, self._source, self._spool = run, source, spool
        self._folders: dict[str, _Folder] = {}
        self._unread: set[str] = set()

    def read(self, entry: Entry) -> None:
        kind = kind_of(entry)
        if kind is None:
            if not is_left_out(entry):
                self._unread.add(entry.name)
            return
        folder = self._folders.setdefault(entry.folder, _Folder())
        if kind == "conversations":
            self._read_conversations(entry, folder)
        elif kind == "shares":
            self._read_shares(entry, folder)
        elif kind == "settings":
            self._read_settings(entry, folder)
        elif kind == "user":
            match user := _small_json(entry):
                case {"id": str(account)}:
                    folder.account = encode(account).decode()
                    folder.small_files.append((entry.name, shapes.USER, user))
        else:
            manifest = _small_json(entry)
            if manifest is None:
                problem = "it is not JSON, so the export cannot be checked. Download it again."
                raise InputError("invalid_json", entry.name, problem)
            folder.listed = listed_files(manifest)
            if folder.listed:
                folder.small_files.append((entry.name, shapes.MANIFEST, manifest))

    def _read_settings(self, entry: Entry, folder: _Folder) -> None:
        match _small_json(entry):
            case dict(settings) | [dict(settings)]:
                rows = setting_rows(msgspec.json.decode(encode(settings)))
                folder.settings = [{"id": f"settings:{row['name']}", **row} for row in rows]
            case []:
                folder.settings = []
            case _:
                self._source.unrecognised.name_file(entry.name, self._source.name)

    def report_unread_files(self) -> None:
        """What lies in an export is kept. What lies beside a lone file may be anything."""
        reading, on_disk = self._source.unrecognised, {file.name for file in self._source.files}
        exports = {
            name: folder
            for name, folder in self._folders.items()
            if any(not self._tainted(file.name) for file in folder.files)
        }
        for folder in exports.values():
            for reading.file, shape, value in folder.small_files:
                reading.check(shape, value)
        inside = {
            name
            for name in self._unread
            for place, folder in exports.items()
            if _within(name, place) and (name not in on_disk or folder.account or folder.listed)
        }
        for name in sorted(self._unread - inside) if exports or not self._source.problems else ():
            reading.name_file(name, self._source.name)
        for entry in self._source.entries() if inside else ():
            if entry.name in inside:
                try:
                    reading.keep_file(entry)
                except InputError as error:
                    self._source.problem(error)

    def _read_conversations(self, entry: Entry, folder: _Folder) -> None:
        spool = self._spool
        file = _File(entry.name, entry.base_name, entry.size, entry.modified, spool, spool.tell())
        folder.files.append(file)
        unknown_types: Counter[str] = Counter()
        with_mapping = 0
        item = None
        for item in json_items(entry.text(), entry.name, under="conversations"):
            if isinstance(item.value, dict) and "mapping" in item.value:
                with_mapping += 1
            elif not with_mapping:
                _refuse_claude(entry, item.value)
            self._stage(entry, item, file, unknown_types)
            if item.number % _CONVERSATIONS_PER_PROGRESS == 0:
                self._run.progress(f"Reading {entry.name}", count=item.number)
        if item and not with_mapping:
            problem = "no item has a `mapping`, so this is not a ChatGPT export. Move it away."
            raise InputError("wrong_input", entry.name, problem)
        for name, count in unknown_types.items():
            self._run.progress(
                f"{entry.name}: {count} message(s) of the unknown type {name[:40]!r} kept as JSON"
            )

    def _stage(self, entry: Entry, item: Item, file: _File, unknown_types: Counter[str]) -> None:
        try:
            conversation = read_conversation(item.value)
        except Malformed as fault:
            file.malformed.append((item.number, item.value))
            key = conversation_id(item.value)
            self._gap("conversations", "malformed_conversation", entry, item, str(fault), key)
            return
        for reason, explanation in conversation.faults:
            self._gap("messages", reason, entry, item, explanation)
        self._run.left_out("messages", "node_without_message", conversation.nodes_without_message)
        types = (message["content_type"] for message in conversation.messages)
        unknown_types.update(name for name in types if name and name not in KNOWN_TYPES)
        record = conversation.record
        checksum = zlib.crc32(item.text.encode())
        version = Version(
            record, conversation.messages, checksum, conversation.extras, entry.name, item.number
        )
        self._spool.write(encode(version) + b"\n")
        file.count += 1
        file.newest = max(file.newest, last_change(record))

    def _read_shares(self, entry: Entry, folder: _Folder) -> None:
        reading, flawless = self._source.unrecognised, True
        reading.file = entry.name
        for item in json_items(entry.text(), entry.name):
            place = f"item {item.number}"
            try:
                share = msgspec.json.decode(encode(read_share(item.value)))
            except Malformed as fault:
                flawless = False
                self._gap("shared_conversations", "malformed_share", entry, item, str(fault))
                reading.keep("malformed_share", item.value, place, ("shared_conversations", {}))
            else:
                folder.shares.append(share)
                reading.check(shapes.SHARE, item.value, place, ("shared_conversations", share))
        folder.all_shares = flawless

    def _gap(
        self, stream: str, reason: str, entry: Entry, item: Item, fault: str, key: str | None = None
    ) -> None:
        locator = f"{entry.name}, item {item.number}"
        self._run.skip(
            stream,
            reason,
            f"{locator} {fault}. Replace the export with a new one, or accept the gap.",
            ground=self._source.name,
            locator=locator,
            key=key,
        )

    def exports(self) -> list[Export]:
        return [e for name, folder in self._folders.items() for e in self._exports_in(name, folder)]

    def _exports_in(self, name: str, folder: _Folder) -> Iterator[Export]:
        found = {file.base_name: file.size for file in folder.files}
        if missing := shortfalls(name, found, folder.listed):
            problem = f"the export is incomplete: {'; '.join(missing)}. Download it again."
            self._source.problem(
                InputError("incomplete_export", name or self._source.name, problem)
            )
        elif not folder.listed and may_lack_first_shard(name, found):
            self._run.skip(
                "conversations",
                "first_shard_absent",
                f"{name or self._source.name}: the shards start at 001, so conversations-000.json "
                "seems to be absent. Add it or export_manifest.json, or accept the gap.",
                ground=self._source.name,
                locator=name,
            )

        # Shards are one export. Any other file is an export of its own, and the folder's
        # user.json and shares speak only for the one that still has its original name.
        usable = [file for file in folder.files if not self._tainted(file.name)]
        for file in usable:
            self._keep_malformed(file)
        shards = [file for file in usable if SHARD.fullmatch(file.base_name)]
        main = shards or [file for file in usable if file.base_name == "conversations.json"]
        if self._tainted(f"{name}/shared_conversations.json"):
            folder.shares = []
        if main or (folder.shares and usable):
            # Without a manifest, a lost last shard would look like deleted chats.
            bounded = bool(main and (folder.listed or not shards)) and not PORTAL_PART.search(name)
            yield self._export(name, main, folder, bounded)
        for file in usable:
            if file not in main:
                yield self._export(name, [file], _Folder(), bounded=False)

    def _keep_malformed(self, file: _File) -> None:
        reading = self._source.unrecognised
        reading.file = file.name
        for number, value in file.malformed:
            reading.keep("malformed_conversation", value, f"item {number}", ("conversations", {}))

    def _export(self, name: str, files: list[_File], folder: _Folder, bounded: bool) -> Export:
        newest = max((file.newest for file in files), default="")
        # Archiving or renaming a chat may move no time in the export. File times break that tie.
        packed = iso_from_epoch(max((file.modified for file in files), default=0))
        saved = iso_from_epoch(max(file.modified for file in self._source.files))
        on_disk = any(file.name == own.name for file in files for own in self._source.files)
        stamp = f"{newest} {packed or ''} {'' if on_disk else saved or ''}"
        intact = not any(
            _within(problem.place, name) or _within(name, problem.place) or not name
            for problem in self._source.problems
        )
        complete = intact and bounded
        return Export(
            files=files,
            stamp=stamp,
            newest=newest,
            account=folder.account,
            all_conversations=complete and not any(file.malformed for file in files),
            shares=folder.shares,
            all_shares=complete and folder.all_shares,
            settings=folder.settings,
        )

    def _tainted(self, name: str) -> bool:
        """What precedes a cut is sound. What fails a checksum, or is another product's, is not."""
        return any(
            problem.code in ("damaged_archive", "wrong_input") and _within(name, problem.place)
            for problem in self._source.problems
        )


def last_change(record: Json) -> str:
    return str(record["update_time"] or record["create_time"] or "")


def _within(name: str, place: str) -> bool:
    return f"{name}/".startswith(f"{place}/")


def _small_json(entry: Entry) -> object:
    try:
        return json.loads(decode_text(entry.read()))
    except (ValueError, RecursionError):
        return None


def _refuse_claude(entry: Entry, item: object) -> None:
    if isinstance(item, dict) and "chat_messages" in item:
        raise InputError(
            "wrong_input",
            entry.name,
            "this is an export of Claude.ai, not of ChatGPT. Move it away, and use the zip from "
            "ChatGPT's Settings > Data controls > Export data.",
        )
