"""Markdown with optional front matter, as the skills and commands of coding tools are written."""

import re
from typing import NamedTuple

from .errors import InputError
from .json_lines import LINE_LIMIT, text_or_none
from .log_folder import Found
from .text import decode_text
from .wire import Json

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_PLAIN_ENTRY = re.compile(r"^([\w-]+):(.*(?:\n[ \t]+.*)*)", re.MULTILINE)


class Markdown(NamedTuple):
    front_matter: Json | None
    body: str

    def text(self, key: str) -> str | None:
        value = text_or_none((self.front_matter or {}).get(key))
        return value and value.strip()


def read_text(found: Found) -> str:
    with found.path.open("rb") as file:
        content = file.read(LINE_LIMIT + 1)
    if len(content) > LINE_LIMIT:
        problem = f"it is over the limit of {LINE_LIMIT:,} bytes. Split it, or move it away."
        raise InputError("input_too_large", found.name, problem)
    return decode_text(content).replace("\r\n", "\n")


def parse_markdown(text: str) -> Markdown:
    """What lies between two rules and has no keys is part of the body."""
    if block := _FRONT_MATTER.match(text):
        front_matter = _as_yaml(block[1]) or _as_plain_entries(block[1])
        if front_matter or not block[1].strip():
            return Markdown(front_matter or None, text[block.end() :])
    return Markdown(None, text)


def _as_yaml(block: str) -> Json | None:
    """Every value stays text: `1.10` and `no` are not a number and false."""
    import yaml  # type: ignore[import-untyped, unused-ignore]

    try:
        # Aliases can be circular, or expand without bound.
        if any(isinstance(e, yaml.AliasEvent) for e in yaml.parse(block, yaml.BaseLoader)):
            return None
        value = yaml.load(block, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _as_plain_entries(block: str) -> Json:
    """The tools also take what YAML refuses, such as `description: Use when: asked`."""
    entries = {}
    for key, lines in _PLAIN_ENTRY.findall(block):
        value = " ".join(re.sub(r"^ *[>|][+-]? *\n", "", lines).split())
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        entries[key] = value[1:-1] if is_quoted else value
    return entries
