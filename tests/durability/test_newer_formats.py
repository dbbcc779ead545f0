"""What a newer release wrote is refused by name. It is never taken for damage, nor mended."""

import json
import re

import pyarrow.parquet as pq
import pytest

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.inbox import Inbox
from pdpp_pipeline.runs.cassettes import replay_server
from pdpp_pipeline.singer.known_keys import KnownKeys
from tests.durability.commands import captured
from tests.durability.damage import last_trace, live_table, replace_in, run_sql

NEWER = json.dumps({"version": 99, "in": "a shape that this release has never seen"})


def writing(name):
    def write(home):
        (home.root / name).parent.mkdir(exist_ok=True)
        (home.root / name).write_text(NEWER + "\n")

    return write


def settings(home):
    home.config.write_text(re.sub(r"(?m)^version = 1$", "version = 2", home.config.read_text()))


def ledger(home):
    run_sql(home.ledger, "UPDATE version SET number = number + 1")


def notes(home):
    last_trace(home).beside("run.json").write_text(NEWER)


def archive(home):
    trace = last_trace(home)
    rows = pq.read_table(trace.archive).replace_schema_metadata({"pdpp.archive.version": "2"})
    pq.write_table(rows, trace.archive)
    trace.path.unlink()


def table(home):
    log = min(live_table(home).path.glob("_delta_log/*.json"))
    replace_in(log, rb"version\\\":1", rb"version\\\":2")


def plan(home):
    run_sql(home.ledger, "DELETE FROM runs WHERE sequence = 2")
    (home.staging / "c.pending").write_text(last_trace(home).run_id)
    writing("staging/c/plan.json")(home)


def kept(home):
    places = [*home.lake.rglob("*"), *home.traces.rglob("*"), *home.staging.rglob("*")]
    return {path: path.read_bytes() for path in places if path.is_file()}


@pytest.mark.parametrize(
    ("make_newer", "commands"),
    [
        (writing("home.json"), ["sync", "rebuild c", "prune", "doctor", "runs"]),
        (settings, ["sync", "rebuild c", "prune", "doctor"]),
        (ledger, ["sync", "rebuild c", "prune", "doctor"]),
        (table, ["sync", "rebuild c", "prune", "forget c.items a --yes", "doctor"]),
        (writing("journal/c.jsonl"), ["sync", "rebuild c", "doctor --deep"]),
        (notes, ["rebuild c", "forget c.items a --yes", "doctor --deep"]),
        (archive, ["rebuild c", "forget c.items a --yes", "doctor --deep"]),
        (plan, ["sync", "prune"]),
        (writing("staging/c.forgetting"), ["forget c.items a --yes"]),
        (writing("staging/c.expiring"), ["sync", "prune"]),
    ],
)
def test_a_newer_format_is_refused_and_nothing_changes(scene, make_newer, commands):
    make_newer(scene.home)
    before = kept(scene.home)
    for command in commands:
        status, output = captured(scene.arguments(*command.split()))
        assert status != 0 and "Upgrade pdpp-pipeline" in output, (command, output)
        assert "Traceback" not in output and "pdpp rebuild" not in output, (command, output)
        assert kept(scene.home) == before, command


def test_newer_secrets_and_deliveries_are_refused(scene):
    secrets, inbox = scene.home.backend.secrets("c"), Inbox(scene.home, "c")
    secrets.set("TOKEN", "a value")
    for path in (*secrets.files, inbox.folder / "0.delivery.json"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(NEWER)
    for read in (lambda: secrets.get("TOKEN"), inbox.take):
        with pytest.raises(UsageError, match="Upgrade pdpp-pipeline"):
            read()


def test_a_newer_cassette_and_a_tap_s_newer_keys_are_refused(tmp_path):
    cassette, keys = tmp_path / "cassette", tmp_path / "keys.sqlite"
    cassette.write_text('{"cassette": 2}\n')
    run_sql(keys, "PRAGMA user_version = 2")
    with pytest.raises(UsageError, match="Upgrade pdpp-pipeline"), replay_server(cassette):
        pass
    with pytest.raises(PdppError, match="Upgrade pdpp-pipeline"):
        KnownKeys(keys, "run")
