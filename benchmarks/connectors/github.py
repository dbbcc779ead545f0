"""Requests, time and memory for an account and for one ten times as busy, served on loopback.

python -m benchmarks.connectors.github [ISSUES]
"""

import multiprocessing
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.connectors.measure import Measured, measure_connector, within
from tests.connectors.api_server import TOKEN
from tests.connectors.github_server import LiveGitHub


def serve(issues: int, pipe: Connection) -> None:
    """In a process of its own, since a child's peak memory starts at its parent's size."""
    with LiveGitHub() as server:
        for number in range(1, issues + 1):
            server.add_issue(number, pull=number % 8 == 0, body="A line of text.\n" * 60)
            server.tick()
        server.tick(7 * 86400)
        pipe.send(server.url)
        while pipe.recv():
            pipe.send(len(server.requests))
            server.requests.clear()
            server.answered.clear()


def first_sync(issues: int) -> Measured:
    pipe, far_end = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(issues, far_end), daemon=True)
    server.start()
    options, runs = {"base_url": pipe.recv()}, list[Measured]()
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("first sync", "no changes"):
            state, env = runs[0].state if runs else None, {"GITHUB_TOKEN": TOKEN}
            runs.append(measure_connector("github", options, Path(scratch), state, env))
            pipe.send(True)
            print(f"{issues:6,} issues, {name} {runs[-1]} {pipe.recv():6,} requests")
    pipe.send(False)
    server.join()
    return runs[0]


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 10_000
    small, large = first_sync(size // 10), first_sync(size)
    growth = large.cpu_seconds / small.cpu_seconds
    sys.exit(0 if within("CPU for ten times the issues", growth, 12) else 1)
