"""Append-only files of JSON lines, each read on from where the last run stopped.

The index has a checksum of every line read. That tells a file that grew from one that was
rewritten, and both from an older copy, which a single hash at the last offset could not.
"""

import os
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import IO, Literal, NamedTuple
from zlib import crc32

import msgspec

from .errors import Failure, unreadable
from .json_lines import LINE_LIMIT, TOO_LONG, Line, LineFormat, line_batches, parse_object
from .log_folder import Found, LogFolder
from .shapes import Unknown
from .text import decode_utf8
from .unrecognised import Owner
from .wire import Json, encode

SCHEMA = """
CREATE TABLE IF NOT EXISTS kit_logs (
    id TEXT PRIMARY KEY, recipe TEXT NOT NULL, origin TEXT NOT NULL, modified REAL NOT NULL,
    state BLOB NOT NULL, checksums BLOB NOT NULL);
"""
_GAPS_NAMED = 100  # For each log and run. One more gap counts the rest.


class _Known(NamedTuple):
    recipe: str
    origin: str
    modified: float
    state: bytes
    checksums: bytes


class Log:
    """One reading of a log. `state` is the connector's own, and is stored with the position."""

    def __init__(
        self,
        folder: LogFolder,
        found: Found,
        log_id: str,
        stream: str,
        *,
        newest_wins: bool = False,
    ) -> None:
        """`log_id` is the same for every copy of the log. Its gaps are in `stream`.

        With `newest_wins`, a copy that contradicts a more recently written one is passed over.
        """
        self.id = log_id
        self._ground = f"log {log_id}"  # Not its file's name: files move.
        self.state: Json = {}
        self.tally: Counter[str] = Counter()  # What became of each line.
        self._folder, self._found, self._stream = folder, found, stream
        self._db, self._run = folder.index.db, folder.index.run
        self._checksums = array("I")
        self._offset = self._gaps = 0
        self.passed_over = False  # True for a copy that is behind one read before.

        query = "SELECT recipe, origin, modified, state, checksums FROM kit_logs WHERE id = ?"
        row = self._db.execute(query, (log_id,)).fetchone()
        self.restarted = False  # True when lines that an earlier run read are read again.
        self.rewritten = False  # True when, besides, they are not the lines that it read.
        if row:
            self._place(_Known(*row), newest_wins)
        self.unrecognised = folder.index.unrecognised.reading(
            self._ground, found.name, resumed=self.passed_over or bool(self._checksums)
        )
        self.unknown: dict[int, list[Unknown]] = {}  # The current batch's parts, by line.
        self._batch: tuple[int, list[bytes]] = (0, [])

    def _place(self, known: _Known, newest_wins: bool) -> None:
        found, checksums = self._found, array("I", known.checksums)
        with found.path.open("rb") as file:
            relation, offset = _compare(file, checksums)
        outdated = found.is_kept_copy or (
            newest_wins and found.origin != known.origin and found.modified < known.modified
        )
        if relation == "shorter" or (relation == "differs" and outdated):
            self.passed_over = True
            reason = "older_copy" if relation == "shorter" else "older_copy_that_differs"
            self._run.left_out(self._stream, reason)
        elif relation == "extends" and known.recipe == self._folder.recipe:
            self.state = msgspec.json.decode(known.state)
            self._checksums, self._offset = checksums, offset
        else:
            self.restarted, self.rewritten = True, relation == "differs"
            self._folder.gaps.close(self._ground)

    def lines(self, line_format: LineFormat[Line]) -> Iterator[list[tuple[int, Line]]]:
        """The new lines with their numbers, in batches. Tally each, and call `finish` after."""
        if self.passed_over:
            return
        try:
            with self._found.path.open("rb") as file:
                file.seek(self._offset)
                if self._offset and not _at_line_start(file):
                    file.readline()  # The line end of a last line that was whole without it.
                for batch in line_batches(file):
                    pending = 0 if _is_complete(batch[-1]) else len(batch.pop())
                    first = len(self._checksums) + 1
                    self._checksums.extend(_checksums(batch))
                    self._offset = file.tell() - pending
                    self._folder.account["lines"] += len(batch)
                    self._folder.advance(self._found, sum(map(len, batch)))
                    self._batch, self.unknown = (first, batch), line_format.unknown(batch, first)
                    yield self._parse(batch, first, line_format)
                    for number in list(self.unknown):
                        self.report(number)
                    if pending:
                        self._run.left_out(self._stream, "half_written_last_line")
        except OSError as error:
            # No InputError: the run must stop and store nothing, as this log is half applied.
            problem = unreadable(self._found.name, error)
            raise Failure(problem.code, problem.message) from None

    def _parse(
        self, batch: list[bytes], first: int, line_format: LineFormat[Line]
    ) -> list[tuple[int, Line]]:
        try:
            return list(enumerate(map(line_format.decode, batch), first))
        except (ValueError, RecursionError):
            parsed = []
        for number, raw in enumerate(batch, first):
            if (line := line_format.parse(raw)) is not None:
                parsed.append((number, line))
            elif not raw.strip(b"\xef\xbb\xbf \t\r\n"):
                self.tally["blank"] += 1
            elif raw is TOO_LONG:
                self.tally["unreadable"] += 1
                self.gap(number, "line_too_long", f"it is over the limit of {LINE_LIMIT:,} bytes")
            else:
                salvaged = line_format.salvage(raw)
                parsed += [(number, line) for line in salvaged]
                self._folder.account["lines"] += len(salvaged)
                self.tally["unreadable"] += 1
                saved = f" (whole records recovered from it: {len(salvaged)})" if salvaged else ""
                self.gap(number, "unreadable_line", f"it is no JSON object{saved}")
        return parsed

    def report(self, number: int, row: Owner | None = None) -> None:
        """Report a line's unknown parts as those of `row`. Others are reported after the batch."""
        for path, value in self.unknown.pop(number, ()):
            self.unrecognised.note(path, value, f"line {number}", row or (self._stream, {}))

    def lose(self, number: int, reason: str, problem: str) -> None:
        """Open a gap for a line that should give a row and cannot, and keep the line whole."""
        first, batch = self._batch
        line = batch[number - first]
        self.unknown.pop(number, None)
        value = parse_object(line) or decode_utf8(line)
        self.unrecognised.keep(reason, value, f"line {number}", (self._stream, {}))
        self.gap(number, reason, problem)

    def gap(self, number: int, reason: str, problem: str) -> None:
        self._gaps += 1
        if self._gaps <= _GAPS_NAMED:
            self._open_gap(f"line {number}", reason, problem)

    def _open_gap(self, locator: str, reason: str, problem: str) -> None:
        message = f"{self._found.name}, {locator}: {problem}. Repair the file, or accept the gap."
        self._folder.gaps.open(self._stream, reason, message, self._ground, locator)

    def finish(self) -> None:
        """Store the position and `state`, and keep the lines if the owner asked for that."""
        self._folder.account.update(self.tally)
        if self._gaps > _GAPS_NAMED:
            more = f"{self._gaps - _GAPS_NAMED:,} more lines are faulty"
            self._open_gap(f"up to line {len(self._checksums)}", "more_faulty_lines", more)
        if self.passed_over:
            return
        found, checksums = self._found, self._checksums.tobytes()
        self._db.execute(
            "INSERT OR REPLACE INTO kit_logs VALUES (?, ?, ?, ?, ?, ?)",
            (
                self.id,
                self._folder.recipe,
                found.origin,
                found.modified,
                encode(self.state),
                checksums,
            ),
        )
        self._folder.keep(self.id, found, self._offset)


def _at_line_start(file: IO[bytes]) -> bool:
    file.seek(-1, os.SEEK_CUR)
    return file.read(1) == b"\n"


def _is_complete(line: bytes) -> bool:
    return line.endswith(b"\n") or parse_object(line) is not None


def _checksums(lines: list[bytes]) -> "array[int]":
    checksums = array("I", map(crc32, lines))
    if lines and not lines[-1].endswith(b"\n"):
        checksums[-1] = crc32(b"\n", checksums[-1])
    return checksums


def _compare(
    file: IO[bytes], known: "array[int]"
) -> tuple[Literal["extends", "shorter", "differs"], int]:
    """How the file relates to the lines read before, and where those end in it."""
    count = 0
    for batch in line_batches(file):
        lines = batch[: len(known) - count]
        unread = sum(map(len, batch[len(lines) :]))
        if lines and not _is_complete(lines[-1]):
            lines.pop()
        if _checksums(lines) != known[count : count + len(lines)]:
            return "differs", 0
        count += len(lines)
        if count == len(known):
            return "extends", file.tell() - unread if count else 0
    return ("shorter" if known else "extends"), 0
