import fcntl
import os
import stat
from pathlib import Path

import pytest

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.process.tee import VARIABLE
from tests.support import record, wire

TOKEN = {"credentials_schema": {"properties": {"TOKEN": {"type": "string", "format": "password"}}}}


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "sent.jsonl"))
    return tmp_path / "sent.jsonl"


def test_the_copy_is_the_output_masked_at_equal_length(bench, copy):
    secret = "s3cr3t-Token-9876"
    output = wire(record("a", text=secret), b"\xff not json\n", b'{"type": "REC')
    result = bench.add(top=TOKEN, env={"TOKEN": secret}).plays(output).sync()
    assert result.status == "failed"
    assert copy.read_bytes() == output.replace(secret.encode(), b"*" * len(secret))
    assert copy.read_bytes() == Path(result.trace).read_bytes()
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600


def test_each_run_of_one_command_has_a_file_of_its_own(bench, copy):
    copy.write_text("from an earlier command\n" * 100)
    first, second = (bench.add(name=name).send(record(name)) for name in "ab")
    assert copy.read_bytes() == Path(first.trace).read_bytes()
    beside = copy.with_name(f"sent.{second.run_id}.jsonl")
    assert beside.read_bytes() == Path(second.trace).read_bytes()


def test_a_file_that_another_command_is_writing_is_left_alone(bench, copy):
    copy.write_text("theirs")
    with copy.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        result = bench.add().send(record("a"))
    assert copy.read_text() == "theirs"
    assert copy.with_stem(f"sent.{result.run_id}").read_bytes() == Path(result.trace).read_bytes()


@pytest.mark.parametrize("name", ["no/folder.jsonl", "c", "pipe", "home/pdpp.toml"])
def test_a_file_that_cannot_be_written_starts_nothing(bench, monkeypatch, name):
    source = bench.add()
    os.mkfifo(bench.folder / "pipe")
    monkeypatch.setenv(VARIABLE, str(bench.folder / name))
    with pytest.raises(UsageError, match=VARIABLE):
        source.send(record("a"))
    assert (source.starts, list(bench.home.traces.iterdir())) == ([], [])
    assert source.connection.name == "c"


def test_a_copy_that_breaks_off_harms_no_run(bench, monkeypatch, capsys):
    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    monkeypatch.setenv(VARIABLE, "/dev/full")
    source = bench.add()
    assert (source.send(record("a")).status, source.keys()) == ("succeeded", ["a"])
    assert capsys.readouterr().err.count("is cut short: No space left") == 1
