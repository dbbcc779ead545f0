"""What the engine's benchmarks share: the workload, a scratch home, and measured commands."""

import json
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.connectors.measure import Measured, measure_command

Expected = dict[str, dict[str, int | str]]
_SECONDS_BETWEEN_SAMPLES = 0.1


def measure_all_processes(
    command: list[object], scratch: Path, env: dict[str, str] | None = None
) -> Measured:
    """The peak is that of the command and its children together, or of one alone if it is more."""
    samples, finished = [0], threading.Event()

    def sample() -> None:
        while not finished.wait(_SECONDS_BETWEEN_SAMPLES):
            with suppress(psutil.Error):
                children = psutil.Process().children(recursive=True)
                samples.append(sum(child.memory_info().rss for child in children))

    threading.Thread(target=sample, daemon=True).start()
    measured = measure_command(list(map(str, command)), scratch, env=env)
    finished.set()
    measured.peak_bytes = max(measured.peak_bytes, *samples)
    return measured


def medians(runs: list[Measured]) -> Measured:
    fields = ("wall_seconds", "cpu_seconds", "peak_bytes")
    return replace(runs[0], **{name: median(getattr(run, name) for run in runs) for name in fields})


def run_script(name: str, *arguments: object, scratch: Path) -> Measured:
    scratch.mkdir(parents=True, exist_ok=True)
    script = Path(__file__).with_name(name)
    return measure_all_processes([sys.executable, script, *arguments], scratch)


@dataclass(frozen=True)
class Workload:
    folder: Path
    records: int

    @classmethod
    def generate(cls, folder: Path, records: int) -> "Workload":
        """In a process of its own: a child's peak memory starts at its parent's size."""
        if not (folder / "expected.json").exists():
            run_script("workload.py", folder, f"--records={records}", scratch=folder)
        return cls(folder, records)

    @property
    def manifest(self) -> Path:
        return self.folder / "manifest.json"

    def trace(self, name: str = "trace") -> Path:
        return self.folder / f"{name}.jsonl"

    def expected(self, name: str) -> Expected:
        return dict(json.loads((self.folder / "expected.json").read_text())[f"after_{name}"])


@dataclass(frozen=True)
class ScratchHome:
    folder: Path

    @classmethod
    def create(cls, folder: Path, workload: Workload, command: str = "true") -> "ScratchHome":
        folder.mkdir(parents=True)
        home = cls(folder)
        home.pdpp("add", "bench", "--manifest", workload.manifest, "--command", command)
        return home

    @property
    def root(self) -> Path:
        return self.folder / "data"

    @property
    def parquet_files(self) -> list[Path]:
        return list((self.root / "lake").rglob("*.parquet"))

    def pdpp(self, *arguments: object) -> Measured:
        command = [sys.executable, "-m", "pdpp_pipeline", *arguments]
        return measure_all_processes(command, self.folder, {"PDPP_HOME": str(self.root)})

    def printed(self, *arguments: object) -> Any:
        self.pdpp(*arguments)
        return json.loads((self.folder / "stdout").read_text())

    def require(self, expected: Expected) -> None:
        def look(stream: str, totals: str) -> list[int]:
            (row,) = self.printed("sql", f"SELECT {totals} FROM bench.{stream}", "--format=json")
            return list(row.values())

        require(expected, look)


def require(expected: Expected, look: Callable[[str, str], Sequence[int]]) -> None:
    """A fast wrong answer is no result. `look` selects the given totals from a stream."""
    for stream, truth in expected.items():
        found = list(look(stream, f"count(*), sum({truth['column']})"))
        if found != [truth["rows"], truth["sum"]]:
            sys.exit(f"{stream} has the rows and the sum {found}, and should have {truth}.")
