"""A page or a search on a large connection, against the same on 1,000 records.

python -m benchmarks.reading [--records 800000] [--repeats 3] [--keep DIR]

The limit applies to the commands. Calls within one process, with no start-up, are shown too.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.connectors.measure import MB, Measured, measure_command, within

SMALL, LIMIT = 1000, 1.5
STREAM = "bench.messages"
Case = tuple[list[str], Callable[[], object]]  # A command's arguments, and the same as a call.


class Account:
    def __init__(self, folder: Path, records: int) -> None:
        self.folder, self.records, self.home = folder, records, folder / "home"

    def pdpp(self, *arguments: object) -> Measured:
        command = [sys.executable, "-m", "pdpp_pipeline", "--home", self.home, *arguments]
        return measure_command(list(map(str, command)), self.folder)

    def fill(self) -> None:
        data = self.folder / "data"
        generate = ["-m", "benchmarks.workload", str(data), "--records", str(self.records)]
        subprocess.run([sys.executable, *generate], check=True)
        self.pdpp("add", "bench", "--manifest", data / "manifest.json", "--command", "true")
        for trace, work in ("trace", "first indexing"), ("delta", "indexing 1% more"):
            self.pdpp("replay", data / f"{trace}.jsonl", "--into", "bench")
            self.report(work, self.pdpp("search", "cafe"))
        size = sum(path.stat().st_size for path in (self.home / "search").rglob("*.sqlite"))
        print(f"{self.records:>9,} the index holds {size / MB:.0f} MB")
        self.report("export", self.pdpp("export", "bench", self.folder / "export"))
        shutil.rmtree(self.folder / "export")

    def report(self, work: str, took: Measured) -> None:
        cost = f"{took.cpu_seconds:.1f} s CPU, {took.peak_bytes / MB:.0f} MB peak"
        print(f"{self.records:>9,} {work}: {cost}", flush=True)

    def cases(self) -> dict[str, Case]:
        from pdpp_pipeline.api import Reader  # Only now, so that it is in no child's peak above.

        reader = Reader(self.home)
        cursor, read = None, 0
        step = min(reader.schema(STREAM).rows // 2, 20_000)
        while read + step <= reader.schema(STREAM).rows // 2:
            cursor, read = (
                reader.records(STREAM, limit=step, cursor=cursor).next_cursor,
                read + step,
            )
        texts = [row["content"] or "" for row in reader.records(STREAM, limit=500).data]
        counts = Counter(w for text in texts for w in text.split() if w.isascii() and w.isalpha())
        words = [word for word, _ in counts.most_common()]
        recent = ["created_at>=2024-01-01", "role=user"]
        pages: dict[str, Case] = {
            "first page": ([], partial(reader.records, STREAM)),
            "middle page": ([f"--cursor={cursor}"], partial(reader.records, STREAM, cursor=cursor)),
            "filtered page": (
                [f"--filter={text}" for text in recent],
                partial(reader.records, STREAM, filters=recent),
            ),
        }
        searches = {
            "search, a rare word": words[-1],
            "search, two words": f"{words[30]} {words[60]}",
            "search, the commonest word": words[0],
        }
        return {
            name: (["records", STREAM, *more], call) for name, (more, call) in pages.items()
        } | {
            name: (["search", text], partial(reader.search, text))
            for name, text in searches.items()
        }

    def seconds(self, case: Case) -> tuple[float, float]:
        """CPU time of the command, and of the call."""
        command = self.pdpp(*case[0], "--json").cpu_seconds
        answer = json.loads((self.folder / "stdout").read_bytes())
        if not (answer["data"] if isinstance(answer, dict) else answer):
            sys.exit(f"{case[0]} found nothing.")
        began = time.process_time()
        case[1]()
        return command, time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=800_000)
    parser.add_argument("--keep", type=Path, help="keep the homes here, and use them again")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        accounts = [Account(root / str(size), size) for size in (SMALL, options.records)]
        for account in accounts:
            if not account.home.exists():
                account.fill()
        cases, passed = [account.cases() for account in accounts], True
        for name in cases[0]:
            # In turns, so that a busy machine slows both alike.
            rounds = [
                [a.seconds(c[name]) for a, c in zip(accounts, cases, strict=True)]
                for _ in range(options.repeats)
            ]
            (small, small_call), (large, large_call) = (
                map(min, zip(*times, strict=True)) for times in zip(*rounds, strict=True)
            )
            passed &= within(f"{name}, {small:.2f} s and {large:.2f} s", large / small, LIMIT)
            print(f"     as a call: {small_call * 1000:.0f} ms and {large_call * 1000:.0f} ms")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
