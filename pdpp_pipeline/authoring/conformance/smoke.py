"""Fixtures in, golden output compared."""

import difflib
import json
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .bundle import Bundle, Case
from .cases import run_case

# The kit's cursors carry a random token.
_ALWAYS_VOLATILE = ("emitted_at", "index_token")


@dataclass(frozen=True)
class SmokeResult:
    golden: Path
    seconds: float
    faults: list[str]  # What no golden file can make right.
    diff: list[str]
    updated: bool

    @property
    def passed(self) -> bool:
        return not self.faults and (self.updated or not self.diff)


def smoke_case(bundle: Bundle, case: Case, *, update: bool = False) -> SmokeResult:
    began = time.monotonic()
    lines, faults = _transcript(bundle, case)
    seconds = time.monotonic() - began
    golden = bundle.folder / "golden" / f"{case.name}.jsonl"
    expected = golden.read_text("utf-8").splitlines() if golden.exists() else []
    diff = [] if lines == expected else _diff(expected, lines)
    updated = update and bool(diff) and not faults
    if updated:
        golden.parent.mkdir(exist_ok=True)
        golden.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")
    elif not golden.exists() and not faults:
        faults, diff = [f"{golden} does not exist. Write it with --update."], []
    return SmokeResult(golden, seconds, faults, diff, updated)


def _transcript(bundle: Bundle, case: Case) -> tuple[list[str], list[str]]:
    lines, faults = [], []
    volatile = {*_ALWAYS_VOLATILE, *case.volatile}
    with tempfile.TemporaryDirectory(prefix="pdpp-smoke-") as folder:
        scratch = Path(folder).resolve()
        places = {str(scratch): "{scratch}", str(bundle.folder): "{bundle}"}
        for number, (step, outcome) in enumerate(run_case(bundle, case, scratch), 1):
            lines.append(json.dumps({"step": number, "exit_code": outcome.exit_code}))
            lines += [json.dumps(_steady(m, volatile, places)) for m in outcome.messages]
            fault = outcome.ending_fault()
            if not fault and step.fails and outcome.succeeded:
                fault = "it succeeded, and the case says that it fails"
            elif not fault and not step.fails and not outcome.succeeded:
                fault = f"it failed: {json.dumps(outcome.done.get('error'))}"
            if fault:
                faults.append(f"step {number}: {fault}\n{outcome.stderr[-2000:]}".rstrip())
    return lines, faults


def _steady(value: object, volatile: set[str], places: dict[str, str]) -> object:
    """`value` without what differs from one run or checkout to the next."""
    if isinstance(value, str):
        for path, placeholder in places.items():
            value = value.replace(path, placeholder)
    elif isinstance(value, list):
        return [_steady(item, volatile, places) for item in value]
    elif isinstance(value, dict):
        return {
            _steady(key, volatile, places): "*"
            if key in volatile
            else _steady(item, volatile, places)
            for key, item in value.items()
        }
    return value


def _diff(expected: list[str], actual: list[str]) -> list[str]:
    """One field a line, each hunk headed by the message that it is in."""
    diff = []
    matcher = difflib.SequenceMatcher(None, expected, actual, autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old, new = expected[old_start:old_end], actual[new_start:new_end]
        if kind == "replace" and len(old) == len(new):
            for number, (before, after) in enumerate(zip(old, new, strict=True), old_start + 1):
                diff.append(f"@@ line {number}: {_title(before)}")
                changes = difflib.ndiff(list(_fields(before)), list(_fields(after)))
                changed = [line for line in changes if line[0] in "+-"]
                diff += changed or [f"- {before}", f"+ {after}"]
        elif kind != "equal":
            diff.append(f"@@ line {old_start + 1}: {len(old)} message(s) gone, {len(new)} new")
            diff += [f"- {line}" for line in old] + [f"+ {line}" for line in new]
    return diff


def _loaded(line: str) -> dict[str, object]:
    try:
        message = json.loads(line)
    except ValueError:
        message = None
    return message if isinstance(message, dict) else {"text": line}


def _title(line: str) -> str:
    message = _loaded(line)
    return " ".join(str(message[key]) for key in ("type", "stream", "key") if key in message)


def _fields(line: str) -> Iterator[str]:
    def flatten(path: str, value: object) -> Iterator[str]:
        if isinstance(value, dict | list) and value:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from flatten(f"{path}.{key}" if path else str(key), item)
        else:
            yield f"{path}: {json.dumps(value)}"

    return flatten("", _loaded(line))
