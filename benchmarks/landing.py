"""`pdpp sync` and `pdpp replay --into` beside dlt and the DuckDB floor. Each result is checked."""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.connectors.measure import MB, Measured, within
from benchmarks.harness import ScratchHome, Workload, require, run_script
from pdpp_pipeline.home.names import sql_text

SYNC, OURS, FLOOR = "pdpp sync", "pdpp replay --into", "DuckDB floor"
DELTA, EMPTY = "pdpp, the 1% delta", "pdpp, an empty trace"
DLT = {"rows": "dlt row merge", "arrow": "dlt Arrow merge", "append": "dlt Arrow append"}
KEYS = {"conversations": "id", "messages": "id", "transactions": "account_id, number"}


def land(workload: Workload, folder: Path) -> tuple[dict[str, Measured], float]:
    """Also the Parquet's share of the trace's bytes."""
    home = ScratchHome.create(folder, workload)
    measured = {OURS: home.pdpp("replay", workload.trace(), "--into", "bench")}
    home.require(workload.expected("trace"))
    stored = sum(path.stat().st_size for path in home.parquet_files)
    empty = folder / "empty.jsonl"
    empty.write_text('{"type":"DONE","status":"succeeded","records_emitted":0}\n')
    measured[EMPTY] = home.pdpp("replay", empty, "--into", "bench")
    measured[DELTA] = home.pdpp("replay", workload.trace("delta"), "--into", "bench")
    home.require(workload.expected("delta"))
    return measured, stored / workload.trace().stat().st_size


def sync(workload: Workload, folder: Path) -> Measured:
    home = ScratchHome.create(folder, workload, shlex.join(["cat", str(workload.trace())]))
    measured = home.pdpp("sync")
    home.require(workload.expected("trace"))
    return measured


def floor(workload: Workload, folder: Path) -> Measured:
    target = folder / "floor.parquet"
    measured = run_script("floor.py", workload.trace(), target, scratch=folder)
    query = f"SELECT count(coalesce(id, account_id)) FROM read_parquet({sql_text(str(target))})"
    if (found := first_row(":memory:", query, folder)) != [workload.records]:
        sys.exit(f"The floor stored {found[0]} of {workload.records} records.")
    return measured


def dlt(mode: str, workload: Workload, folder: Path) -> Measured:
    measured = run_script("dlt_peer.py", mode, workload.folder, folder, scratch=folder)

    def look(stream: str, totals: str) -> list[int]:
        rows = resolved(f"bench.{stream}", stream) if mode == "append" else f"bench.{stream}"
        return first_row(folder / "lake.duckdb", f"SELECT {totals} FROM {rows}", folder)

    require(workload.expected("trace"), look)
    return measured


def resolved(events: str, stream: str) -> str:
    """An append resolves no keys, so it is done here, after the clock has stopped."""
    return f"""(FROM (SELECT DISTINCT ON ({KEYS[stream]}) * FROM {events} ORDER BY position DESC)
                WHERE deleted IS NOT true)"""


def first_row(database: object, query: str, folder: Path) -> list[int]:
    run_script("totals.py", database, query, scratch=folder)
    return list(json.loads((folder / "stdout").read_text()))


def report(runs: dict[str, list[Measured]], parquet_share: float) -> bool:
    wall, cpu, peak = (
        {name: median(getattr(run, figure) for run in own) for name, own in runs.items()}
        for figure in ("wall_seconds", "cpu_seconds", "peak_bytes")
    )
    print("\nMedians")
    for name in runs:
        figures = f"{wall[name]:7.1f} s wall {cpu[name]:7.1f} s CPU {peak[name] / MB:6.0f} MB"
        print(f"{name:22}{figures} {wall[name] / wall[OURS]:6.2f} times replay's wall time")
    limits = [
        within("CPU against the floor", cpu[OURS] / cpu[FLOOR], 2.5),
        within("peak memory in MB", peak[OURS] / MB, 600),
        within(
            "the delta's own CPU against the floor", (cpu[DELTA] - cpu[EMPTY]) / cpu[FLOOR], 0.4
        ),
        within("Parquet bytes over trace bytes", parquet_share, 0.3),
        *(
            within(f"wall time against {name}", wall[OURS] / wall[name], round(1 / times, 3))
            for name, times in ((DLT["rows"], 3), (DLT["arrow"], 2))
            if name in runs
        ),
    ]
    return all(limits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=800_000)
    parser.add_argument("--rounds", type=int, default=3, help="the contestants take turns")
    parser.add_argument("--without-dlt", action="store_true")
    parser.add_argument("--workloads", type=Path, help="keep generated workloads here")
    options = parser.parse_args()
    peers = {SYNC: sync, FLOOR: floor}
    if not options.without_dlt:
        peers |= {name: partial(dlt, mode) for mode, name in DLT.items()}
    runs: dict[str, list[Measured]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="pdpp-benchmark-") as name:
        folder = Path(name) / "round"
        kept = (options.workloads or Path(name)).resolve() / str(options.records)
        workload = Workload.generate(kept, options.records)
        for _ in range(options.rounds):
            measured, parquet_share = land(workload, folder / "ours")
            measured |= {name: run(workload, folder / name) for name, run in peers.items()}
            shutil.rmtree(folder)
            for name, run in measured.items():
                run.records = {EMPTY: 0, DELTA: options.records // 100}.get(name, options.records)
                runs[name].append(run)
                print(f"{name:22}{run}", flush=True)
    sys.exit(not report(runs, parquet_share))


if __name__ == "__main__":
    main()
