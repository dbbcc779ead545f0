"""Which files are Claude Code's transcripts, and the home folder around them."""

import re

from ..kit import Entry, decode_text
from ..kit.recognition import Recogniser, Sign, beginning, depth_below
from .transcripts import is_transcript

_HOME = re.compile(r".*(?=/projects/[^/]+/)")
_PROJECT = re.compile(r".*/(-|[A-Za-z]--)[^/]*(?=/)")
_IN_PROJECT = r"(.+\.jsonl|memory/.+\.md|[^/]+/tool-results/.+)"
_IN_HOME = (
    rf"projects/[^/]+/{_IN_PROJECT}|history\.jsonl|settings(\.local)?\.json|CLAUDE(\.local)?\.md"
    r"|skills/[^/]+/SKILL\.md|(commands|rules|agents|output-styles)/.+\.md"
)


def look(entry: Entry) -> Sign | None:
    first_line = beginning(entry).lstrip().partition("\n")[0]
    if not first_line.startswith('{"') or not is_transcript(decode_text(entry.head).encode()):
        return None
    sign = Sign(what="Claude Code sessions")
    if home := _HOME.match(entry.name):
        sign.depth, sign.companions = depth_below(entry, home[0]), _IN_HOME
    elif project := _PROJECT.match(entry.name):
        sign.depth, sign.companions = depth_below(entry, project[0]), _IN_PROJECT
    return sign


RECOGNISER = Recogniser(look, promising=r"(?i)claude.*\.(jsonl|zip|tgz|gz)$|/projects/-")
