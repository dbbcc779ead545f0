"""The run object: what START asked for, and every message that a connector can send."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from .blobs import Blobs
from .errors import Failure, Hint
from .scope import Key, StreamScope, canonical
from .spans import note_handled_error
from .wire import Encoded, Json, Total, Wire, encode, present

_TOTALS_PER_MESSAGE = 1000
_LIVE = "x_pdpp_live"


class Run:
    def __init__(
        self, manifest: Json, start: Json, wire: Wire, replies: BinaryIO, work_dir: Path
    ) -> None:
        self.manifest = manifest
        self.work_dir = work_dir
        self.blobs = Blobs(os.environ.get("PDPP_RS_URL"), os.environ.get("PDPP_OWNER_TOKEN"))
        self.options = _options(manifest, start.get("connector_options") or {})
        self._scopes = _scopes(manifest, start["scope"]["streams"])
        # The kit fills the stream `unrecognised` itself, so it is not among the connector's own.
        kits = [
            stream["name"] for stream in manifest["streams"] if stream.get("x_pdpp_unrecognised")
        ]
        absent = () if self.options.get("live") else manifest.get(_LIVE, {}).get("streams", ())
        self.streams = {n: scope for n, scope in self._scopes.items() if n not in (*kits, *absent)}
        self.unrecognised = self._scopes[kits[0]] if kits else None
        self.bindings: Json = start.get("bindings") or {}
        self.forgotten: Json = start.get("forgotten") or {}  # Digests of the keys the owner forgot.
        # Not None in a run that is started to pass these on, and to fetch nothing.
        self.webhook_deliveries: list[Json] | None = start.get("webhook_deliveries")
        self.failures: list[Failure] = []
        self._state: Json = start.get("state") or {}
        self._wire = wire
        self._replies = replies
        self._totals: list[Total] = []
        self._left_out: Counter[tuple[str, str]] = Counter()
        self._questions = 0

    def wants(self, stream: str) -> bool:
        return self._scopes[stream].wanted

    def emit(self, stream: str, data: Json) -> None:
        """Send a record, or the part of it that is in scope. Its key is taken from `data`."""
        scope = self._scopes[stream]
        if not scope.whole:
            narrowed = scope.narrow(data) if scope.wanted else None
            if narrowed is None:
                return
            data = narrowed
        self._wire.record(scope.encoded_name, encode(scope.key_of(data)), encode(data))

    def emit_encoded(self, stream: str, key: Encoded, data: Encoded) -> None:
        """`emit`, for a key and a record that are JSON already."""
        scope = self._scopes[stream]
        if scope.whole:
            self._wire.record(scope.encoded_name, key, data)
        else:
            self.emit(stream, msgspec.json.decode(data))

    def delete(self, stream: str, data: Json) -> None:
        """Delete the record that has the key fields of `data`, unless `data` is out of scope."""
        scope = self._scopes[stream]
        key = scope.key_of(data)
        if scope.wanted and scope.narrow(data) is not None:
            identity = {field: data[field] for field in scope.key_fields}
            self._wire.record(scope.encoded_name, encode(key), encode(identity), delete=True)

    def cursor(self, stream: str) -> Any:
        """The stream's stored cursor. None means: send everything."""
        return self._state.get(stream)

    def checkpoint(self, stream: str, cursor: Json) -> None:
        """Stage a cursor, unless the run is narrowed: a wider one would then miss records."""
        if self._scopes[stream].whole:
            self._send_totals()
            self._wire.send("STATE", stream=stream, cursor=cursor)

    def progress(
        self,
        message: str,
        *,
        stream: str | None = None,
        count: int | None = None,
        total: int | None = None,
    ) -> None:
        in_scope = stream if stream and self.wants(stream) else None
        self._wire.send("PROGRESS", message=message, stream=in_scope, count=count, total=total)

    def skip(
        self,
        stream: str | None,
        reason: str,
        message: str,
        *,
        ground: str | None = None,
        locator: str | None = None,
        key: Key | None = None,
        time_range: dict[str, str] | None = None,
        hint: Hint = "manual_action_required",
    ) -> None:
        """Open a gap, in one stream or (with None) in all. `reason` is a fixed word."""
        if stream is None or self.wants(stream):
            note_handled_error(stream, reason)
            self._wire.send(
                "SKIP_RESULT",
                stream=stream,
                reason=reason,
                message=message,
                ground=ground,
                locator=locator,
                record_key=None if key is None else canonical(key),
                time_range=time_range,
                recovery_hint=hint,
            )

    def covered(self, ground: str, stream: str | None = None) -> None:
        """Close the gaps of `ground` that this run did not report again."""
        names = [stream] if stream else list(self.streams)
        whole = [name for name in names if self.streams[name].whole]
        if len(whole) == len(self.streams):
            covered = [present(stream=stream, ground=ground)]
        else:
            covered = [{"stream": name, "ground": ground} for name in whole]
        if covered:
            self._wire.send("PROGRESS", message=f"Covered {ground}", covered=covered)

    def covered_period(
        self, stream: str, period: dict[str, str], totals: Iterable[Total] = ()
    ) -> None:
        """The source gave all of `period`. Its `totals` are stated if the run takes all of it."""
        scope = self._scopes[stream]
        if scope.takes_whole_records:
            self._totals += totals if scope.holds(period) else ()
            covered = [{"stream": stream, "time_range": period}]
            self._wire.send("PROGRESS", message=f"Covered a period of {stream}", covered=covered)

    def left_out(self, stream: str, reason: str, count: int = 1) -> None:
        """Count what is omitted on purpose. It is shown, and is no gap."""
        if count and self.wants(stream):
            self._left_out[stream, reason] += count

    def total(self, total: Total) -> None:
        """State a figure of the source's. A narrowed run cannot meet one, and states none.

        With frozen years every run of a live mode is narrowed by time. It states the figures that
        lie within its range, and withdraws those that it could outdate.
        """
        scope, period = self._scopes[total.stream], total.period or {}
        is_stated = scope.whole or (scope.wanted and total.withdrawn)
        if not is_stated and self.options.get("live") and scope.takes_whole_records:
            is_stated = scope.touches(period)
            total = msgspec.structs.replace(total, withdrawn=not scope.holds(period))
        if is_stated:
            self._totals.append(total)
            if len(self._totals) >= _TOTALS_PER_MESSAGE:
                self._send_totals()

    def fail_later(self, failure: Failure) -> None:
        """Fail the run when it ends, so that what can still be collected lands first."""
        self.failures.append(failure)

    def credentials(self, *names: str) -> dict[str, str]:
        """Properties of `credentials_schema`: from the environment, or else from the owner."""
        found = {name: os.environ.get(name, "") for name in names}
        if missing := [name for name in names if not found[name]]:
            declared = self.manifest["credentials_schema"]["properties"]
            schema = {
                "type": "object",
                "properties": {name: declared[name] for name in missing},
                "required": missing,
            }
            needs = f"{self.manifest['display_name']} needs {' and '.join(missing)}."
            answer = self.ask("credentials", needs, schema) or {}
            if not all(answer.get(name) for name in missing):
                raise Failure(
                    "credentials_missing",
                    f"{needs} Give it with `pdpp secret set`, then sync again.",
                    "refresh_credentials",
                )
            found |= {name: str(answer[name]) for name in missing}
        return found

    def ask(self, kind: str, message: str, schema: Json | None = None) -> Json | None:
        """Wait for the owner's answer. None means that there was none."""
        self._questions += 1
        request_id = f"question-{self._questions}"
        self._wire.send(
            "INTERACTION", request_id=request_id, kind=kind, message=message, schema=schema
        )
        for line in self._replies:
            reply = msgspec.json.decode(line) if line.strip() else {}
            if reply.get("request_id") == request_id:
                return (reply.get("data") or {}) if reply.get("status") == "success" else None
        return None

    def flush(self) -> None:
        """Send the totals and counts that are held back for batching."""
        self._send_totals()
        if self._left_out:
            left_out = [
                {"stream": stream, "reason": reason, "count": count}
                for (stream, reason), count in self._left_out.items()
            ]
            self._wire.send("PROGRESS", message="Left out on purpose", left_out=left_out)
            self._left_out.clear()

    def _send_totals(self) -> None:
        if self._totals:
            self._wire.send("PROGRESS", message="Source totals", source_totals=self._totals)
            self._totals = []


def _options(manifest: Json, given: Json) -> Json:
    """Other runtimes know nothing of `options_schema`, so its defaults are applied here too."""
    schema = manifest.get("options_schema", {})
    properties = schema.get("properties", {})
    options = {name: spec["default"] for name, spec in properties.items() if "default" in spec}
    options |= given
    optional = ["path"] if _LIVE in manifest and options.get("live") else []
    for name in schema.get("required", ()):
        if options.get(name) in (None, "") and name not in optional:
            raise Failure("option_missing", f"The option `{name}` is not set. Set it, then sync.")
    return options


def _scopes(manifest: Json, asked_streams: list[Json]) -> dict[str, StreamScope]:
    asked = {stream["name"]: stream for stream in asked_streams}
    scopes = {s["name"]: StreamScope(s, asked.get(s["name"])) for s in manifest["streams"]}
    if not asked or asked.keys() - scopes.keys():
        raise Failure(
            "scope_not_supported",
            f"START asks for the streams [{', '.join(asked)}]. Choose from {', '.join(scopes)}.",
            "not_retriable",
        )
    return scopes
