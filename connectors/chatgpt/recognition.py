"""Which files are a ChatGPT export, and whose."""

import json
import re

from ..kit import Entry, decode_text
from ..kit.recognition import Recogniser, Sign, beginning
from .layout import SHARD, is_never_opened, kind_of

_BLOCK_CHARS = 1 << 22
_COMPANIONS = (
    r"(conversations(-\d+)?|shared_conversations|user|user_settings|export_manifest|group_chats"
    r"|message_feedback|model_comparisons|conversation_asset_file_names|library_files|shopping"
    r"|sora)\.json|chat\.html|file[-_][0-9A-Za-z]{8,}[^/]*"
    r"|(dalle-generations|textdocs|user-\w{12,}|[\da-f-]{36}/(audio|video|image))/.+"
)
_MAPPING = re.compile(r'"mapping"\s*:\s*\{\s*(\}|"[^"]+"\s*:\s*\{)')
_CONVERSATION_ID = re.compile(r'"conversation_id"\s*:\s*"([\w-]+)"')
_ANY_ID = re.compile(r'"id"\s*:\s*"([\da-f-]{36})"')


def look(entry: Entry) -> Sign | None:
    kind = kind_of(entry) if beginning(entry) else None
    if kind == "user":
        return _user(entry)
    if kind != "conversations":
        return None
    head = decode_text(entry.head)
    if not _MAPPING.search(head):
        is_claude = '"chat_messages"' in head
        return (
            Sign(problem="it is an export of Claude.ai, which is not read.") if is_claude else None
        )
    # An export holds the whole history, so any of its chats may be one that has landed before.
    ids, text = set[str](), entry.text()
    while block := text.read(_BLOCK_CHARS):
        ids.update(_CONVERSATION_ID.findall(block))
    sign = Sign(what="ChatGPT export", keys={"conversations": [*(ids or _ANY_ID.findall(head))]})
    is_shard = bool(SHARD.fullmatch(entry.base_name))
    sign.keys_are_complete = bool(ids) and not is_shard
    if entry.base_name == "conversations.json" or is_shard:
        sign.depth, sign.companions = 1, _COMPANIONS
    return sign


def _user(entry: Entry) -> Sign | None:
    try:
        user = json.loads(decode_text(entry.head))
    except (ValueError, RecursionError):
        return None
    match user:
        case {"id": str(account)}:
            email = user.get("email")
            name = email if isinstance(email, str) else None
            return Sign(account=account, account_name=name, depth=1, companions=_COMPANIONS)
    return None


RECOGNISER = Recogniser(
    look,
    promising=r"(?i)(^|/)(conversations(-\d+)?|user)\.json$|chatgpt|openai",
    skip=is_never_opened,
)
