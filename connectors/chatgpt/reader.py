"""Read the exports in one source.

How new an export is shows only at its end, and so does a bad checksum. Its chats therefore wait in
a temporary file until the whole source has been read. In a large source, those that no other
version contends with go ahead, so that the engine works meanwhile.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import msgspec

from ..kit import Entry, InputError, Item, Run, Source, decode_text, encode, json_items, walk
from ..kit.settings_files import setting_rows
from . import shapes
from .content import KNOWN_TYPES
from .exports import Export, File, Folder, exports_in, is_tainted, within
from .layout import is_left_out, is_never_opened, kind_of, listed_files
from .records import Malformed, conversation_id, read_conversation, read_share
from .versions import Spool, Version

_CONVERSATIONS_PER_PROGRESS = 1000
_LARGE_CHARS = 1 << 20
Ahead = Callable[[Version], None]


@contextmanager
def read_exports(run: Run, source: Source, ahead: Ahead) -> Iterator[list[Export]]:
    import tempfile

    with tempfile.TemporaryFile(dir=run.work_dir) as spool:
        reader = _Reader(run, source, Spool(spool), ahead)
        for entry in source.entries():
            try:
                reader.read(entry)
            except InputError as error:
                source.problem(error)
        exports = reader.exports()
        reader.report_unread_files()
        yield exports


class _Reader:
    def __init__(self, run: Run, source: Source, spool: Spool, ahead: Ahead) -> None:
        self._run, self._source, self._spool, self._ahead = run, source, spool, ahead
        self._folders: dict[str, Folder] = {}
        self._unread: set[str] = set()
        self._chars_read = 0

    def read(self, entry: Entry) -> None:
        kind = kind_of(entry)
        if kind is None:
            if not is_left_out(entry):
                self._unread.add(entry.name)
            return
        folder = self._folders.setdefault(entry.folder, Folder())
        if kind == "conversations":
            self._read_conversations(entry, folder)
        elif kind == "shares":
            self._read_shares(entry, folder)
        elif kind == "settings":
            self._read_settings(entry, folder)
        elif kind == "file_names":
            names = _small_json(entry)
            stated = names.items() if isinstance(names, dict) else ()
            folder.file_names = {stored: name for stored, name in stated if isinstance(name, str)}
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

    def _read_settings(self, entry: Entry, folder: Folder) -> None:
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
            if any(not is_tainted(self._source, file.name) for file in folder.files)
        }
        for folder in exports.values():
            for reading.file, shape, value in folder.small_files:
                reading.check(shape, value)
        inside = {
            name
            for name in self._unread
            for place, folder in exports.items()
            if within(name, place) and (name not in on_disk or folder.account or folder.listed)
        }
        for name in sorted(self._unread - inside) if exports or not self._source.problems else ():
            reading.name_file(name, self._source.name)
        for entry in self._source.entries() if inside else ():
            if entry.name in inside:
                try:
                    reading.keep_file(entry)
                except InputError as error:
                    self._source.problem(error)

    def _read_conversations(self, entry: Entry, folder: Folder) -> None:
        file = File(entry.name, entry.base_name, entry.size, entry.modified, self._spool)
        folder.files.append(file)
        unknown_types: Counter[str] = Counter()
        with_mapping = 0
        item = None
        for item in json_items(entry.text(), entry.name, under="conversations"):
            if isinstance(item.value, dict) and "mapping" in item.value:
                with_mapping += 1
            elif not with_mapping:
                _refuse_claude(entry, item.value)
            if version := self._version(entry, item, file, unknown_types):
                self._chars_read += len(item.text)
                if with_mapping and self._chars_read > _LARGE_CHARS and self._checksums_pass:
                    self._ahead(version)
                file.add(version)
            if item.number % _CONVERSATIONS_PER_PROGRESS == 0:
                self._run.progress(f"Reading {entry.name}", count=item.number)
        if item and not with_mapping:
            problem = "no item has a `mapping`, so this is not a ChatGPT export. Move it away."
            raise InputError("wrong_input", entry.name, problem)
        for name, count in unknown_types.items():
            self._run.progress(
                f"{entry.name}: {count} message(s) of the unknown type {name[:40]!r} kept as JSON"
            )

    @cached_property
    def _checksums_pass(self) -> bool:
        """It costs a second unpacking, which takes less time than the engine would wait."""
        try:
            for file in (file for file in self._source.files if file.is_archive):
                for entry in walk(file.path, skip=is_never_opened, scratch=self._run.work_dir):
                    while kind_of(entry) == "conversations" and entry.stream.read(1 << 20):
                        pass
        except InputError:
            return False
        return True

    def _version(
        self, entry: Entry, item: Item, file: File, unknown_types: Counter[str]
    ) -> Version | None:
        try:
            conversation = read_conversation(item.value, item.text)
        except Malformed as fault:
            file.malformed.append((item.number, item.value))
            key = conversation_id(item.value)
            self._gap("conversations", "malformed_conversation", entry, item, str(fault), key)
            return None
        for reason, explanation in conversation.faults:
            self._gap("messages", reason, entry, item, explanation)
        self._run.left_out("messages", "node_without_message", conversation.nodes_without_message)
        types = (message["content_type"] for message in conversation.messages)
        unknown_types.update(name for name in types if name and name not in KNOWN_TYPES)
        return Version.of(conversation, item.text, entry.name, f"item {item.number}")

    def _read_shares(self, entry: Entry, folder: Folder) -> None:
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
        return [
            export
            for name, folder in self._folders.items()
            for export in exports_in(self._run, self._source, name, folder)
        ]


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
