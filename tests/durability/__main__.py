"""The long trials: `python -m tests.durability --help`."""

import argparse
import os
import random
import re
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

from tests.durability import crowd, scenes
from tests.durability.histories import play_history
from tests.durability.launcher import launching, scratch_environment
from tests.durability.trials import Stage, Trial, can_mount
from tests.support import Bench

FAULTS = ("death", "error", "full")
_IN_DAGSTER = [f"dagster_{kind}" for kind in FAULTS]
KINDS = (*FAULTS, *_IN_DAGSTER, "twice", "kill", "disk", "crowd", "history")
SCENES = scenes.SMALL | {"large_sync": scenes.large_sync}


def trials_of(stage, name, kind, options):
    rng, count = random.Random(f"{options.seed} {name} {kind}"), options.count
    if kind == "kill":
        return stage(name).kills(count, rng)
    if name == "large_sync":
        return stage(name).faults(kind, rng)[:count] if kind in FAULTS else []
    if kind == "twice":
        return stage(name).second_faults(count, rng)
    if kind == "disk":
        return stage(name).full_disks(count, rng)
    if kind in FAULTS:
        return stage(name).faults(kind, rng, brief=options.brief)
    if name == "rebuild":
        return []  # It does not use Dagster.
    # Dagster makes thousands of calls, so these are a sample.
    return stage(name).faults(kind.removeprefix("dagster_"), rng, True, options.brief)[:count]


def history(folder, seed):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        play_history(Bench(Path(scratch)), seed, runs=12)
    return True


def run(series, deadline):
    """One trial of each series in turn, so that a short run is broad. Returns the failures."""
    counts = {label: Counter(planned=len(trials)) for label, trials in series.items() if trials}
    for turn in zip_longest(*series.values()):
        for label, trial in zip(series, turn, strict=True):
            if trial and time.monotonic() < deadline:
                counts[label]["run"] += 1
                try:
                    counts[label]["too late"] += not trial.run()
                except Exception as error:
                    counts[label]["failed"] += 1
                    why = (
                        error
                        if isinstance(error, AssertionError) and error.args
                        else traceback.format_exc()
                    )
                    print(f"FAILED {label}: {trial.name}\n{why}\n", flush=True)
    counts["all"] = sum(counts.values(), Counter())
    columns = ("planned", "run", "too late", "failed")
    print(" " * 34 + "".join(f"{column:>10}" for column in columns))
    for label, count in counts.items():
        print(f"{label:34}" + "".join(f"{count[column]:10}" for column in columns))
    return counts["all"]["failed"]


def main():
    parser = argparse.ArgumentParser(
        description="Disturb commands, and check that nothing is lost."
    )
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=SCENES)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--count", type=int, default=40, help="of each kind that is random")
    parser.add_argument(
        "--brief", action="store_true", help="of writes in a row to one file, spoil the outer two"
    )
    parser.add_argument("--only", default="", help="a pattern for the names of the trials to run")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after so long")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    with tempfile.TemporaryDirectory() as scratch, launching("cc") as launcher:
        folder, environment = Path(scratch).resolve(), scratch_environment(scratch)
        os.environ.clear()
        os.environ.update(environment)
        stage = cache(lambda name: Stage(SCENES[name](folder / name), launcher))
        series = {}
        for kind in options.kinds:
            if kind == "disk" and not can_mount(folder):
                print("Leaving out `disk`, which needs the right to mount a tmpfs.")
                continue
            if kind == "crowd":
                series[kind] = crowd.trials(folder, launcher, options.count // 10 + 1)
                continue
            if kind == "history":
                seeds = range(options.seed * options.count, (options.seed + 1) * options.count)
                series[kind] = [Trial(f"seed {n}", partial(history, folder, n)) for n in seeds]
                continue
            for name in options.scenes:
                trials = trials_of(stage, name, kind, options)
                series[f"{name} {kind}"] = [t for t in trials if re.search(options.only, t.name)]
        return 1 if run(series, deadline) else 0


if __name__ == "__main__":
    sys.exit(main())
