"""Judging a trace offline. It changes nothing, and imports neither Dagster nor the lake."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.protocol.batch import Batch
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.messages import Scope, Start, StreamScope
from pdpp_pipeline.protocol.report import Ending, Limits
from pdpp_pipeline.store.account import Account
from pdpp_pipeline.store.landing_rules import KeyStates
from pdpp_pipeline.store.results import RunResult, notes_on
from pdpp_pipeline.store.traces.store import Trace

UNFINISHED = Ending(stop="lost", detail="The run was cut off: pdpp itself was ended. Sync again.")
_canonical = msgspec.json.Encoder(order="deterministic", decimal_format="number").encode


def _count(batch: Batch, keys: dict[str, KeyStates], accounts: dict[str, Counter[str]]) -> None:
    """By hashes, so that a long trace takes little memory."""
    for rejection in batch.rejections:
        accounts[rejection.stream]["rejected"] += 1
    for stream, records in batch.records.items():
        contents = (None if data is None else hash(_canonical(data)) for data in records.data)
        accounts[stream].update(map(keys[stream].land, map(hash, records.keys), contents))


def judge_offline(
    chunks: Iterable[bytes], manifest: Manifest, start: Start, ending: Ending, limits: Limits
) -> RunResult:
    """Counts as an empty lake would. `state_committed` has the cursors that a sync would commit."""
    judge = Judge(manifest, start, limits, ending.answered_at)
    keys = {name: KeyStates(stream.append_only) for name, stream in manifest.streams.items()}
    accounts = defaultdict(Counter, {scope.name: Counter[str]() for scope in start.scope.streams})
    for chunk in chunks:
        _count(judge.feed(chunk), keys, accounts)
    _count(judge.flush(), keys, accounts)
    verdict = judge.verdict(ending)
    return RunResult(
        run_id=start.run_id,
        connection=None,
        status=verdict.status,
        streams={stream: Account(**counts).counts() for stream, counts in accounts.items()},
        state_committed=sorted(verdict.cursors),
        state_withheld=verdict.withheld,
        error=verdict.fault,
        gaps=len(verdict.gaps),
        notes=notes_on(verdict, ending.masked_secrets),
    )


def replay_run(trace: Trace, edited: Manifest | None = None) -> RunResult:
    """Against the run's own manifest, the counts are those with which it landed."""
    notes, start = trace.notes(), trace.start
    manifest = edited or trace.manifest
    result = judge_offline(
        trace.chunks(),
        manifest,
        widened(start, trace.manifest, manifest),
        notes.ending or UNFINISHED,
        notes.limits,
    )
    if notes.landed is not None and manifest.document == trace.manifest.document:
        result.streams = notes.landed
    if not notes.commits_cursors:
        result.state_committed = []
    result.connection, result.trace, result.kind = notes.connection, str(trace.path), notes.kind
    result.started_at, result.ended_at = notes.started_at, notes.ended_at
    return result


def widened(start: Start, original: Manifest, manifest: Manifest) -> Start:
    """The run's START, also asking for the streams that have been declared since."""
    kept = [scope for scope in start.scope.streams if scope.name in manifest.streams]
    added = [StreamScope(name) for name in manifest.streams if name not in original.streams]
    return msgspec.structs.replace(start, scope=Scope(kept + added))


def read_start(path: Path) -> Start:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Start)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path} as a START message: {error}.") from None
