"""Which exports the files of a source make up, how new each is, and whether it is complete."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..kit import InputError, Json, Run, Shape, Source, iso_from_epoch
from .layout import PORTAL_PART, SHARD, may_lack_first_shard, shortfalls
from .versions import Spool, Version


@dataclass
class File:
    """A conversations file, and where its versions wait."""

    name: str
    base_name: str
    size: int | None
    modified: float
    spool: Spool
    # By whether the version's messages went ahead.
    offsets: dict[bool, list[int]] = field(default_factory=lambda: {True: [], False: []})
    newest: str = ""
    malformed: list[tuple[int, object]] = field(default_factory=list)  # Items, by number.

    def add(self, version: Version) -> None:
        self.offsets[version.messages is None].append(self.spool.write(version))
        self.newest = max(self.newest, version.last_change)


@dataclass
class Folder:
    files: list[File] = field(default_factory=list)
    account: str | None = None
    listed: dict[str, int | None] = field(default_factory=dict)
    shares: list[Json] = field(default_factory=list)
    all_shares: bool = False
    settings: list[Json] | None = None
    file_names: dict[str, str] = field(default_factory=dict)
    small_files: list[tuple[str, Shape, object]] = field(default_factory=list)  # To be checked.


@dataclass
class Export:
    files: list[File]
    stamp: str  # Sorts by age. It starts with `newest`.
    newest: str  # The latest `update_time` in it: an export does not state its own date.
    account: str | None
    all_conversations: bool  # So that one which it lacks was deleted.
    shares: list[Json]
    all_shares: bool
    settings: list[Json] | None
    file_names: dict[str, str]  # The original names of its `.dat` files.

    def versions(self, ahead: bool) -> Iterator[Version]:
        for file in self.files:
            yield from file.spool.read(file.offsets[ahead])


def exports_in(run: Run, source: Source, name: str, folder: Folder) -> Iterator[Export]:
    found = {file.base_name: file.size for file in folder.files}
    if missing := shortfalls(name, found, folder.listed):
        problem = f"the export is incomplete: {'; '.join(missing)}. Download it again."
        source.problem(InputError("incomplete_export", name or source.name, problem))
    elif not folder.listed and may_lack_first_shard(name, found):
        run.skip(
            "conversations",
            "first_shard_absent",
            f"{name or source.name}: the shards start at 001, so conversations-000.json "
            "seems to be absent. Add it or export_manifest.json, or accept the gap.",
            ground=source.name,
            locator=name,
        )

    # Shards are one export. Any other file is an export of its own, and the folder's
    # user.json and shares speak only for the one that still has its original name.
    usable = [file for file in folder.files if not is_tainted(source, file.name)]
    for file in usable:
        _keep_malformed(source, file)
    shards = [file for file in usable if SHARD.fullmatch(file.base_name)]
    main = shards or [file for file in usable if file.base_name == "conversations.json"]
    if is_tainted(source, f"{name}/shared_conversations.json"):
        folder.shares = []
    if main or (folder.shares and usable):
        # Without a manifest, a lost last shard would look like deleted chats.
        bounded = bool(main and (folder.listed or not shards)) and not PORTAL_PART.search(name)
        yield _export(source, name, main, folder, bounded)
    for file in usable:
        if file not in main:
            yield _export(source, name, [file], Folder(), bounded=False)


def _keep_malformed(source: Source, file: File) -> None:
    reading = source.unrecognised
    reading.file = file.name
    for number, value in file.malformed:
        reading.keep("malformed_conversation", value, f"item {number}", ("conversations", {}))


def _export(source: Source, name: str, files: list[File], folder: Folder, bounded: bool) -> Export:
    newest = max((file.newest for file in files), default="")
    # Archiving or renaming a chat may move no time in the export. File times break that tie.
    packed = iso_from_epoch(max((file.modified for file in files), default=0))
    saved = iso_from_epoch(max(file.modified for file in source.files))
    on_disk = any(file.name == own.name for file in files for own in source.files)
    stamp = f"{newest} {packed or ''} {'' if on_disk else saved or ''}"
    intact = not any(
        within(problem.place, name) or within(name, problem.place) or not name
        for problem in source.problems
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
        file_names=folder.file_names,
    )


def is_tainted(source: Source, name: str) -> bool:
    """What precedes a cut is sound. What fails a checksum, or is another product's, is not."""
    return any(
        problem.code in ("damaged_archive", "wrong_input") and within(name, problem.place)
        for problem in source.problems
    )


def within(name: str, place: str) -> bool:
    return f"{name}/".startswith(f"{place}/")
