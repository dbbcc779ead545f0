"""What a person is shown before they say whether a connector's rows mean what they claim."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from pdpp_pipeline.authoring.conformance.bundle import Description, read_description
from pdpp_pipeline.authoring.conformance.findings import Findings
from pdpp_pipeline.authoring.conformance.harness import Harness
from pdpp_pipeline.authoring.conformance.memory_lake import MemoryLake
from pdpp_pipeline.authoring.conformance.subject import Target, load_subject
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import Connection, read_manifest
from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.schemas import Json
from pdpp_pipeline.store.fingerprint import Code
from pdpp_pipeline.store.trust import code_of


class Samples(NamedTuple):
    code: Code
    digest: str  # Of the connector, before the samples were taken.
    stamp: str
    origin: str
    manifest: Manifest
    description: Description | None
    streams: dict[str, tuple[int, list[Json]]]  # How many rows there are, and some of them.


def samples_of_connection(connection: Connection, count: int) -> Samples:
    """The owner's own rows, which the owner can hold against the source."""
    from pdpp_pipeline.home.names import quoted, table_name
    from pdpp_pipeline.reading.output import json_pieces
    from pdpp_pipeline.reading.views import open_database

    code, streams = code_of(connection), {}
    digest, stamp = code.digest(), code.stamp()
    for name in connection.streams:
        table = f"{quoted(connection.name)}.{quoted(table_name(name))}"
        with open_database(connection.home, table) as database:
            [(total,)] = database.sql(f"SELECT count(*) FROM {table}").fetchall()
            rows = database.sql(
                "SELECT * EXCLUDE (_key, _run_id, _offset, _emitted_at)"
                f" FROM {table} ORDER BY hash(_key) LIMIT {count}"
            )
            streams[name] = total, json.loads(b"".join(json_pieces(rows)))
    if not any(total for total, _ in streams.values()):
        raise UsageError(f"{connection.name} has no rows to show. Run `pdpp sync` on it first.")
    description = None if code.command else read_description(code.roots[0])
    origin = f"the rows of {connection.name}"
    return Samples(code, digest, stamp, origin, connection.manifest, description, streams)


def samples_of_bundle(folder: Path, count: int) -> Samples:
    """What it makes of its own evidence, offline."""
    target = Target.of_bundle(folder)
    code, manifest = target.code, read_manifest(target.manifest_path)
    digest, stamp = code.digest(), code.stamp()
    subject = load_subject(target, manifest)
    if subject.evidence is None:
        raise UsageError(f"{folder} has no cases.json. Sync it, and review the connection.")
    with ExitStack() as resources:
        scratch = Path(resources.enter_context(tempfile.TemporaryDirectory())).resolve()
        harness = Harness(subject, Findings(), resources, (scratch, scratch))
        trial = harness.session(subject.main_case).run("samples")
    lake = MemoryLake(manifest, trial.records)
    if not (trial.succeeded and lake.live):
        raise UsageError(f"Its evidence gives no rows to show. See `pdpp verify {folder}`.")
    streams = {}
    for name in manifest.streams:
        rows = [row.data or {} for row in lake.rows(name)]
        streams[name] = len(rows), rows[:: max(len(rows) // count, 1)][:count]
    origin = f"its own evidence, the case {subject.main_case.name}"
    return Samples(code, digest, stamp, origin, manifest, subject.description, streams)
