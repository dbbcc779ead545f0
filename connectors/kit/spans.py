"""The connector's part of a run's OpenTelemetry trace, without the SDK, which starts slowly.

Spans may be exported, so they hold names, counts and places in the code, never a record's values.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType

from .errors import Failure
from .wire import Json, encode

_VERSION = 1
# The runtime reads 1 MiB. Failures have room of their own, and so has the outermost span.
_ROOM_FOR_ANY, _ROOM_FOR_FAILURES = 700_000, 950_000
_KIT, _STANDARD_LIBRARY = Path(__file__).parent, Path(os.__file__).parent
_current: ContextVar["Span | None"] = ContextVar("span", default=None)


@dataclass
class Span:
    name: str
    attributes: Json
    span_id: str = field(default_factory=lambda: os.urandom(8).hex())
    start_ns: int = field(default_factory=time.time_ns)
    status: str = "ok"
    message: str = ""
    events: list[Json] = field(default_factory=list)

    def event(self, name: str, attributes: Json) -> None:
        self.events.append({"name": name, "time_ns": time.time_ns(), "attributes": attributes})

    def fail(self, phase: str, error: BaseException, code: str | None = None) -> None:
        kind = type(error).__name__
        code = code or (error.code if isinstance(error, Failure) else kind)
        self.status, self.message = "error", f"It failed with {code}."
        self.attributes |= {"error.phase": phase, "error.type": code}
        if not isinstance(error, Failure):
            self.attributes |= {"exception.type": kind, **_origin(error)}
        _log.last_error = error


class _Log:
    def __init__(self) -> None:
        self.written = self.dropped = 0
        self.last_error: BaseException | None = None

    def write(self, span: Span, parent: Span | None) -> None:
        path, context = os.environ.get("PDPP_SPANS_FILE"), os.environ.get("TRACEPARENT", "")
        if not path or context.count("-") != 3:
            return
        if parent and self.written > (_ROOM_FOR_ANY if span.status == "ok" else _ROOM_FOR_FAILURES):
            self.dropped += 1
            return
        _, trace_id, outer_id, _ = context.split("-")
        place = {"trace_id": trace_id, "parent_id": parent.span_id if parent else outer_id}
        attributes = {name: value for name, value in span.attributes.items() if value is not None}
        whole = vars(span) | place | {"end_ns": time.time_ns(), "attributes": attributes}
        # Tracing never changes what is collected.
        with suppress(OSError), Path(path).open("ab") as file:
            self.written += file.write(encode({"version": _VERSION, **whole}) + b"\n")


_log = _Log()


@contextmanager
def span(
    name: str, phase: str, attributes: Json | None = None, code: str | None = None
) -> Iterator[Span]:
    """An exception that passes through marks it as failed in `phase`, with `code` or its own."""
    made, parent = Span(name, dict(attributes or {})), _current.get()
    token = _current.set(made)
    try:
        yield made
    except Exception as error:
        made.fail(phase, error, code)
        raise
    finally:
        _current.reset(token)
        if parent is None and _log.dropped:
            made.attributes["pdpp.spans.dropped"] = _log.dropped
        _log.write(made, parent)


def note_handled_error(stream: str | None, reason: str) -> None:
    """A gap that is opened while an exception is being handled gets a span for that exception."""
    error = sys.exception()
    if error is not None and error is not _log.last_error:
        phase = "decode" if isinstance(error, Failure) else "transform"
        with span("connector.batch.process", phase, {"connector.stream": stream}) as made:
            made.fail(phase, error, reason)


def _origin(error: BaseException) -> Json:
    """The last place in the connector's own code, and the field that was missing there."""
    found: Json = {}
    step: TracebackType | None = error.__traceback__
    key = error.args[0] if isinstance(error, KeyError) and error.args else None
    while step is not None:
        code = step.tb_frame.f_code
        path = Path(code.co_filename)
        is_library = "site-packages" in path.parts or path.is_relative_to(_STANDARD_LIBRARY)
        if not path.is_relative_to(_KIT) and (path.is_relative_to(_KIT.parent) or not is_library):
            found["code.file.path"] = "/".join(path.parts[-2:])
            found |= {"code.line.number": step.tb_lineno, "code.function.name": code.co_name}
        # A key that is spelt out in the code is a field's name. Any other may be a record's value.
        if isinstance(key, str) and key in code.co_consts:
            found["error.field"] = key
        step = step.tb_next
    return found
