"""Landing a trace that was recorded elsewhere. It commits no cursor and freezes no year."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.locks import locked
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.protocol.judge import Judge
from pdpp_pipeline.protocol.messages import Start
from pdpp_pipeline.protocol.report import Ending
from pdpp_pipeline.runs.commit import begin_run, commit_run
from pdpp_pipeline.runs.feeding import feed_trace
from pdpp_pipeline.runs.process.launch import known_secrets
from pdpp_pipeline.runs.process.masking import Masker, Secrets
from pdpp_pipeline.runs.recovery import bring_up_to_date
from pdpp_pipeline.store.account import Account
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import last_sequence, runs_of_size
from pdpp_pipeline.store.results import RunResult
from pdpp_pipeline.store.traces.archive import digest_of
from pdpp_pipeline.store.traces.store import RunNotes, Trace, file_chunks, new_run_id
from pdpp_pipeline.store.traces.writer import appending_to


def import_trace(
    connection: Connection,
    source: Path | Trace,
    start: Start,
    ending: Ending,
    inform: Callable[[str], None],
) -> RunResult:
    home, name = connection.home, connection.name
    secrets, longest = Secrets(known_secrets(connection)), connection.settings.max_line_bytes
    read = source.chunks if isinstance(source, Trace) else partial(file_chunks, source)
    size = sum(map(len, read())) if isinstance(source, Trace) else source.stat().st_size
    with locked(home, name):
        bring_up_to_date(connection, inform)
        masked = _masked(read(), Masker(secrets, longest, is_protocol=True))
        if earlier := _landed_before(connection, size, masked):
            return earlier
        with open_ledger(home, name) as ledger:
            sequence, now = last_sequence(ledger) + 1, system_clock()
        trace = Trace(home, new_run_id(name, sequence, now))
        notes = RunNotes(
            run_id=trace.run_id,
            connection=name,
            sequence=sequence,
            kind="import",
            started_at=now,
            limits=connection.settings.limits,
        )
        # Its options are not kept: they were another runtime's, and may hold secrets.
        document = msgspec.to_builtins(Start(trace.run_id, start.scope, start.collection_mode))
        line = json.dumps({**document, "state": start.state}).encode()
        intake = begin_run(trace, notes, connection.manifest, line)
        judge = Judge(connection.manifest, start, notes.limits, ending.answered_at)
        masker = Masker(secrets, longest, is_protocol=True)
        feed_trace(_recorded(_masked(read(), masker), trace.path), judge, intake)
        notes.ending = msgspec.structs.replace(
            ending,
            masked_secrets=ending.masked_secrets + masker.count,
            secret_in_cursor_at=ending.secret_in_cursor_at or masker.in_cursor_at,
        )
        notes.ended_at = system_clock()
        trace.save(notes)
        return commit_run(trace, notes, (judge, intake))


def _masked(chunks: Iterator[bytes], masker: Masker) -> Iterator[bytes]:
    if masker.is_idle:
        yield from chunks
        return
    yield from map(masker.feed, chunks)
    yield masker.flush()


def _recorded(chunks: Iterable[bytes], path: Path) -> Iterator[bytes]:
    with appending_to(path) as file:
        for chunk in chunks:
            file.write(chunk)
            yield chunk
        file.sync()


def _landed_before(connection: Connection, size: int, chunks: Iterable[bytes]) -> RunResult | None:
    """Only a trace of the same size is worth reading."""
    with open_ledger(connection.home, connection.name) as ledger:
        candidates = runs_of_size(ledger, size)
    digest = digest_of(chunks) if candidates else None
    for run in candidates:
        trace = Trace(connection.home, run.run_id)
        if trace.exists and digest == digest_of(trace.chunks()):
            return msgspec.structs.replace(
                run.result,
                trace=str(trace.path),
                streams={stream: Account().counts() for stream in run.result.streams},
                state_committed=[],
                notes=[f"This trace has landed before, as {run.run_id}, so it was skipped."],
                skipped=True,
            )
    return None
