"""Which file is which, from its name. What is not named here is never opened."""

import re
from typing import Literal, NamedTuple

from ..kit.log_folder import Layout

# A slug is a working directory with `-` for each other sign: `-home-ada-app`, `C--Users-ada`.
_SLUG = re.compile(r"(-|[A-Za-z]--)[^/]*")
_SLUG_FOLDER = rf"(?:^|/)(?:projects/(?=[^/]+/memory/)|(?={_SLUG.pattern}/))(?P<slug>[^/]+)"
_TOOL_RESULT = re.compile(r"(?P<slug>[^/]+)/(?P<session>[^/]+)/tool-results/(?P<rest>.+)")
_MEMORY = re.compile(rf"{_SLUG_FOLDER}/memory/(?P<rest>.+\.md)$")
_SKILL = re.compile(r"(?:^|/)skills/(?P<rest>[^/]+)/SKILL\.md$")
_COMMAND = re.compile(r"(?:^|/)commands/(?P<rest>.+)\.md$")
# The home is the folder or archive that was given, or a folder with `claude` in its name.
_IN_HOME = r"(?:^[^/]*|[^/]*(?i:claude)[^/]*|\.(?:zip|tgz|tar[.\w]*))/"
_SETTINGS = re.compile(rf"{_IN_HOME}settings(\.local)?\.json$")
_INSTRUCTIONS = re.compile(
    rf"{_IN_HOME}(?P<rest>CLAUDE(?:\.local)?\.md|(?P<folder>rules|agents|output-styles)/.+\.md)$"
)
_KINDS = {"rules": "rule", "agents": "agent", "output-styles": "output_style"}
_LEFT_OUT = re.compile(
    r"/(todos|tasks|teams|plans|hooks|ide|sessions|jobs|daemon|local|chrome|downloads|backups"
    r"|statsig|telemetry|debug|logs|cache|paste-cache|image-cache|usage-data|agent-memory)/"
    r"|/skills/[^/]+/|/(commands|memory)/(.*/)?\.|/subagents/.*(\.meta\.json|journal\.jsonl)$"
    r"|/(sessions-index|keybindings|config|[\w-]*-cache|policy-limits|remote-settings)\.json$"
    r"|/settings[\w.]*\.json[^/]+$|/\.[^/]*$"
)
_IN_SKILL = re.compile(r"(^|/)skills/[^/]+/")
_SUBAGENT = re.compile(r"(?:(?P<slug>[^/]+)/)?(?P<session>[^/]+)/subagents/(?P<rest>.+)")
_LOG = re.compile(r"\.(jsonl|ndjson)(\.(gz|zst|bz2|xz|txt))?$", re.IGNORECASE)
_FOREIGN_FOLDER = re.compile(
    r"/(plugins|file-history|shell-snapshots|session-env|node_modules|\.git|\.codex)/"
)
_OWN_FOLDER = re.compile(r"(^|/)(commands|skills|memory|tool-results)/")


class Document(NamedTuple):
    stream: Literal["attachments", "instructions", "memory_notes", "skills", "slash_commands"]
    inner: str  # Its path in the home.
    rest: str  # The part of that which names it.
    slug: str = ""
    session: str = ""
    kind: str = ""  # Of instructions.


class Transcript(NamedTuple):
    log_id: str
    slug: str | None  # None outside a project folder.
    session: str | None  # For a subagent: the session whose folder it is in.


def document(name: str, above: str) -> Document | None:
    if "/tool-results/" in f"{above}{name}" and (m := _TOOL_RESULT.search(above + name)):
        return Document("attachments", f"projects/{m[0]}", m["rest"], m["slug"], m["session"])
    if not name.endswith(".md"):
        return None
    if m := _MEMORY.search(above + name):
        inner = f"projects/{m['slug']}/memory/{m['rest']}"
        found = Document("memory_notes", inner, m["rest"], m["slug"])
    elif m := _SKILL.search(name):
        found = Document("skills", f"skills/{m['rest']}/SKILL.md", m["rest"])
    elif (m := _COMMAND.search(name)) and not _IN_SKILL.search(name[: m.start() + 1]):
        found = Document("slash_commands", f"commands/{m['rest']}.md", m["rest"])
    elif (m := _INSTRUCTIONS.search(name)) and not _IN_SKILL.search(name):
        kind = _KINDS.get(m["folder"], "instructions")
        found = Document("instructions", m["rest"], m["rest"], kind=kind)
    else:
        return None
    return None if "/." in f"/{found.rest}" else found


def transcript(name: str, above: str) -> Transcript:
    path = _LOG.sub(".jsonl", above + name)
    if m := _SUBAGENT.search(path):
        return Transcript(m[0], _slug(path[: m.start("session")]), m["session"])
    return Transcript("/".join(path.split("/")[-2:]), _slug(path[: path.rfind("/") + 1]), None)


def _slug(folder: str) -> str | None:
    parent, name = ("", "", *folder.split("/"))[-3:-1]
    return name if parent == "projects" or _SLUG.fullmatch(name) else None


def slug_of(cwd: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", cwd)


def is_settings(name: str) -> bool:
    is_named = name.endswith(".json") and _SETTINGS.search(name)
    return bool(is_named) and not _OWN_FOLDER.search(name) and "/projects/" not in name


def is_history(name: str) -> bool:
    return _LOG.sub("", name).rpartition("/")[2] == "history"


def _is_log(name: str, above: str) -> bool:
    is_journal = "subagents/" in above + name and name.endswith("/journal.jsonl")
    return bool(_LOG.search(name)) and not is_journal and not _IN_SKILL.search(name)


def _enters(folder: str, above: str) -> bool:
    foreign = _FOREIGN_FOLDER.search(folder)
    return not foreign or bool(_OWN_FOLDER.search(folder[: foreign.start() + 1]))


LAYOUT = Layout(
    expected="Claude Code's home folder (usually ~/.claude), a part of it, or a zip of either",
    enters=_enters,
    is_log=_is_log,
    is_document=lambda name, above: is_settings(name) or document(name, above) is not None,
    is_settings=is_settings,
    leaves_out=lambda name: bool(_LEFT_OUT.search(name)),
)
