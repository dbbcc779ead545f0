"""Requests, time and memory for ten years of one plan, served on loopback.

python -m benchmarks.connectors.ynab [TRANSACTIONS]
"""

import multiprocessing
import random
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.connectors.measure import measure_connector, within
from tests.connectors.api_server import TOKEN
from tests.connectors.ynab_server import LiveYnab


def serve(transactions: int, pipe: Connection) -> None:
    """In a process of its own, since a child's peak memory starts at its parent's size."""
    chance = random.Random(1)
    months = [f"{year}-{month:02}-01" for year in range(2016, 2026) for month in range(1, 13)]
    with LiveYnab(months, categories=60) as server:
        accounts = [server.open_account(f"Account {number}") for number in range(10)]
        for number in range(transactions):
            date = f"{chance.choice(months)[:8]}{chance.randint(1, 28):02}"
            amount, account = chance.randint(-20_000, 9_000) * 10, chance.choice(accounts)
            server.spend(f"t{number}", amount, date, account, memo=f"Purchase {number}")
        pipe.send(server.url)
        while (order := pipe.recv()) != "stop":
            if order == "edit":
                server.edit("t0", amount=-10)
                for month in months:
                    server.put("months", id=month, to_be_budgeted=-10)
                    server.put(month, id=server.categories[0], balance=-10)
            pipe.send(len(server.requests))
            server.requests.clear()
            server.answered.clear()


def main(transactions: int) -> bool:
    pipe, far_end = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(transactions, far_end), daemon=True)
    server.start()
    options, state, passed = {"base_url": pipe.recv()}, None, True

    def ask(order: str) -> int:
        pipe.send(order)
        return int(pipe.recv())

    with tempfile.TemporaryDirectory() as scratch:
        for name, limit in (("first sync", 15), ("no changes", 10), ("every month changed", 15)):
            if name == "every month changed":
                ask("edit")
            run = measure_connector("ynab", options, Path(scratch), state, {"YNAB_PAT": TOKEN})
            state = run.state
            print(f"{name:20} {run}")
            passed &= within(f"requests, {name}", ask("count"), limit)
    pipe.send("stop")
    server.join()
    return passed


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if sys.argv[1:] else 50_000) else 1)
