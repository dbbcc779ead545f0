"""Run a connector as a real process, run after run, into dictionaries that stand in for the lake.

Every run is held to the protocol, the manifest and the source's totals, so a test only has to
state what is particular to it. The recorder, the judge and the blob endpoint are a sync's own,
and the lake is an independent model.
"""

import io
import json
import tarfile
import zipfile
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema_rs

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from pdpp_pipeline.authoring.conformance.trial import (
    run_trial,
    scratch_connection,
    scratch_environment,
    start_message,
)
from pdpp_pipeline.home import Home
from pdpp_pipeline.runs.process.blob_endpoint import BlobEndpoint
from pdpp_pipeline.store.blobs import BlobStore


def zip_bytes(members, compression=zipfile.ZIP_DEFLATED, date=(2026, 1, 1, 0, 0, 0)):
    """`members` maps names to bytes, text, or values to be written as JSON."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name, date), _as_bytes(content), compression)
    return packed.getvalue()


def tar_bytes(members, compression="gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(_as_bytes(content))
            archive.addfile(info, io.BytesIO(_as_bytes(content)))
    return packed.getvalue()


def write(folder, files):
    """Write `files`, given as for `zip_bytes`, and return the folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_as_bytes(content))
    return folder


def _as_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def _instant(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _within(text, period):
    since, until = period.get("since"), period.get("until")
    moment = _instant(text)
    return (not since or moment >= _instant(since)) and (not until or moment < _instant(until))


def _canonical(key):
    if isinstance(key, str):
        return key
    return json.dumps(key, separators=(",", ":"), ensure_ascii=False)


class _Blobs(BlobStore):
    """`blobs` has the uploads in order. What a test changes there is what a download gets."""

    def __init__(self, scratch):
        super().__init__(Home(scratch, alone=True), "trial")
        self.blobs = {}

    def put(self, content, stream, key):
        sha256, size = super().put(content, stream, key)
        self.blobs[f"blob_sha256_{sha256}"] = self.path(sha256).read_bytes()
        return sha256, size

    def find(self, blob_id):
        if blob_id not in self.blobs:
            return None
        path = super().find(blob_id)
        path.write_bytes(self.blobs[blob_id])
        return path


@dataclass
class Outcome:
    messages: list
    exit_code: int
    stderr: str
    succeeded: bool
    cursors: dict

    def of_type(self, kind):
        return [message for message in self.messages if message.get("type") == kind]

    @property
    def done(self):
        return self.messages[-1]


class Sync:
    """What one run sent."""

    def __init__(self, outcome):
        self.outcome = outcome
        self.error = outcome.done.get("error")
        self.skips = outcome.of_type("SKIP_RESULT")
        self.records = outcome.of_type("RECORD")
        self.sent = Counter(r["stream"] for r in self.records if r.get("op") != "delete")
        self.deleted = Counter(r["stream"] for r in self.records if r.get("op") == "delete")
        self.progress = [message["message"] for message in outcome.of_type("PROGRESS")]
        self.totals = self.carried("source_totals")
        self.left_out = Counter()
        for item in self.carried("left_out"):
            self.left_out[item["stream"], item["reason"]] += item["count"]

    def carried(self, key):
        return [item for m in self.outcome.of_type("PROGRESS") for item in m.get(key, ())]


class Connection:
    """One connector with its lake, cursors, gaps, totals, blobs and working folder."""

    def __init__(self, connector, scratch, **options):
        self._as_written, self.options, self.bindings = find_bundle(connector), options, {}
        self.blob_server, self._scratch = _Blobs(scratch), scratch
        self._endpoint = BlobEndpoint(self.blob_server).__enter__()
        self.env = scratch_environment(scratch) | self._endpoint.env
        self.work_dir = Path(self.env["PDPP_WORK_DIR"])
        self.lake = {}
        self.state = {}
        self.totals = {}
        self.gaps = []
        self._declare()

    def _declare(self):
        """The streams are those of the mode that the options choose."""
        self.bundle = self._as_written.for_options(self.options)
        self.streams = {stream["name"]: stream for stream in self.bundle.manifest["streams"]}
        self.lake = {name: self.lake.get(name, {}) for name in self.streams}
        self._validators = {
            name: jsonschema_rs.validator_for(stream["schema"], validate_formats=True)
            for name, stream in self.streams.items()
        }

    def close(self):
        self._endpoint.__exit__()

    def sync(
        self,
        *,
        full=False,
        scope=None,
        fails=None,
        lose=None,
        answer=None,
        check_totals=True,
        deliveries=None,
        **options,
    ):
        """Run once. `options` stay set for later runs.

        `fails` is the error code that the run must end with; without it, it must succeed.
        `lose` plays a crash: "cursors" lands only the records, and "everything" nothing at all.
        `answer` is the data for every prompt, or a function of the prompt; None declines.
        `deliveries` makes it a webhook run, which commits no cursor.
        """
        self.options |= options
        self._declare()
        given = json.loads(json.dumps(self.options, default=str))
        schema = self.bundle.manifest.get("options_schema", {})
        jsonschema_rs.validate(schema | {"required": []} if given.get("live") else schema, given)
        start = start_message(self.bundle, given, None if full else self.state, scope)
        base_url = start["connector_options"].get("base_url", "http://127.0.0.1")
        assert urlsplit(base_url).hostname == "127.0.0.1", "tests never reach a live service"
        assert "base_url" in given or not given.get("live"), "tests never reach a live site"
        start["bindings"] |= self.bindings
        if deliveries is not None:
            start["webhook_deliveries"] = deliveries
        outcome = self._run(start, answer)
        run = Sync(outcome)
        assert (run.error or {}).get("code") == fails, (run.error, outcome.stderr)
        assert ("Traceback" in outcome.stderr) == (fails == "connector_error"), outcome.stderr

        asked = {stream["name"]: stream for stream in start["scope"]["streams"]}
        for message in outcome.messages:
            assert message.get("stream") in (None, *asked), f"out of scope: {message}"
        for record in run.records:
            self._check_record(record, asked[record["stream"]])
        self._check_parents_come_first(run.records)
        if lose != "everything":
            self._land(run)
        if outcome.succeeded and not lose:
            if deliveries is None:
                self.state = self.state | outcome.cursors
            self._store_totals(run)
            if check_totals:
                assert self.unmet_totals() == []
        return run

    def _run(self, start, answer):
        bundle = self.bundle
        connection = scratch_connection(self._scratch, bundle.parsed, bundle.command, bundle.folder)
        respond = answer if callable(answer) else lambda _: answer or None
        trial = run_trial(connection, start, self.env, self._endpoint, respond)
        stderr = trial.stderr.decode(errors="replace")
        assert not trial.faults, f"no clean run with a single DONE: {trial.faults}\n{stderr}"
        assert trial.rejections == []
        exit_code = trial.ending.exit_code
        return Outcome(trial.messages, exit_code, stderr, trial.succeeded, trial.cursors)

    def rows(self, stream, **where):
        return [
            row
            for row in self.lake[stream].values()
            if all(row.get(field) == value for field, value in where.items())
        ]

    def row(self, stream, **where):
        (row,) = self.rows(stream, **where)
        return row

    def counts(self):
        return {stream: len(rows) for stream, rows in self.lake.items()}

    def years(self, stream):
        """Rows by UTC year. None stands for those without a time."""
        times = (row.get(self.streams[stream]["consent_time_field"]) for row in self.rows(stream))
        return dict(Counter(time and _instant(time).astimezone(UTC).year for time in times))

    def unmet_totals(self):
        """Each total in force that the lake does not meet, with the lake's own."""
        unmet = []
        for total in self.totals.values():
            rows = self.rows(total["stream"], **total.get("where", {}))
            if period := total.get("period"):
                field = period.get("field") or self.streams[total["stream"]]["consent_time_field"]
                rows = [row for row in rows if row.get(field) and _within(row[field], period)]
            actual = len(rows)
            if total.get("measure", "count") != "count":
                actual = total.get("opening", 0) + sum(row.get(total["field"]) or 0 for row in rows)
            if not self._meets(actual, total):
                unmet.append((total, actual))
        return unmet

    def findings(self):
        """What would keep an audit of this lake from being all green."""
        found = [f"gap: {gap['reason']}" for gap in self.gaps]
        found += [f"total: {total} but {actual}" for total, actual in self.unmet_totals()]
        for name, stream in self.streams.items():
            rows = self.rows(name)
            for field, spec in stream["schema"]["properties"].items() if rows else ():
                empty = all(row.get(field) in (None, "", []) for row in rows)
                if empty and not spec.get("x_pdpp_sparse"):
                    found.append(f"never populated: {name}.{field}")
        for child, field, parent, link in self._links():
            values = {row.get(field) for row in self.rows(child)} - {None}
            if not link.get("x_pdpp_partial") and set(map(str, values)) - self.lake[parent].keys():
                found.append(f"dangling: {child}.{field}")
        return found

    def _links(self):
        for name, stream in self.streams.items():
            for link in stream.get("relationships", ()):
                if link["cardinality"] == "has_many":
                    yield link["stream"], link["foreign_key"], name, link
                else:
                    yield name, link["foreign_key"], link["stream"], link

    def _check_record(self, record, asked):
        stream, data = self.streams[record["stream"]], record["data"]
        key = [str(data[field]) for field in stream["primary_key"]]
        assert record["key"] == (key if len(key) > 1 else key[0])
        assert _instant(record["emitted_at"])
        assert not asked.get("resources") or _canonical(record["key"]) in asked["resources"]
        if record.get("op") == "delete":
            assert stream["semantics"] == "mutable_state"
            return
        self._validators[record["stream"]].validate(data)
        assert data.keys() <= stream["schema"]["properties"].keys(), "undeclared fields"
        if asked.get("fields"):
            always = (*stream["schema"].get("required", ()), *stream["primary_key"])
            assert data.keys() <= {*asked["fields"], *always}
        if time := data.get(stream.get("consent_time_field")):
            assert _within(time, asked.get("time_range", {}))

    def _check_parents_come_first(self, records):
        upserts = [record for record in records if record.get("op") != "delete"]
        first = {}
        for position, record in enumerate(upserts):
            first.setdefault((record["stream"], _canonical(record["key"])), position)
        for child, field, parent, _ in self._links():
            for position, record in enumerate(upserts):
                key = str(record["data"].get(field))
                if record["stream"] == child != parent and key not in self.lake[parent]:
                    assert first.get((parent, key), -1) < position, f"{child} before {parent}"

    def _land(self, run):
        landed = set()
        for record in run.records:
            table, key = self.lake[record["stream"]], _canonical(record["key"])
            landed.add((record["stream"], key))
            if record.get("op") == "delete":
                table.pop(key, None)
            elif self.streams[record["stream"]]["semantics"] == "mutable_state":
                table[key] = record["data"]
            else:
                table.setdefault(key, record["data"])
        covered = {(c.get("stream"), c["ground"]) for c in run.carried("covered") if "ground" in c}
        periods = [
            (c["stream"], c["time_range"]) for c in run.carried("covered") if "time_range" in c
        ]
        self.gaps = [
            gap
            for gap in self.gaps
            if not covered & {(None, gap.get("ground")), (gap.get("stream"), gap.get("ground"))}
            and (gap.get("stream"), gap.get("record_key")) not in landed
            and (gap.get("stream"), gap.get("time_range")) not in periods
            and gap not in run.skips
        ] + run.skips

    def _store_totals(self, run):
        for total in run.totals:
            if total.get("basis") == "run":
                assert self._meets(run.sent[total["stream"]], total), total
                continue
            shape = [total.get(key) for key in ("measure", "field", "where", "period")]
            identity = json.dumps([total["stream"], total.get("id") or shape], sort_keys=True)
            if total.get("withdrawn"):
                self.totals.pop(identity, None)
            else:
                self.totals[identity] = total

    @staticmethod
    def _meets(actual, total):
        if total.get("relation") == "at_least":
            return actual >= total["value"]
        return actual == total["value"]
