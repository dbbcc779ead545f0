"""The plan of an import, and its last screen."""

import os
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from pdpp_pipeline.api.importing import FoundExport, Imported
from pdpp_pipeline.api.syncing import Synced
from pdpp_pipeline.cli.common import print_table, say
from pdpp_pipeline.cli.display import run_document, show_error, show_failing
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.text import counted
from pdpp_pipeline.operations.importing.finding import UNKNOWN
from pdpp_pipeline.operations.importing.planning import Plan, Step
from pdpp_pipeline.operations.importing.recording import options_to_set

_MOST_NAMED, _MOST_GAPS, _MOST_OF_A_KIND = 40, 5, 8
# Files of these kinds are named first, since the owner may have taken one for an export.
_LIKE_EXPORTS = (".zip", ".tgz", ".gz", ".mbox", ".csv", ".qfx", ".ofx", ".json", ".jsonl", ".pdf")
_AFTERWARDS = (
    "What has landed stays if you move or delete the exports. Nothing else was copied: keep a file"
    " that is not imported, or that has more in it, such as a Takeout's photos."
)


class Report:
    def __init__(self, paths: Sequence[str], names_all: bool) -> None:
        places = [os.path.realpath(Path(path).expanduser()) for path in paths]
        top = Path(os.path.commonpath(places))
        self._top = str(top if top.is_dir() else top.parent)
        self._names_all = names_all

    def short(self, path: object) -> str:
        """Without the folder that the owner named, wherever in the text it stands."""
        return str(path).replace(f"{self._top}/", "") if self._top != "/" else str(path)

    def show_plan(self, plan: Plan) -> None:
        groups: dict[tuple[str, str], list[Step]] = {}
        for step in plan.steps:
            if step.holder and step.state in ("new", "unfinished"):
                name = step.holder.name + ("" if step.holder.connection else " (new)")
                groups.setdefault((name, step.what), []).append(step)
        if not groups:
            return
        rows: list[list[str | None]] = []
        for (name, what), steps in groups.items():
            all_fit = self._names_all or len(steps) <= _MOST_OF_A_KIND
            shown = steps if all_fit else steps[: _MOST_OF_A_KIND - 1]
            for step in shown:
                again = " (unfinished)" if step.state == "unfinished" else ""
                rows.append([name, what, step.account, self.short(step.path) + again])
            if more := len(steps) - len(shown):
                rows.append([name, what, None, f"and {more:,} more"])
        print_table(["into", "export", "account", "from"], rows, colour=False)
        for holder in plan.to_sync:
            if holder.connection and (options := options_to_set(holder)):
                say(f"This turns on {', '.join(options)} for {holder.name}.")
        say()

    def landed(self, name: str, synced: Synced) -> str:
        streams = {s: n for s, n in synced.run.streams.items() if s != "unrecognised"}
        parts = []
        for outcome, word in ("inserted", "new"), ("updated", "changed"), ("deleted", "deleted"):
            counts = [f"{stream} {n[outcome]:,}" for stream, n in streams.items() if n[outcome]]
            parts += [f"{word} rows: {', '.join(counts)}"] if counts else []
        status = f"{synced.run.status}; " if synced.run.failed else ""
        return wrapped(f"{name}: {status}{'; '.join(parts) or 'no new rows'}")

    def show_result(self, imported: Imported, home: Home, *, planned_only: bool) -> None:
        exports = imported.exports
        states = Counter(export.state for export in exports)
        waiting = {e.connection for e in exports if e.state in ("new", "unfinished")}
        if not exports:
            say("No export was found.")
        elif known := states["imported"]:
            lead = "" if waiting else "Nothing is new. "
            say(f"{lead}Imported before: {counted(known, 'export')}.")
        passed = {e.path: e.note or "" for e in exports if e.state == "copy"}
        self._section("Passed over", self._passed_over(passed | imported.passed_over))
        self._section("Missing", self._missing(imported))
        needy = [e for e in exports if e.note and e.state != "copy"]
        self._section("Needs you", [*map(self._need, needy), *imported.notes], whole=True)
        self._show_checks(imported, home)
        if planned_only:
            return
        failed = {name for name, synced in imported.synced.items() if synced.run.failed}
        if unfinished := sorted(map(str, failed | (waiting - imported.synced.keys()))):
            say(f"\nNot finished: {', '.join(unfinished)}. Keep their files, and import again.")
        elif waiting or states["imported"]:
            say(f"\n{wrapped(_AFTERWARDS)}")
        if states["imported"] or imported.synced.keys() - failed:
            is_default = home.root == Home.locate().root
            say(f"Open it with `pdpp up{'' if is_default else _flag(home)}`.")

    def _passed_over(self, reasons: dict[str, str]) -> list[str]:
        def interest(path: str) -> tuple[bool, bool]:
            return not path.lower().endswith(_LIKE_EXPORTS), reasons[path] == UNKNOWN

        paths = sorted(reasons, key=interest)
        named = paths if self._names_all else paths[:_MOST_NAMED]
        alike: dict[str, list[str]] = {}
        for path in named:
            alike.setdefault(reasons[path], []).append(self.short(path))
        unknown = alike.pop(UNKNOWN, None)
        lines = [f"{', '.join(names)}: {self.short(reason)}" for reason, names in alike.items()]
        lines += [f"No connector knows {', '.join(unknown)}."] if unknown else []
        if rest := paths[len(named) :]:
            kinds = Counter(Path(path).suffix.lower() or "with no ending" for path in rest)
            commonest = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(4))
            more = ", ..." if len(kinds) > 4 else ""
            lines.append(f"And {len(rest):,} more ({commonest}{more}). --all names them.")
        return lines

    def _missing(self, imported: Imported) -> Iterable[str]:
        for name, messages in imported.missing.items():
            yield from (f"{name}: {message}" for message in messages[:_MOST_GAPS])
            if (more := len(messages) - _MOST_GAPS) > 0:
                yield f"{name}: {counted(more, 'more gap')}. See `pdpp gaps {name}`."

    def _need(self, export: FoundExport) -> str:
        state = " is not imported" if export.state == "undecided" else ""
        return f"{self.short(export.path)}{state}: {export.note}"

    def _section(self, title: str, lines: Iterable[str], whole: bool = False) -> None:
        if listed := list(lines):
            click.secho(f"\n{title}", bold=True)
        for line in listed:
            text, run, command = line.partition(" Run: ") if whole else (line, "", "")
            say(wrapped(text, "  ") + (f"\n    Run: {command}" if run else ""))

    def _show_checks(self, imported: Imported, home: Home) -> None:
        warned = []
        for name, synced in imported.synced.items():
            if synced.run.status == "failed":
                say(f"\n{name} failed.")
                show_error(synced.run, home)
            if synced.run.failed:
                continue
            # The gaps have been told already.
            others = [f for f in synced.findings if not f.passed and f.check != "no_open_gaps"]
            show_failing(finding for finding in others if finding.is_error)
            if warnings := sum(not finding.is_error for finding in others):
                warned.append(f"{counted(warnings, 'warning')}: see `pdpp audit {name}`.")
        self._section("Checks", warned)

    def document(self, imported: Imported, home: Home) -> dict[str, Any]:
        return {
            "exports": imported.exports,
            "runs": [run_document(synced.run, home) for synced in imported.synced.values()],
            "missing": imported.missing,
            "passed_over": [{"path": p, "reason": r} for p, r in imported.passed_over.items()],
            "notes": imported.notes,
        }


def _flag(home: Home) -> str:
    return f" --home {shlex.quote(str(home.root))}"


def wrapped(text: str, indent: str = "") -> str:
    """Into a pipe, no line is folded, so that grep finds what is there."""
    if not sys.stdout.isatty():
        return indent + text
    return textwrap.fill(
        text,
        shutil.get_terminal_size().columns,
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
