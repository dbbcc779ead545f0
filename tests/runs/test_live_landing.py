"""What happens while the connector is still sending."""

import os
import pty
import re

import pytest

from tests.support import eventually, stream

WAITS = """
    start()
    send(*(record(f"k{n}", text="x" * 4000, at=f"{2020 + n // 2500}-06-01T00:00:00Z")
           for n in range(5000)))
    send({"type": "PROGRESS", "message": "[red]page 1", "count": 1, "total": 4})
    while not os.path.exists("go"):
        time.sleep(0.05)
    send(done(5000))
"""


@pytest.mark.parametrize(
    ("command", "filled"), [(["sync"], 6), (["backfill", "c", "--years", "2020..2023"], 12)]
)
def test_records_are_spooled_and_a_bar_advances_before_the_connector_ends(bench, command, filled):
    source = bench.add(stream(when="at")).script(WAITS)
    ours, theirs = pty.openpty()
    plain = {"TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1", "PYTHONUTF8": "1"}
    process = bench.start(*command, stderr=theirs, env=plain)
    os.close(theirs)
    screen = b""
    try:
        while b"[red]page 1" not in screen:
            screen += os.read(ours, 4096)
        spooled = (bench.home.staging / "c" / "spool" / "items" / "rows.arrow").stat
        eventually(lambda: spooled().st_size > 5_000_000)
    finally:
        (source.folder / "go").touch()
    frames = re.findall(r"c (━*) +([\d,]+) records", screen.decode(errors="replace"))
    assert frames[-1] == ("━" * filled, "5,000")
    with pytest.raises(OSError, match="Input/output"):  # The terminal closes with the process.
        while True:
            os.read(ours, 4096)
    process.communicate()
    assert source.rows("count(*) AS n") == [{"n": 5000}]
