"""Asking a connector which files are its own: the subcommand `recognise` of docs/importing.md."""

import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.runs.process.launch import prepare
from pdpp_pipeline.runs.process.subcommand import start_subcommand

_MOST_CRASHES = 20
_STDERR_BYTES = 300


class Sign(msgspec.Struct):
    """A connector's word on one file."""

    path: str
    what: str = ""
    account: str | None = None
    account_name: str | None = None
    account_is_guess: bool = False
    keys: dict[str, list[str]] = {}
    keys_are_complete: bool = False
    part_of: str | None = None
    depth: Annotated[int, msgspec.Meta(ge=0)] = 0
    companions: str | None = None
    folder: str | None = None
    question: str | None = None
    choices: list[str] = []
    answer_pattern: str | None = None
    can_wait: bool = False
    note: str | None = None
    problem: str | None = None
    gave_up: bool = False


@dataclass(eq=False)
class Connector:
    """One that takes imports, with the connections that it has in this home."""

    model: Connection  # It is started with these settings. It need not be in pdpp.toml.
    connections: list[Connection]

    @property
    def title(self) -> str:
        return self.model.manifest.display_name

    def recognise(
        self, files: Sequence[Path], advance: Callable[[], None], *, thorough: bool = False
    ) -> dict[Path, Sign]:
        """A file on which the process dies is passed over, and the rest go to a new one."""
        signs: dict[Path, Sign] = {}
        crashes, waiting = 0, list(files)
        while waiting:
            last_words = self._ask(waiting, signs, advance, thorough)
            waiting = [file for file in waiting if file not in signs]
            crashes += bool(waiting)
            if crashes > _MOST_CRASHES or (crashes == 1 and waiting and not self._starts()):
                raise PdppError(f"The connector {self.title} cannot look at files: {last_words}")
            if waiting:
                problem = f"the connector {self.title} could not finish looking at it."
                fatal = waiting.pop(0)
                signs[fatal] = Sign(str(fatal), problem=problem)
                advance()
        return signs

    def _starts(self) -> bool:
        return self._ask([], {}, lambda: None, thorough=False) is None

    def _ask(
        self,
        files: list[Path],
        signs: dict[Path, Sign],
        advance: Callable[[], None],
        thorough: bool,
    ) -> str | None:
        """Returns the end of its stderr if it fails."""
        work_dirs = [str(each.home.work(each.name)) for each in self.connections]
        asked = {str(file): file for file in files}
        request = {"files": list(asked), "work_dirs": work_dirs, "thorough": thorough}
        with (
            tempfile.TemporaryFile() as stderr,
            start_subcommand(prepare(self.model), "recognise", stderr=stderr) as process,
        ):
            assert process.stdin and process.stdout
            try:
                with suppress(BrokenPipeError), process.stdin:
                    process.stdin.write(json.dumps({"version": 1, **request}) + "\n")
                for line in process.stdout:
                    sign = self._parsed(line)
                    if path := asked.get(sign.path):
                        if path not in signs:
                            advance()
                        signs[path] = sign
            except BaseException:
                process.kill()
                raise
            if not process.wait():
                return None
            stderr.seek(max(stderr.seek(0, 2) - _STDERR_BYTES, 0))
            said = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            return said or f"it ended with status {process.returncode}"

    def _parsed(self, line: str) -> Sign:
        try:
            return msgspec.convert(json.loads(line), Sign)
        except ValueError as error:
            problem = f"its answer to `recognise` is not valid ({error})"
            raise PdppError(
                f"The connector {self.title} cannot look at files: {problem}."
            ) from None
