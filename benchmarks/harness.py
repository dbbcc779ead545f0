"""What the engine's benchmarks share: the workload, a scratch home, and measured commands."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.connectors.measure import Measured, measure_command


@dataclass(frozen=True)
class Workload:
    folder: Path

    @classmethod
    def generate(cls, folder: Path, records: int) -> "Workload":
        """In a process of its own: a child's peak memory starts at its parent's size."""
        folder.mkdir(parents=True, exist_ok=True)
        generator = Path(__file__).with_name("workload.py")
        measure_command(
            [sys.executable, str(generator), str(folder), f"--records={records}"], folder
        )
        return cls(folder)

    @property
    def manifest(self) -> Path:
        return self.folder / "manifest.json"

    def trace(self, name: str = "trace") -> Path:
        return self.folder / f"{name}.jsonl"

    def expected(self, name: str) -> dict[str, dict[str, int | str]]:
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

    def pdpp(self, *arguments: object) -> Measured:
        command = [sys.executable, "-m", "pdpp_pipeline", *map(str, arguments)]
        return measure_command(command, self.folder, env={"PDPP_HOME": str(self.root)})

    def require(self, expected: dict[str, dict[str, int | str]]) -> None:
        """A fast wrong answer is no result."""
        for stream, truth in expected.items():
            query = f"SELECT count(*) AS rows, sum({truth['column']}) AS sum FROM bench.{stream}"
            self.pdpp("sql", query, "--format", "json")
            (found,) = json.loads((self.folder / "stdout").read_text())
            if found != {"rows": truth["rows"], "sum": truth["sum"]}:
                sys.exit(f"{stream} holds {found}, and should hold {truth}.")
