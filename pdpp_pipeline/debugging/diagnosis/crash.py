"""The exception that a connector's stderr ends with. Its text may quote a record, and is left."""

import re
from typing import NamedTuple

from pdpp_pipeline.checks.stderr import end_of_stderr, status_in
from pdpp_pipeline.store.traces.store import Trace

_PYTHON = re.compile(
    r"^Traceback \(most recent call last\):\n(?P<frames>(?: .*\n)+)"
    r"(?:[\w.<>]+\.)?(?P<name>\w+)(?P<text>.*)",
    re.MULTILINE,
)
_PYTHON_FRAME = re.compile(r'^  File "(.+)", line (\d+)', re.MULTILINE)
_NODE = re.compile(
    r"^(?P<name>\w*Error)(?P<text>.*)\n(?:.*\n){0,5}?(?P<frames>(?: +at .*\n?)+)", re.M
)
_NODE_FRAME = re.compile(r"([^\s(]+):(\d+):\d+\)?(?: \{)?$", re.MULTILINE)
_LIBRARY = re.compile(r"site-packages|node_modules|/lib/python3|^node:|^<")
# A system error says more than the class that carries it.
_SYSTEM_ERRORS = {
    "No space left on device": "ENOSPC",
    "Too many open files": "EMFILE",
    "Cannot find module": "MODULE_NOT_FOUND",
    "Cannot find package": "MODULE_NOT_FOUND",
}
_ERRNO = re.compile(
    r"\bE(?:NOSPC|NOMEM|MFILE|CONNREFUSED|CONNRESET|NOTFOUND|TIMEDOUT|NOENT|ACCES)\b"
)


class Crash(NamedTuple):
    exception: str
    place: str | None  # The innermost line of the connector's own code.
    http_status: int | None


def crash_of(trace: Trace) -> Crash | None:
    text = end_of_stderr(trace)
    found = [*_PYTHON.finditer(text), *_NODE.finditer(text)]
    if not found:
        return None
    last = max(found, key=re.Match.end)
    frames = _PYTHON_FRAME.findall(last["frames"])[::-1] or _NODE_FRAME.findall(last["frames"])
    own = [frame for frame in frames if not _LIBRARY.search(frame[0])] or frames
    place = f"{own[0][0].rpartition('/')[2]}, line {own[0][1]}" if own else None
    system = [code for words, code in _SYSTEM_ERRORS.items() if words in last["text"]]
    name = [*system, *_ERRNO.findall(last["text"]), last["name"]][0]
    return Crash(name, place, status_in(last["text"]))
