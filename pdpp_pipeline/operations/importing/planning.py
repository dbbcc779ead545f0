"""What an import will do. Making the plan changes nothing."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.file import check_name, read_config
from pdpp_pipeline.operations.importing.accounts import Holder, candidates, free_name, holder_of
from pdpp_pipeline.operations.importing.connectors import importing_connectors
from pdpp_pipeline.operations.importing.finding import Export, Progress, find_exports, hash_exports
from pdpp_pipeline.operations.importing.listing import Listing, list_files
from pdpp_pipeline.store.imports import ImportedExport, read_imports
from pdpp_pipeline.store.inventory import stored_connections

State = Literal["new", "unfinished", "imported", "copy", "undecided"]


@dataclass(frozen=True)
class Question:
    path: Path
    text: str
    choices: list[str]
    pattern: str  # Of an answer.


@dataclass(eq=False)
class Step:
    """One export, and what becomes of it."""

    path: Path
    what: str
    state: State
    holder: Holder | None = None
    export: Export | None = None  # None if its files are as they were when they were imported.
    earlier: ImportedExport | None = None  # What has its content, or what it takes the place of.
    note: str | None = None

    @property
    def account(self) -> str | None:
        if self.export is None:
            return (self.earlier.folder or self.earlier.account) if self.earlier else None
        identity = self.export.identity
        return self.export.folder or identity.account_name or identity.account


@dataclass
class Plan:
    home: Home
    listing: Listing
    steps: list[Step] = field(default_factory=list)
    passed_over: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def to_sync(self) -> list[Holder]:
        steps = (step for step in self.steps if step.state in ("new", "unfinished"))
        return list(dict.fromkeys(step.holder for step in steps if step.holder))


@dataclass(frozen=True)
class Wishes:
    """What the owner said beforehand."""

    into: str | None = None
    account: str | None = None
    bundles: Sequence[str] = ()


Ask = Callable[[Question], str | None]


def plan_import(
    home: Home, paths: Iterable[Path], wishes: Wishes, ask: Ask, progress: Progress
) -> Plan:
    plan = Plan(home, listing := list_files(paths))
    connectors, plan.notes = importing_connectors(home, wishes.bundles)
    owners = {c.name: (c, connector) for connector in connectors for c in connector.connections}
    earlier = {name: read_imports(home, name) for name in owners}
    # An answer may be meant for a file that was imported without one.
    seen = {} if wishes.account or wishes.into else _seen_before(listing, earlier)
    known = {path for _, files in seen.values() for path in files}

    found = find_exports(connectors, listing, known, progress)
    hash_exports(found, listing, progress)
    plan.passed_over = dict(sorted((listing.passed_over | found.reasons).items()))
    plan.notes += found.notes
    holders = {
        name: holder_of(c, connector, earlier[name], _of(connector, found.exports))
        for name, (c, connector) in owners.items()
    }

    placer = _Placer(home, holders, earlier, wishes, ask)
    for export in sorted(found.exports, key=_best_known_first):
        plan.steps.append(placer.place(export, listing))
    replaced = {id(step.earlier) for step in plan.steps if step.state != "copy"}
    for (name, path), (entry, _) in seen.items():
        if str(path) != entry.path:
            plan.steps.append(
                Step(path, entry.what, "copy", holders[name], note=_same_as(entry.path))
            )
        elif id(entry) not in replaced:
            state: State = "imported" if entry.has_landed else "unfinished"
            plan.steps.append(Step(path, entry.what, state, holders[name], earlier=entry))
    plan.steps.sort(key=lambda step: (step.holder.name if step.holder else "~", step.path))
    return plan


def _of(connector: object, exports: list[Export]) -> list[Export]:
    return [export for export in exports if export.connector is connector]


def _seen_before(
    listing: Listing, earlier: dict[str, list[ImportedExport]]
) -> dict[tuple[str, Path], tuple[ImportedExport, list[Path]]]:
    """By connection and path: the imports whose files are here as they were, and their copies."""
    stamps = set(map(listing.stamp, listing.files))
    seen = {}
    for name, entries in earlier.items():
        for entry in entries:
            if all(file.stamp in stamps for file in entry.files):
                seen[name, Path(entry.path)] = entry, [Path(file.path) for file in entry.files]
                for copy in (copy for copy in entry.copies if copy.stamp in stamps):
                    seen[name, Path(copy.path)] = entry, [Path(copy.path)]
    return seen


def _best_known_first(export: Export) -> tuple[object, ...]:
    """Those that name their account tell of the others, and `a.zip` precedes `a (1).zip`."""
    unknowns = not export.identity.account, not export.keys, not export.folder
    return *unknowns, -len(export.keys), len(export.path.name), export.path


def _same_as(path: object) -> str:
    return f"it has the same content as {path}."


class _Placer:
    def __init__(
        self,
        home: Home,
        holders: dict[str, Holder],
        earlier: dict[str, list[ImportedExport]],
        wishes: Wishes,
        ask: Ask,
    ) -> None:
        self._holders, self._earlier, self._wishes, self._ask = holders, earlier, wishes, ask
        self._taken = {*read_config(home).connections, *stored_connections(home)}
        self._firsts: dict[tuple[object, str], Step] = {}

    def place(self, export: Export, listing: Listing) -> Step:
        step = Step(export.path, export.sign.what, "new", export=export, note=export.sign.note)
        first = self._firsts.setdefault((export.connector, export.digest), step)
        if first is not step:
            step.state, step.holder, step.note = "copy", first.holder, _same_as(first.path)
            return step
        # For a file that the owner has named, the answer also corrects an earlier one.
        is_open = export.sign.question or (
            export.sign.answer_pattern and step.path in listing.named
        )
        if is_open and self._wishes.account:
            export.folder = self._checked(export, self._wishes.account)
        if not self._is_known(step, export, listing) and self._settle_account(step, export):
            step.holder = step.holder or self._choose_holder(step, export)
        if step.holder:
            step.holder.take(export)
        return step

    def _is_known(self, step: Step, export: Export, listing: Listing) -> bool:
        """Also ties an export that has grown, or has been given an account, to its earlier self."""
        stamps = set(map(listing.stamp, export.files))
        for name, entries in self._earlier.items():
            holder = self._holders[name]
            if holder.connector is not export.connector or self._wishes.into not in (None, name):
                continue
            for entry in entries:
                is_same = entry.digest == export.digest
                if not (is_same or any(file.stamp in stamps for file in entry.files)):
                    continue
                step.holder, step.earlier = holder, entry
                if not is_same or export.folder not in (None, entry.folder):
                    return False
                if entry.path != str(export.path) and entry.is_unchanged:
                    step.state, step.note = "copy", _same_as(entry.path)
                else:
                    step.state, step.note = "imported" if entry.has_landed else "unfinished", None
                return True
        return False

    def _settle_account(self, step: Step, export: Export) -> bool:
        sign = export.sign
        if not sign.question or export.folder:
            return True
        question = Question(step.path, sign.question, sign.choices, sign.answer_pattern or "[^/]+")
        if answer := self._ask(question):
            export.folder = self._checked(export, answer)
            return True
        known = f" Known accounts that it may be of: {', '.join(sign.choices)}." * bool(
            sign.choices
        )
        step.note = f"{sign.question}{known} Run: {_command(step.path)} --account ACCOUNT"
        if not sign.can_wait:
            step.state, step.holder = "undecided", None
        return sign.can_wait

    def _checked(self, export: Export, answer: str) -> str:
        if "/" in answer or not re.fullmatch(export.sign.answer_pattern or ".+", answer):
            raise UsageError(
                f"{answer!r} cannot name the account of {export.path}. {export.sign.question or ''}"
            )
        return answer

    def _choose_holder(self, step: Step, export: Export) -> Holder | None:
        if self._wishes.into:
            return self._named(self._wishes.into, export)
        names = [holder.name for holder in candidates(export, self._holders.values())]
        if len(names) < 2:
            return self._named(
                names[0] if names else free_name(export.connector, self._taken), export
            )
        text = (
            f"Nothing in it tells which connection it belongs to: {', '.join(names)}, or a new one."
        )
        if answer := self._ask(Question(step.path, text, names, "[a-z][a-z0-9_]*")):
            return self._named(answer, export)
        step.state, step.note = "undecided", f"{text} Run: {_command(step.path)} --into NAME"
        return None

    def _named(self, name: str, export: Export) -> Holder:
        if name not in self._holders and name not in self._taken:
            check_name(name)
            self._holders[name] = Holder(name, export.connector)
            self._taken.add(name)
        if name not in self._holders or self._holders[name].connector is not export.connector:
            raise UsageError(
                f"{export.path} is for the connector {export.connector.title}, and {name} is not"
                " one of its connections. Choose another name, or name only the files that are."
            )
        return self._holders[name]


def _command(path: Path) -> str:
    return f"pdpp import {shlex.quote(str(path))}"
