"""Two published taps, unmodified, each in an environment of its own."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import Source

pytestmark = pytest.mark.system
# As it was before each test got a scratch HOME: installers keep their settings and caches there.
_INSTALLER_ENV = dict(os.environ)
_REQUIREMENTS = {
    "tap-dbf": ["tap-dbf==0.1.25", "singer-sdk==0.53.7"],
    # Its SDK imports pkg_resources, which later releases of setuptools lack.
    "tap-dimdate": ["tap-dimdate==0.1.0", "singer-sdk==0.11.1", "setuptools==79.0.1"],
}


def installed(name, folder):
    environment = folder / f"{name}-environment"
    python = environment / "bin" / "python"
    if uv := shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent):
        create = [uv, "venv", "--python", sys.executable, environment]
        install = [uv, "pip", "install", "--python", python]
    else:
        create = [sys.executable, "-m", "venv", environment]
        install = [python, "-m", "pip", "install"]
    for command in (create, [*install, *_REQUIREMENTS[name]]):
        done = subprocess.run(command, env=_INSTALLER_ENV, capture_output=True, text=True)
        if done.returncode:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"cannot install {name}: {done.stderr[-500:]}")
    return environment / "bin" / name


def write_dbf(path, names, rows):
    """dBase III, with text columns of 12 characters."""
    sizes = len(rows), 33 + 32 * len(names), 1 + 12 * len(names)
    header = struct.pack("<4BIHH20x", 3, 126, 1, 1, *sizes)
    columns = b"".join(struct.pack("<11sc4xBB14x", n.encode(), b"C", 12, 0) for n in names)
    body = b"".join(b" " + b"".join(cell.encode().ljust(12) for cell in row) for row in rows)
    path.write_bytes(header + columns + b"\r" + body + b"\x1a")


def test_tap_dbf(bench):
    source = Source(bench, "garden")
    table = source.folder / "seeds.dbf"
    write_dbf(table, ["NAME"], [["kale"], ["kale"], ["leek"]])
    tap = installed("tap-dbf", bench.folder)
    bench.pdpp("add", "garden", "--singer", tap, "--set", f"path={source.folder}/*.dbf")
    assert "names no key for seeds" in bench.stderr
    assert source.sync().status == "succeeded"
    assert [row["NAME"] for row in source.rows("NAME", "seeds")] == ["kale", "kale", "leek"]
    assert source.failing() == []

    # Given the catalog of the day it was added, the tap would drop the new column.
    write_dbf(table, ["NAME", "BED"], [["kale", "north"], ["kale", "south"], ["leek", "east"]])
    source.sync()
    assert "no_undeclared_fields" in source.failing()
    said = bench.pdpp("add", "garden", "--rediscover", "--key", "seeds=_sdc_row_index")
    assert "seeds.BED: a new field" in said
    source.sync()
    assert [row["BED"] for row in source.rows("BED", "seeds")] == ["east", "north", "south"]


def test_tap_dimdate(bench):
    tap = installed("tap-dimdate", bench.folder)
    period = ("--set", "start_date=2024-01-01", "--set", "end_date=2024-12-31")
    bench.pdpp("add", "days", "--singer", tap, *period)
    source = Source(bench, "days")
    result = source.sync()
    assert (result.status, result.streams["calendar"]["inserted"]) == ("succeeded", 366)
    query = "SELECT weekday_name FROM days.calendar WHERE date_key = 20240229"
    assert bench.column(query) == ["Thursday"]
    assert source.sync().streams["calendar"]["unchanged"] == 366
