"""`pdpp sync` from an export file to checked tables, beside the tools made for that one export."""

import argparse
import json
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.connectors import chatgpt, gmail
from benchmarks.connectors.measure import MB, Measured, within
from benchmarks.harness import ScratchHome, measure_all_processes, medians

Contestant = Callable[[Path, Path], tuple[Measured, int]]  # Also the messages that it stored.


def installed(program: str, how: str) -> str:
    beside_python = Path(sys.executable).with_name(program)
    found = str(beside_python) if beside_python.exists() else shutil.which(program)
    return found or sys.exit(f"This needs {program}: {how}")


def in_turn(*steps: Measured) -> Measured:
    return Measured(
        sum(step.wall_seconds for step in steps),
        sum(step.cpu_seconds for step in steps),
        max(step.peak_bytes for step in steps),
    )


def synced(connector: str, export: Path, folder: Path) -> tuple[ScratchHome, Measured, int]:
    home = ScratchHome(folder)
    home.pdpp("add", "bench", connector, "--set", f"path={export}")
    measured = home.pdpp("sync")
    (row,) = home.printed("sql", "SELECT count(*) AS n FROM bench.messages", "--format=json")
    return home, measured, row["n"]


def our_chats(export: Path, folder: Path) -> tuple[Measured, int]:
    home, measured, messages = synced("chatgpt", export, folder)
    sizes = {
        part.name: sum(path.stat().st_size for path in part.rglob("*") if path.is_file())
        for part in home.root.iterdir()
    }
    print(
        "The home:", ", ".join(f"{n} {size / MB:.0f} MB" for n, size in sizes.items() if size > MB)
    )
    measured.state["home_share"] = sum(sizes.values()) / export.stat().st_size
    return measured, messages


def chatgpt_to_sqlite(export: Path, folder: Path) -> tuple[Measured, int]:
    program = installed("chatgpt-to-sqlite", "run `make benchmark`.")
    measured = measure_all_processes([program, export, folder / "chat.db"], folder)
    with closing(sqlite3.connect(folder / "chat.db")) as db:
        return measured, db.execute("SELECT count(*) FROM messages").fetchone()[0]


def our_mail(export: Path, folder: Path) -> tuple[Measured, int]:
    home, measured, messages = synced("gmail", export, folder)
    return in_turn(measured, home.pdpp("search", "café")), messages  # That builds the index.


def notmuch(export: Path, folder: Path) -> tuple[Measured, int]:
    mb2md, indexer = (installed(p, f"apt-get install {p}") for p in ("mb2md", "notmuch"))
    (config := folder / "notmuch.cfg").write_text(f"[database]\npath={folder / 'mail'}\n")
    env = {"NOTMUCH_CONFIG": str(config)}
    split = measure_all_processes([mb2md, "-s", export, "-d", folder / "mail"], folder)
    indexed = measure_all_processes([indexer, "new", "--quiet"], folder, env)
    measure_all_processes([indexer, "count", "*"], folder, env)
    return in_turn(split, indexed), json.loads((folder / "stdout").read_text())


def race(
    export: Path, ours: Contestant, peer: Contestant, scratch: Path, rounds: int
) -> tuple[Measured, Measured]:
    runs: dict[Contestant, list[Measured]] = {ours: [], peer: []}
    for _ in range(rounds):
        for contestant, own in runs.items():
            (folder := scratch / "round").mkdir()
            measured, measured.records = contestant(export, folder)
            shutil.rmtree(folder)
            own.append(measured)
            print(f"{contestant.__name__:18}{measured}", flush=True)
    if len({run.records for own in runs.values() for run in own}) > 1:
        sys.exit("They stored different numbers of messages. A fast wrong answer is no result.")
    return medians(runs[ours]), medians(runs[peer])


def generated(path: Path, write: Callable[..., object], *arguments: object) -> Path:
    """In a process of its own: a child's peak memory starts at its parent's size."""
    if not path.exists():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write, path, *arguments).result()
    print(f"{path.name}: {path.stat().st_size / MB:.0f} MB")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["chatgpt", "mail"])
    parser.add_argument("--rounds", type=int, default=3, help="the contestants take turns")
    parser.add_argument("--workloads", type=Path, help="keep generated exports here")
    options, limits = parser.parse_args(), []
    with tempfile.TemporaryDirectory(prefix="pdpp-benchmark-") as name:
        scratch = Path(name)
        (kept := (options.workloads or scratch).resolve()).mkdir(exist_ok=True)
        if options.only != "mail":
            export = generated(kept / "conversations.json", chatgpt.write_export, 204 * MB)
            ours, peer = race(export, our_chats, chatgpt_to_sqlite, scratch, options.rounds)
            limits += [
                within("wall time against its", ours.wall_seconds / peer.wall_seconds, 0.833),
                within("peak memory against its", ours.peak_bytes / peer.peak_bytes, 1),
                within("the home over the export", ours.state["home_share"], 1),
            ]
        if options.only != "chatgpt":
            export = generated(kept / "mail.mbox", gmail.write_mbox, 238 * MB, gmail.EVERYDAY)
            ours, peer = race(export, our_mail, notmuch, scratch, options.rounds)
            limits += [within("wall time against its", ours.wall_seconds / peer.wall_seconds, 0.2)]
    sys.exit(not all(limits))


if __name__ == "__main__":
    main()
