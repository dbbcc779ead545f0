"""The long version. `docs/fuzzing.md` is the guide."""

import random
import sys
import tempfile
from pathlib import Path

import click

from tests.fuzz.driver import TARGETS, fuzz


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seconds", default=120, show_default=True, help="CPU seconds for each target.")
@click.option("--seed", default=lambda: random.randrange(10**6), type=int, help="[default: random]")
@click.option("--keep", type=Path, default=Path(tempfile.gettempdir(), "pdpp-fuzz-finds"))
@click.option("--replay", type=click.Path(exists=True, resolve_path=True), help="Try this alone.")
def main(targets, seconds, seed, keep, replay):
    """Fuzz TARGETS, or all of them. The input of each find is written to the folder --keep."""
    failed = False
    for target in targets or TARGETS:
        tried, finds = fuzz(target, keep, seed=seed, seconds=seconds, replay=replay)
        click.echo(
            "\n".join([f"{target}: seed {seed}, {tried:,} inputs, {len(finds)} finds", *finds])
        )
        failed |= bool(finds)
    sys.exit(failed)


main()
