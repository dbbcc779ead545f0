"""Which file of an export is which, and whether any is missing."""

import re
from collections.abc import Iterable
from typing import Literal

from ..kit import Entry, Json, decode_text

Kind = Literal["conversations", "shares", "user", "settings", "manifest", "file_names"]

SHARD = re.compile(r"conversations-(\d+)\.json")
# The Privacy Portal spreads an export over numbered zips, and nothing says how many.
PORTAL_PART = re.compile(r"-chatgpt-\d+(\.zip)?(/|$)")
PORTAL_FILES = re.compile(r"/Files_[^/]*-files-\d+\.zip$")
UPLOAD = re.compile(r"/(file[-_][0-9A-Za-z]{8,}[^/]*|dalle-generations/.*)$")
_BY_NAME: dict[str, Kind | None] = {
    "conversations.json": "conversations",
    "shared_conversations.json": "shares",
    "user.json": "user",
    "user_settings.json": "settings",
    "export_manifest.json": "manifest",
    "conversation_asset_file_names.json": "file_names",
    # These quote conversations, and are not the history.
    "group_chats.json": None,
    "message_feedback.json": None,
    "model_comparisons.json": None,
}
# Beside those: the chats as a page, lists of media, other products, canvas documents, media, and
# the Privacy Portal's files about the account.
_LEFT_OUT = re.compile(
    r"(^|/)(chat\.html|report\.html"
    r"|(library_files|shopping|sora)\.json)$"
    r"|/(textdocs|sites|user-\w{12,}|User Profile|Financial|Contact Info)/"
    r"|/[\da-f-]{36}/(audio|video|image)/"
    r"|(?i:\.(png|jpe?g|webp|gif|wav|mp3|m4a|mp4|dat))$"
)
_FIRST_PORTAL_PART = re.compile(r"-chatgpt-0*1(\.zip)?(/|$)")
_CONVERSATION_KEY = re.compile(r'"mapping"\s*:\s*\{|"chat_messages"\s*:\s*\[')
_TIME_KEY = re.compile(r'"(create_time|created_at)"\s*:')


def kind_of(entry: Entry) -> Kind | None:
    if entry.base_name in _BY_NAME:
        return _BY_NAME[entry.base_name]
    if SHARD.fullmatch(entry.base_name):
        return "conversations"
    # It may be a renamed file, such as `conversations (1).json`.
    if not decode_text(entry.head[:256]).lstrip().startswith(("[", "{")):
        return None
    head = decode_text(entry.head)
    return "conversations" if _CONVERSATION_KEY.search(head) and _TIME_KEY.search(head) else None


def is_never_opened(name: str) -> bool:
    """Uploads can be zips or JSON of any kind, even other exports."""
    return bool(UPLOAD.search(name) or PORTAL_FILES.search(name))


def is_left_out(entry: Entry) -> bool:
    """For a file of no kind: whether it is omitted on purpose."""
    return entry.base_name in _BY_NAME or bool(_LEFT_OUT.search(entry.name))


def may_lack_first_shard(folder: str, names: Iterable[str]) -> bool:
    """Whether the shards start at 001. Without a manifest, nothing says that there was no 000."""
    numbers = [int(match[1]) for name in names if (match := SHARD.fullmatch(name))]
    is_later_part = PORTAL_PART.search(folder) and not _FIRST_PORTAL_PART.search(folder)
    return min(numbers, default=0) == 1 and not is_later_part


def listed_files(manifest: object) -> dict[str, int | None]:
    """The conversation files that an `export_manifest.json` lists, with their sizes."""
    match manifest:
        case {"logical_files": {"conversations.json": {"files": list(names)}}}:
            assert isinstance(manifest, dict)
            sizes: Json = {}
            for file in manifest.get("export_files") or ():
                match file:
                    case {"path": str(path), "size_bytes": int(size)}:
                        sizes[path] = size
            return {str(name): sizes.get(str(name)) for name in names}
    return {}


def shortfalls(
    folder: str, found: dict[str, int | None], listed: dict[str, int | None]
) -> list[str]:
    """What is wrong with a folder's conversation files, given by name with their sizes."""
    problems = []
    for name, size in listed.items():
        if name not in found:
            problems.append(f"{name} is listed in export_manifest.json but absent")
        elif None not in (size, found[name]) and size != found[name]:
            problems.append(f"{name} has {found[name]} bytes, not the listed {size}")
    numbers = sorted(int(match[1]) for name in found if (match := SHARD.fullmatch(name)))
    if numbers and not listed:
        # Numbering may start at 0 or at 1, or go on from another part.
        previous = numbers[0] if PORTAL_PART.search(folder) else 0
        for number in numbers:
            if number > previous + 1:
                problems.append(f"conversations-{previous + 1:03}.json is absent")
            previous = number
    return problems
