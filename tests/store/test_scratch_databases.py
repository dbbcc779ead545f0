"""A DuckDB instance is used again, and nothing of its last use may show."""

import subprocess
import sys

import duckdb
import pyarrow as pa
import pytest

from pdpp_pipeline.store.lake import duck


def setting(database, name):
    return database.execute("SELECT current_setting(?)", [name]).fetchone()[0]


@pytest.mark.parametrize("spills", [False, True])
def test_each_user_starts_with_nothing(tmp_path, spills):
    folder = tmp_path if spills else None
    for _ in range(2):
        with duck.scratch(folder) as outer, duck.scratch(folder) as inner:
            for database in (outer, inner):
                assert database.execute("SHOW ALL TABLES").fetchall() == []
                database.register("lent", pa.table({"a": [1]}))
                database.execute("CREATE TABLE kept AS FROM lent")
        with pytest.raises(duckdb.CatalogException), duck.scratch(folder) as database:
            database.execute("CREATE TABLE kept (a INT); FROM lent")


def test_what_was_spilled_is_gone_and_the_next_user_has_its_own_folder(tmp_path):
    first, second = tmp_path / "it's first", tmp_path / "second"
    with duck.scratch(first) as database:
        database.execute("SET threads = 1")
        database.execute("CREATE TABLE big AS SELECT hash(range), range FROM range(12_000_000)")
        assert list(first.iterdir())
    assert not first.exists()
    with duck.scratch(second) as database:
        assert setting(database, "temp_directory") == str(second)
        assert setting(database, "threads") == 2


_FORKS = """
import os, signal
from pdpp_pipeline.store.lake import duck

def use():
    with duck.scratch() as database:
        print(*database.execute("SELECT count(*) FROM range(1_000_000)").fetchone(), flush=True)

use()
if os.fork():
    print(os.wait()[1])
else:
    signal.alarm(60)
    use()
"""


def test_a_program_that_forks_afterwards_ends():
    printed = subprocess.check_output([sys.executable, "-c", _FORKS], text=True)
    assert printed.split() == ["1000000", "1000000", "0"]
