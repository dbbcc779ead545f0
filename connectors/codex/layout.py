"""Which file is which, from its name. What is not named here is never opened."""

import re
from typing import Literal, NamedTuple

from ..kit.log_folder import Layout

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
ROLLOUT_NAME = re.compile(rf"rollout-[^/]*?(?P<thread>{_UUID})(?:_(?P<rollout>{_UUID}))?[^/]*$")
STATE_DATABASE = re.compile(r"(?:^|/)state_(?P<number>\d+)\.sqlite(?P<wal>-wal)?$")
NODE_ROLLOUT = re.compile(r"(^|/)rollout-[^/]*\.json$")
_LOG = re.compile(r"\.(jsonl|ndjson)(\.(gz|zst|bz2|xz|txt))?$", re.IGNORECASE)
_SKILL = re.compile(r"(?:^|/)(?P<inner>skills/(?P<name>[^/.][^/]*)/SKILL\.md)$")
_PROMPT = re.compile(r"(?:^|/)(?P<inner>prompts/(?P<name>[^/.][^/]*)\.md)$")
_RULES = re.compile(r"(?:^|/)(?P<inner>rules/(?P<name>[^/.][^/]*)\.rules)$")
# The home is the folder or archive that was given, or a folder with `codex` in its name.
_IN_HOME = r"(?:^[^/]*|[^/]*(?i:codex)[^/]*|\.(?:zip|tgz|tar[.\w]*))/"
_SETTINGS = re.compile(rf"{_IN_HOME}config\.toml$")
_INSTRUCTIONS = re.compile(rf"{_IN_HOME}(?P<name>AGENTS(?:\.override)?|instructions)\.md$")
_LEFT_OUT = re.compile(
    r"/(log|logs|tmp|cache|sqlite|bin|packages|generated_images|attachments|automations|agents"
    r"|ambient-suggestions|computer-use|browser|node_repl|process_manager|pets)/"
    r"|/skills/[^/]+/|/\.[^/]*$|/\.sandbox[^/]*/|\.sqlite(-wal|-shm)?$|/installation_id$"
    r"|/(version|models_cache|internal_storage|config|hooks|keybindings)\.json$"
)
_IN_SKILL = re.compile(r"(^|/)skills/[^/]+/")
_FOREIGN_FOLDER = re.compile(
    r"(?<!skills)/(plugins|worktrees|vendor_imports|memories|shell_snapshots|node_modules)/"
    r"|/(skills\.backup|\.git|\.tmp|\.claude)/|(^|/)skills/\."
)


class Document(NamedTuple):
    stream: Literal["instructions", "prompts", "rules", "skills"]
    inner: str  # Its path in the home.
    name: str


def document(name: str) -> Document | None:
    if m := _SKILL.search(name):
        return Document("skills", m["inner"], m["name"])
    if _IN_SKILL.search(name):
        return None
    if m := _PROMPT.search(name):
        return Document("prompts", m["inner"], m["name"])
    if m := _RULES.search(name):
        return Document("rules", m["inner"], m["name"])
    if name.endswith(".md") and (m := _INSTRUCTIONS.search(name)):
        return Document("instructions", f"{m['name']}.md", m["name"])
    return None


def is_settings(name: str) -> bool:
    return name.endswith(".toml") and bool(_SETTINGS.search(name)) and not _IN_SKILL.search(name)


def stem(name: str) -> str:
    return _LOG.sub("", name).rpartition("/")[2]


def _is_log(name: str, above: str) -> bool:
    return bool(_LOG.search(name)) and not _IN_SKILL.search(name)


def _is_document(name: str, above: str) -> bool:
    if name.endswith(".jsonl"):
        return False
    if is_settings(name) or document(name):
        return True
    return bool(STATE_DATABASE.search(name) or NODE_ROLLOUT.search(name))


LAYOUT = Layout(
    expected="Codex's home folder (usually ~/.codex), its sessions folder, a rollout, or a zip",
    enters=lambda folder, above: not _FOREIGN_FOLDER.search(folder),
    is_log=_is_log,
    is_document=_is_document,
    # A write to the database may change only the file beside it.
    is_live=lambda name: name.endswith(".sqlite"),
    is_settings=is_settings,
    leaves_out=lambda name: bool(_LEFT_OUT.search(name)),
)
