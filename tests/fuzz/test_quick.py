"""The quick version: the same few inputs each time, and proof that the driver can fail."""

import os
from pathlib import Path

import pytest

from tests.fuzz.driver import TARGETS, Target, fuzz

INPUTS = {"wire": 60, "landing": 1, "chase_csv": 5, "mail": 100, "pdf": 4, "json_items": 150}


@pytest.mark.parametrize("target", TARGETS)
def test_a_few_mutations_find_nothing(target, tmp_path):
    inputs = INPUTS.get(target, 10)
    tried, finds = fuzz(target, tmp_path, inputs=inputs)
    assert not finds, "\n".join(finds)
    assert tried == inputs


def _misbehave(data, *_):
    while data == b"loop":
        pass
    if data == b"hoard":
        bytearray(1 << 30)
    if data == b"die":
        os.abort()


FAULTY = Target(_misbehave, [], [], seconds=0.2)


@pytest.mark.parametrize(
    ("data", "report"), [(b"loop", "TooSlow"), (b"hoard", "MemoryError"), (b"die", "status -6")]
)
def test_the_driver_keeps_what_loops_hoards_or_dies(tmp_path, data, report):
    (tmp_path / "input").write_bytes(data)
    _, (find,) = fuzz("test_quick:FAULTY", tmp_path, replay=str(tmp_path / "input"))
    assert report in find and Path(find.partition(": ")[0]).read_bytes() == data
