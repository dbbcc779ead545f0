"""Run a target on mutated inputs, in a child process with caps on CPU time and address space."""

import json
import os
import pkgutil
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.fuzz.mutation import mutate

ROOT = Path(__file__).resolve().parents[2]
CONNECTORS = ROOT / "connectors"
TARGETS = {
    "wire": "wire:JUDGE",
    "landing": "landing:LANDING",
    "mbox": "mail:MBOX",
    "mail": "mail:MAIL",
    "qfx": "banks:QFX",
    "statement": "banks:STATEMENT",
    "pdf": "banks:PDF",
    "chase_csv": "banks:CHASE_CSV",
    "usaa_csv": "banks:USAA_CSV",
    "amazon_csv": "tables:AMAZON_CSV",
    "json_items": "json_items:JSON_ITEMS",
}
_SECONDS_PER_BYTE, _SECONDS_PER_LINE = 30e-6, 500e-6
_GRACE_SECONDS = 20  # Native code sees no Python signal. After these, the kernel ends it.


class Target(NamedTuple):
    check: Callable  # Takes the input, a Random and an empty folder. Whatever it raises is a find.
    seeds: list[bytes]
    words: list[bytes]
    changes: int = 4
    seconds: float = 2
    memory: int = 512 << 20  # Beyond what the imports take.


class TooSlow(BaseException):
    """No `except Exception` in a parser may swallow it."""


@contextmanager
def cpu_cap(seconds):
    """It counts this process's CPU time, so a loaded machine does not trip it."""

    def expire(*_):
        raise TooSlow(f"over {seconds:.1f} CPU seconds")

    before = signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def fuzz(target, keep, *, seed=0, inputs=None, seconds=None, replay=None):
    """The number of inputs tried, and a report of each kind of find, whose input is in `keep`.

    `target` is a key of TARGETS, or `module:NAME` of any other in this package.
    """
    keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="pdpp-fuzz-") as scratch:
        job = [target, str(keep.resolve()), scratch, seed, inputs, seconds, replay]
        child = subprocess.run(
            [sys.executable, "-m", "tests.fuzz.driver", json.dumps(job)],
            cwd=ROOT,
            # Each thread's arena would reserve 64 MiB of the address space.
            env={"PATH": os.defpath, "HOME": scratch, "MALLOC_ARENA_MAX": "2"}
            | {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"},
            capture_output=True,
            text=True,
        )
        events = [json.loads(line) for line in child.stdout.splitlines()]
        finds = [event for event in events if isinstance(event, str)]
        tried = len(events) - len(finds)
        if child.returncode:
            last = keep / f"{target}-{seed}-{tried}"
            last.write_bytes(Path(scratch, "input").read_bytes() if tried else b"")
            finds.append(f"{last}: ended with status {child.returncode}\n{child.stderr[-2000:]}")
    return tried, finds


def _inputs(target, seed):
    for number in count():
        yield mutate(random.Random(f"{seed} {number}"), target.seeds, target.words, target.changes)


def _limit(kind, value):
    resource.setrlimit(kind, (int(value), resource.getrlimit(kind)[1]))


def _is_ours(file):
    return file.startswith(str(ROOT)) and "site-packages" not in file


def _work(name, keep, scratch, seed, inputs, seconds, replay):
    target = pkgutil.resolve_name(f"tests.fuzz.{TARGETS.get(name, name)}")
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_AS, psutil.Process().memory_info().vms + target.memory)
    kinds = set()
    source = [Path(replay).read_bytes()] if replay else _inputs(target, seed)
    for number, data in enumerate(source, 1):
        Path(scratch, "input").write_bytes(data)
        print(number, flush=True)
        allowed = target.seconds + len(data) * _SECONDS_PER_BYTE
        allowed += data.count(b"\n") * _SECONDS_PER_LINE
        _limit(resource.RLIMIT_CPU, time.process_time() + allowed + _GRACE_SECONDS)
        try:
            with tempfile.TemporaryDirectory(dir=scratch) as folder, cpu_cap(allowed):
                target.check(data, random.Random(data), Path(folder))
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f for f in frames if _is_ours(f.filename)]
            if (kind := (type(error), ours[-1].filename, ours[-1].lineno)) not in kinds:
                kinds.add(kind)
                (path := Path(keep, f"{name}-{seed}-{number}")).write_bytes(data)
                trail = "".join(traceback.format_list(ours[-3:]))
                print(json.dumps(f"{path}: {error!r:.300}\n{trail}"), flush=True)
        if number == inputs or (seconds and time.process_time() > seconds):
            break


if __name__ == "__main__":
    _work(*json.loads(sys.argv[1]))
