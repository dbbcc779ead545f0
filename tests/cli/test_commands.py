"""The command line, as scripts rely on it."""

import json
import re
import shlex
import signal
import subprocess
import sys

import click
import pytest

from pdpp_pipeline import cli
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from tests.in_process import pdpp
from tests.support import (
    INTEGER,
    ROOT,
    done,
    eventually,
    record,
    skip,
    state,
    stream,
    whole_run,
    wire,
)


def test_add_sync_sql_runs_and_replay(bench):
    source = bench.add(name="template").plays(whole_run(record("a", text="=1+1"), state(1)))
    command = shlex.join([sys.executable, "connector.py"])
    bench.pdpp(
        "add",
        "c",
        "--manifest",
        "template/manifest.json",
        "--command",
        command,
        "--cwd",
        "template",
    )
    (result,) = bench.pdpp("sync", "c", "--json")
    counts = {
        "received": 1,
        "inserted": 1,
        "updated": 0,
        "unchanged": 0,
        "deleted": 0,
        "rejected": 0,
    }
    contract = {"connection": "c", "status": "succeeded", "streams": {"items": counts}}
    contract |= {"state_committed": ["items"], "error": None}
    assert result == result | contract
    assert pdpp(bench, "runs", "c", "--json") == [result]
    assert pdpp(bench, "replay", result["run_id"], "--json") == result
    assert bench.pdpp("sql", "SELECT id FROM c.items", "--format", "json") == [{"id": "a"}]
    assert (
        pdpp(bench, "sql", "SELECT text, -1 AS n FROM c.items", "--format", "csv")
        == "text,n\r\n'=1+1,-1\r\n"
    )
    archived = bench.column("SELECT text FROM c._trace ORDER BY line")
    assert "".join(archived).encode() == (source.folder / "output").read_bytes()
    assert bench.home.root.stat().st_mode & 0o777 == 0o700


def test_exit_statuses_over_several_connections(bench):
    bench.add(name="gap").plays(whole_run(record("a"), skip()))
    bench.add(name="fails").plays(wire(record("a"), b"{\xff\n", done(1)))
    bench.add(name="unready", command=["no-such-program"])
    results = bench.pdpp("sync", "--json", status=2)
    assert [result["status"] for result in results] == ["partial", "failed", "failed"]
    assert {"message", "line", "byte_offset", "before", "after"} <= results[1]["error"].keys()
    bench.pdpp("sync", "gap", "fails", status=1)
    findings = pdpp(bench, "audit", "gap", "--json", status=3)
    assert [findings[0][key] for key in ("check", "passed", "severity")] == [
        "no_open_gaps",
        False,
        "error",
    ]
    (gap,) = pdpp(bench, "gaps", "gap", "--json")
    assert (gap["stream"], gap["reason"], gap["recovery_hint"]) == (
        "items",
        "rate_limited",
        "unknown",
    )
    pdpp(bench, "gaps", "accept", "gap", gap["id"], "--reason", "It is gone.")
    pdpp(bench, "accept", "gap", "fields_populated", "--field", "text", "--reason", "Unused.")
    assert "(rate_limited) (It is gone.)" in pdpp(bench, "audit", "gap", "--strict")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("add Mail chatgpt --set path=.", "cannot name a connection"),
        ("add mail chatgtp", "Did you mean chatgpt"),
        ("add mail chatgpt", "--set path="),
        ("add mail chatgpt --set path", "KEY=VALUE"),
        ("add mail --manifest absent.json --command x", "Cannot read the manifest"),
        ("sync absent", "There is no connection 'absent'"),
        ("sql 'SELECT * FROM absent.items'", "absent"),
        ("replay absent.jsonl", "neither a file nor a run's id"),
        ("backfill c --years 2022..2015", "such as 2015..2022"),
    ],
)
def test_wrong_usage_names_its_cause(bench, arguments, cause):
    pdpp(bench, *shlex.split(arguments), status=2)
    assert cause in bench.stderr


def test_replay_changes_nothing_and_imports_neither_dagster_nor_the_lake(bench):
    source = bench.add().plays(whole_run(record("a", text="1"), record("a", text="2")))
    arguments = [
        "replay",
        "c/output",
        "--manifest",
        "c/manifest.json",
        "--json",
        "--home",
        "absent",
    ]
    result = bench.pdpp(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (result["streams"]["items"]["inserted"], result["streams"]["items"]["updated"]) == (1, 1)
    assert "pdpp_pipeline.protocol.judge" in bench.stderr
    assert not re.search(r"\b(dagster|pyarrow|duckdb|deltalake|sqlalchemy)\b", bench.stderr)
    assert (source.keys(), (bench.folder / "absent").exists()) == ([], False)


def test_replay_into_lands_once_and_commits_no_cursor(bench):
    source = bench.add().plays(whole_run(record("a", text="old"), state(1)))
    (bench.folder / "saved").write_bytes((source.folder / "output").read_bytes())
    first = bench.pdpp("replay", "saved", "--into", "c", "--json")
    source.send(record("a", text="new"))
    again = pdpp(bench, "replay", "saved", "--into", "c", "--json")
    assert (first["state_committed"], again["skipped"], again["run_id"]) == (
        [],
        True,
        first["run_id"],
    )
    assert (source.rows("text"), source.cursors()) == ([{"text": "new"}], {})


def test_audit_is_a_gate_on_a_manifest_and_a_trace(bench):
    bench.add(stream(fields={"n": INTEGER})).plays(whole_run(record("a", n="7")))
    arguments = ["--manifest", "c/manifest.json", "--trace", "c/output", "--html", "report.html"]
    assert "n does not fit its type in 1 row" in pdpp(bench, "audit", *arguments, status=3)
    assert "values_match_schema" in (bench.folder / "report.html").read_text()


@pytest.mark.system
def test_ctrl_c_cancels_the_run_and_keeps_its_records(bench):
    source = bench.add().script("start(); send(record('a'), state(1)); time.sleep(600)")
    process = bench.start("sync", "--json")
    eventually(
        lambda: any(b"STATE" in path.read_bytes() for path in bench.home.traces.glob("*Z.jsonl"))
    )
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate()
    assert (process.returncode, json.loads(stdout)[0]["status"]) == (1, "cancelled"), stderr
    assert (source.keys(), source.cursors()) == (["a"], {})


@pytest.mark.parametrize(
    "fault",
    ["idle_timout = 5", 'idle_timeout = "soon', 'manifest = "absent.json"', 'timezone = "Mars"'],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_one_broken_connection_does_not_hide_the_others(bench, fault, encoding):
    good = '[connections.{}]\r\nconnector = "chatgpt"\r\n'
    text = good.format("before") + good.format("bad") + fault + "\r\n" + good.format("after")
    bench.home.config.write_bytes(text.encode(encoding))
    loaded = load_connections(bench.home)
    assert [type(entry) for entry in loaded.values()] == [Connection, UsageError, Connection]


def test_a_home_from_a_newer_release_is_refused(bench):
    (bench.home.root / "home.json").write_text('{"version": 99}')
    with pytest.raises(UsageError, match="Upgrade"):
        Home.locate(bench.home.root).open()


def all_commands(group, words=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield " ".join([*words, name]), command
        if isinstance(command, click.Group):
            yield from all_commands(command, (*words, name))


def test_every_command_has_help_and_is_in_the_manual():
    manual = (ROOT / "docs" / "commands.md").read_text()
    for name, command in all_commands(cli.pdpp):
        assert command.help, name
        assert f"pdpp {name}" in manual
        for option in (p for p in command.params if isinstance(p, click.Option) and not p.hidden):
            assert option.opts[0] in manual, (name, option.opts)


def test_the_manual_s_links_lead_somewhere():
    pages = subprocess.run(["git", "ls-files", "*.md"], cwd=ROOT, capture_output=True, text=True)
    for page in (ROOT / name for name in pages.stdout.splitlines() if "fixtures" not in name):
        for target in re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
