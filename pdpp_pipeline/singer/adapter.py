"""The connector that stands between the runtime and a tap. It runs in the bundle's folder."""

import json
import os
import select
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.singer.catalog import Entry, parse_catalog
from pdpp_pipeline.singer.config import from_options
from pdpp_pipeline.singer.cursors import Cursors
from pdpp_pipeline.singer.known_keys import KnownKeys
from pdpp_pipeline.singer.output import Output
from pdpp_pipeline.singer.streams import MADE_UP_KEY, origin_of
from pdpp_pipeline.singer.tap import Tap, TapError, TapRunner, ending, json_file, private_folder
from pdpp_pipeline.singer.translation import CATALOG, MESSAGES, Stream, Translator

_QUIET_SECONDS = 0.2


class _Failure(Exception):
    def __init__(self, code: str, message: str, hint: str = "unknown") -> None:
        super().__init__(code, message, hint)
        self.error = {"code": code, "message": message, "retryable": False, "recovery_hint": hint}


def main() -> NoReturn:
    os.umask(0o077)
    out, error = Output(sys.stdout.buffer, connection=Path.cwd().name), None
    try:
        manifest, start = json.loads(Path("manifest.json").read_bytes()), _read_start()
        with private_folder() as scratch:
            _TapRun(manifest, start, scratch, out).collect()
    except _Failure as failure:
        error = failure.error
    except TapError as failure:
        error = _Failure("tap_failed", f"{failure} Look at the run's stderr.").error
    except (PdppError, msgspec.ValidationError) as failure:
        error = _Failure("bundle_unusable", str(failure)).error
    except sqlite3.Error as failure:
        message = (
            f"singer.sqlite in the working folder cannot be used: {failure}. If it is damaged,"
            " delete it and sync with --full."
        )
        error = _Failure("index_unusable", message).error
    status = "failed" if error else "succeeded"
    out.send("DONE", status=status, records_emitted=out.records, error=error)
    out.flush()
    sys.exit(1 if error else 0)


def _read_start() -> Start:
    try:
        start = msgspec.convert(json.loads(sys.stdin.buffer.readline()), Start)
    except (ValueError, msgspec.ValidationError):
        message = "The first line on stdin is no START. Run this connector with `pdpp sync`."
        raise _Failure("invalid_start", message, "not_retriable") from None
    if any(s.time_range or s.resources or s.fields for s in start.scope.streams):
        message = "A tap cannot be narrowed by time_range, resources or fields. Use its own config."
        raise _Failure("scope_not_supported", message, "not_retriable")
    return start


class _TapRun:
    def __init__(self, manifest: Json, start: Start, scratch: Path, out: Output) -> None:
        env = {k: v for k, v in os.environ.items() if k not in ("PDPP_RS_URL", "PDPP_OWNER_TOKEN")}
        self._runner = TapRunner(msgspec.convert(manifest.get("x_singer"), Tap), env)
        self._scratch, self._out, self._cursors = scratch, out, Cursors(start.state)
        self._config = from_options(start.connector_options, manifest.get("options_schema"))
        self._config_file = json_file(scratch, "config", self._config)
        self._declared = {origin_of(s).id: Stream(s) for s in manifest["streams"]}
        self._asked = {scope.name for scope in start.scope.streams}

    def collect(self) -> None:
        # Afresh each time: given an old catalog, a tap drops new columns without a word.
        catalog = parse_catalog(self._runner.discover(self._config_file, stderr=None))
        self._report_changed_streams(catalog)
        wanted = {i: s for i, s in self._declared.items() if i in catalog and s.name in self._asked}
        if not wanted:
            return
        folder = Path(os.environ.get("PDPP_WORK_DIR") or self._scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with closing(KnownKeys(folder / "singer.sqlite", self._cursors.token)) as known:
            # A key is on the disk before its record leaves, so no landed row is unknown.
            self._out.before_flush = known.commit
            try:
                self._sync(catalog, wanted, known)
            finally:
                self._out.before_flush = lambda: None
                known.commit()

    def _sync(
        self, catalog: Mapping[str, Entry], wanted: Mapping[str, Stream], known: KnownKeys
    ) -> None:
        keys = {stream.name: stream.key for stream in wanted.values()}
        state = self._cursors.state_for(keys)
        translator = Translator(self._by_any_name(catalog), keys, known, self._out, state)
        for id, stream in wanted.items():
            if landed := self._cursors.stored.get(stream.name):
                known.confirm(stream.identity, landed.index_token)
            translator.compare(stream, catalog[id].supported_schema, catalog[id].key)
        selection = {"streams": [entry.selection(id in wanted) for id, entry in catalog.items()]}
        with self._runner.start(self._arguments(selection, state)) as tap:
            assert tap.stdout is not None
            for line in self._lines(tap.stdout.fileno()):
                translator.take(line)
        translator.report_left_out()
        self._report_changed_config()
        if tap.returncode:
            raise TapError(f"The tap {ending(tap.returncode)}.")
        if count := translator.unreadable_lines:
            message = (
                f"Lines of the tap's output that cannot be translated: {count}. The trace has them"
                " under unreadable_message. If they are BATCH messages, remove batch_config."
            )
            raise _Failure("unreadable_message", message, "retry_on_connector_upgrade")
        translator.activate_versions()
        # With no cursor each run counts as a full one, so the audit notices rows that vanish.
        is_stateless = not translator.has_versions and all(
            entry.is_incremental is False for entry in catalog.values()
        )
        covered: list[Json] = [{"ground": CATALOG}, {"ground": MESSAGES}]
        for name, key in keys.items():
            covered += [{"stream": name, "ground": MADE_UP_KEY}] * (key != [MADE_UP_KEY])
            if not is_stateless or name in self._cursors.stored:
                cursor = self._cursors.next(key, translator.state)
                self._out.send("STATE", stream=name, cursor=cursor)
        self._out.send("PROGRESS", message="The tap has finished", covered=covered)

    def _arguments(self, selection: Json, state: Any) -> list[str]:
        arguments = ["--config", str(self._config_file)]
        for flag in self._runner.tap.catalog_flags:
            arguments += [flag, str(json_file(self._scratch, "catalog", selection))]
        if state is not None:
            arguments += ["--state", str(json_file(self._scratch, "state", state))]
        return arguments

    def _lines(self, pipe: int) -> Iterator[bytes]:
        """Whenever the tap pauses, what it has sent is passed on."""
        held = bytearray()
        while True:
            if not select.select([pipe], [], [], _QUIET_SECONDS)[0]:
                self._out.flush()
            if not (chunk := os.read(pipe, 2**20)):
                break
            held += chunk
            if b"\n" in chunk:
                *lines, rest = bytes(held).split(b"\n")
                held = bytearray(rest)
                yield from (line + b"\n" for line in lines)
                self._out.flush_if_due()
        if held:
            yield bytes(held)

    def _by_any_name(self, catalog: Mapping[str, Entry]) -> dict[str, Stream]:
        """Some taps label records with a stream's id, and some with its name."""
        by_name: dict[str, list[str]] = {}
        for id, entry in catalog.items():
            by_name.setdefault(entry.name, []).append(id)
        names = {n: ids[0] for n, ids in by_name.items() if len(ids) == 1 and n not in catalog}
        declared = self._declared
        return {name: declared[id] for name, id in names.items() if id in declared} | declared

    def _report_changed_streams(self, catalog: Mapping[str, Entry]) -> None:
        for id, stream in self._declared.items():
            is_missing = id not in catalog and not origin_of(stream.declared).gone
            if is_missing and stream.name in self._asked:
                message = f"The tap no longer offers this stream. Run `{self._out.remedy}`."
                self._out.gap(stream.name, "stream_gone", CATALOG, message)
        if new := ", ".join(
            entry.name for id, entry in catalog.items() if id not in self._declared
        ):
            remedy = self._out.remedy
            message = f"The tap has new streams, which were not collected: {new}. Run `{remedy}`."
            if len(self._asked) == len(self._declared):
                self._out.gap(None, "new_streams", CATALOG, message)
            else:
                self._out.notice(message)

    def _report_changed_config(self) -> None:
        """Some taps write a renewed token there."""
        with suppress(OSError, ValueError, TypeError):
            now = dict(json.loads(self._config_file.read_bytes()))
            if changed := ", ".join(k for k, value in now.items() if value != self._config.get(k)):
                self._out.notice(
                    f"The tap changed {changed} in its config, and that is not kept. If the old"
                    " value has stopped working, store a new one with `pdpp secret set`."
                )
