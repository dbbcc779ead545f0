"""A home works at any path, as a copy, and when it is read-only."""

import errno
import os
import shutil
import subprocess

import pytest

from pdpp_pipeline.errors import explain
from pdpp_pipeline.home import Home
from tests.in_process import pdpp
from tests.operations.test_forget import forget
from tests.support import PDPP, program, record, stream, whole_run

SEARCHED = stream(when="at", query={"search": {"lexical_fields": ["text"]}})
TOKEN = {"credentials_schema": {"properties": {"TOKEN": {"format": "password"}}}}
ODD_NAMES = [
    "what?mode=ro#top",
    "100%25 [x]*{y}^|é",
    'it\'s; $(a) "b" & :c, =d',
    "back\\slash*\n\udcff",
]


def moved(bench, name, how=shutil.move):
    how(bench.home.root.resolve(), bench.folder / name)
    bench.home = Home.locate(bench.folder / name).open()
    return bench.home


@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_a_home_works_wherever_it_is_moved(bench, name):
    source = bench.add(SEARCHED)
    source.send(record("a", text="quagga", at="2020-01-01T00:00:00Z"))
    moved(bench, name)
    source.send(record("a", text="okapi", at="2020-01-01T00:00:00Z"), record("b", text="tapir"))
    forget(bench.home, "c", "items", "b")
    assert source.rows("text") == [{"text": "okapi"}]
    assert "okapi" in pdpp(bench, "search", "okapi")
    pdpp(bench, "doctor", "--deep")


def test_dagster_stays_inside_a_home_whose_path_reads_as_a_url(bench):
    bench.home = Home.locate(bench.folder / "new" / "a?b%20c").open()
    bench.add().plays(whole_run(record("a", text="one")))
    assert bench.pdpp("sync", "--json")[0]["status"] == "succeeded"
    assert [path.name for path in (bench.folder / "new").iterdir()] == ["a?b%20c"]
    assert (bench.home.root / "dagster" / "history" / "runs.db").stat().st_size


def test_a_copy_reads_the_original_s_secrets_and_changes_only_its_own(bench):
    bench.add(top=TOKEN, env={"TOKEN": "the-first-token"})
    original, copy = bench.home, moved(bench, "copy", shutil.copytree)
    assert copy.backend.secrets("c").get("TOKEN") == "the-first-token"
    copy.backend.secrets("c").set("TOKEN", "the-second-token")
    assert copy.backend.secrets("c").get("TOKEN") == "the-second-token"
    forget(copy, "c")
    assert original.backend.secrets("c").get("TOKEN") == "the-first-token"
    assert copy.backend.secrets("c").files == []


def test_a_moved_home_keeps_its_secrets_and_can_forget_them(bench, scratch_user):
    bench.add(top=TOKEN, env={"TOKEN": "the-first-token"})
    home = moved(bench, "elsewhere")
    assert home.backend.secrets("c").get("TOKEN") == "the-first-token"
    forget(home, "c")
    assert not [p for p in scratch_user.rglob("*") if p.is_file() and b"token" in p.read_bytes()]


def test_a_read_only_home_answers_and_refuses_changes(bench):
    bench.add(SEARCHED).send(record("a", text="quagga", at="2020-01-01T00:00:00Z"))
    subprocess.run(["chmod", "-R", "a-w", bench.home.root], check=True)
    # Root would write all the same.
    limited = [] if os.geteuid() else [program("setpriv"), "--bounding-set=-dac_override"]

    def run(*arguments, status=0):
        command = [*limited, *PDPP, "--home", bench.home.root, *arguments]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == status, finished.stderr
        return finished.stdout + finished.stderr

    try:
        assert "succeeded" in run("status")
        assert "quagga" in run("search", "quagga")
        assert "quagga" in run("sql", "SELECT text FROM c.items")
        run("export", "c", bench.folder / "out")
        assert "is read-only" in run("sync", status=1)
    finally:
        subprocess.run(["chmod", "-R", "u+w", bench.home.root], check=True)


@pytest.mark.parametrize(
    "number", [errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.EIO]
)
def test_only_a_full_disk_gets_the_advice_to_make_room(number):
    message = explain(OSError(number, os.strerror(number), "/a/file"))
    assert ("Make room" in message) == (number in (errno.ENOSPC, errno.EDQUOT))
    assert ("permissions" in message) == (number in (errno.EACCES, errno.EROFS))
