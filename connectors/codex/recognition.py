"""Which files are Codex's rollouts, and the home folder around them."""

import re

from ..kit import Entry, decode_text
from ..kit.recognition import Recogniser, Sign, beginning, depth_below
from .layout import ROLLOUT_NAME

_HOME = re.compile(r".*(?=/(archived_)?sessions/)")
_IN_HOME = (
    r"((archived_)?sessions/.*rollout-[^/]+|(history|session_index)\.jsonl|state_\d+\.sqlite(-wal)?"
    r"|config\.toml|(AGENTS(\.override)?|instructions)\.md|skills/[^/.][^/]*/SKILL\.md"
    r"|prompts/[^/]+\.md|rules/[^/]+\.rules)"
)
_ENVELOPE = re.compile(r'"type"\s*:\s*"session_meta"')


def look(entry: Entry) -> Sign | None:
    if not beginning(entry).lstrip().startswith('{"'):
        return None
    if not (ROLLOUT_NAME.search(entry.name) or _ENVELOPE.search(decode_text(entry.head))):
        return None
    sign = Sign(what="Codex sessions")
    if home := _HOME.match(entry.name):
        sign.depth, sign.companions = depth_below(entry, home[0]), _IN_HOME
    return sign


RECOGNISER = Recogniser(look, promising=r"(?i)codex.*\.(zip|tgz|gz)$|/rollout-\d{4}")
