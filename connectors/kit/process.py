"""A connector's life as a process: START in, DONE out, and the exit status that goes with it."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import msgspec

from .errors import Failure
from .imports import has_imports
from .index import resend_unrecognised
from .recognition import Recogniser, answer
from .run import Run
from .spans import Span, span
from .wire import Json, Wire

_FAILURES_NAMED = 5


def main(
    collect: Callable[[Run], None], manifest: Path, recogniser: Recogniser | None = None
) -> NoReturn:
    """Run `collect` as the connector that `manifest` describes, or answer `pdpp import`; exit."""
    # The protocol keeps the real stdout. Stray prints, even a child process's, go to stderr.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    os.umask(0o077)  # Whatever a connector writes down is personal data.
    if recogniser and sys.argv[1:] == ["recognise"]:
        answer(recogniser, out)
        sys.exit(0)
    wire = Wire(out)
    try:
        with span("connector.collect", "collect") as whole:
            failures = _attempt(collect, manifest, wire, whole)
    except KeyboardInterrupt:
        wire.send("DONE", status="cancelled", records_emitted=wire.records)
        sys.exit(130)
    status = "failed" if failures else "succeeded"
    try:
        wire.send("DONE", status=status, records_emitted=wire.records, error=_error(failures))
    except BrokenPipeError:
        os._exit(1)  # Nobody is listening, and a normal exit would try the pipe again.
    sys.exit(1 if failures else 0)


def _attempt(
    collect: Callable[[Run], None], manifest: Path, wire: Wire, whole: Span
) -> list[Failure]:
    failures: list[Failure] = []
    try:
        with _work_dir() as work_dir:
            declared = msgspec.json.decode(manifest.read_bytes())
            if has_imports(work_dir):
                _make_path_optional(declared["options_schema"])
            run = Run(declared, _read_start(), wire, sys.stdin.buffer, work_dir)
            failures = run.failures
            try:
                (collect if any(map(run.wants, run.streams)) else resend_unrecognised)(run)
            finally:
                run.flush()
    except Failure as failure:
        failures.insert(0, failure)
    except Exception as error:
        import traceback

        traceback.print_exc()
        # The exception's own text may quote a record, so it stays on stderr.
        message = (
            f"The connector stopped on an unexpected {type(error).__name__}. "
            "Its traceback is on the run's stderr; please report it."
        )
        failures.insert(0, Failure("connector_error", message, "retry_on_connector_upgrade"))
        whole.fail("transform", error, "connector_error")
        return failures
    if failures:
        whole.fail("collect", failures[0])
    return failures


def _make_path_optional(schema: Json) -> None:
    schema["required"] = [name for name in schema.get("required", ()) if name != "path"]
    schema["properties"].get("path", {}).setdefault("default", "")


def _read_start() -> Json:
    try:
        start = msgspec.json.decode(sys.stdin.buffer.readline())
    except msgspec.DecodeError:
        start = None
    match start:
        case {"type": "START", "scope": {"streams": list()}}:
            return dict(start)
    raise Failure(
        "invalid_start",
        "The first line on stdin is no START with a scope. Run this connector with `pdpp sync`.",
        "not_retriable",
    )


@contextmanager
def _work_dir() -> Iterator[Path]:
    if given := os.environ.get("PDPP_WORK_DIR"):
        Path(given).mkdir(parents=True, exist_ok=True)
        yield Path(given)
    else:
        import tempfile

        with tempfile.TemporaryDirectory(prefix="pdpp-work-") as temporary:
            yield Path(temporary)


def _error(failures: list[Failure]) -> Json | None:
    if not failures:
        return None
    messages = [failure.message for failure in failures[:_FAILURES_NAMED]]
    if len(failures) > _FAILURES_NAMED:
        messages.append(f"And {len(failures) - _FAILURES_NAMED} more problems.")
    first = failures[0]
    return {
        "code": first.code,
        "message": "\n".join(messages),
        "retryable": first.hint == "retry_by_runtime",
        "recovery_hint": first.hint,
    }
