"""The ways to disturb a command. Each yields trials, which are run one at a time."""

import re
import shutil
import signal
import subprocess
from collections import defaultdict
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import zip_longest

from tests.durability.invariants import carry_on, check_ending, check_health, check_recovery
from tests.durability.launcher import Fault

_PAGE = 4096
_SECOND_CHANCES = 3


@dataclass(frozen=True)
class Trial:
    name: str
    # Raises if an invariant breaks. False if the disturbance came too late.
    run: Callable[[], bool]


class Stage:
    """A scene, and how it ends when nothing disturbs it."""

    def __init__(self, scene, launcher):
        self.scene, self._launcher = scene, launcher
        self._calls = cache(self._count_calls)

    @cached_property
    def _undisturbed(self):
        """The seconds that the command takes, and what is stored after the next sync."""
        self.scene.restore()
        outcome = self._launch(dagster=True)
        assert outcome.status == 0, outcome.output
        stored = carry_on(self.scene, dagster=False)
        check_health(self.scene, dagster=False)
        return outcome.seconds, stored

    def faults(self, kind, rng, in_dagster=False, brief=False):
        """One for each call that changes a file: Dagster's own, or all the others.

        With `brief`, of several writes in a row to one file only the first and the last.
        """
        calls = self._calls(in_dagster)
        chosen = [
            (at, call)
            for at, call in enumerate(calls, 1)
            if (kind != "full" or call.startswith("write"))
            and not (brief and at > 1 and calls[at - 2 : at + 1] == [call] * 3)
        ]
        assert chosen, "no call was seen"
        return [
            Trial(
                f"{kind} at call {at} of {len(calls)}, {call}",
                partial(self._meet_fault, kind, at, in_dagster),
            )
            for at, call in _varied(chosen, rng)
        ]

    def second_faults(self, count, rng):
        """A death, and then another fault while the same command recovers from it."""
        calls = len(self._calls(False))
        plans = [
            (rng.randint(1, calls), rng.choice(("death", "error")), int(calls ** rng.random()))
            for _ in range(count)
        ]
        return [
            Trial("death at call {}, then {} at call {}".format(*p), partial(self._fail_twice, *p))
            for p in plans
        ]

    def kills(self, count, rng):
        """At moments that are spread over the length of the command, each at random in its part."""
        shares = [(part + rng.random()) / count for part in rng.sample(range(count), count)]
        return [Trial(f"SIGKILL at {s:.1%}", partial(self._be_killed, s)) for s in shares]

    def full_disks(self, count, rng):
        """On a real file system. It needs the right to mount one."""
        levels = [0, *(int(2 ** rng.uniform(0, 8)) for _ in range(count - 1))]
        return [Trial(f"{n} pages free", partial(self._run_out_of_room, n)) for n in levels]

    def _count_calls(self, in_dagster):
        self.scene.restore()
        calls = self._launch(in_dagster, fault=Fault(*self._watched(in_dagster))).calls
        return [call.replace(f"{self.scene.home.root}/", "") for call in calls]

    def _watched(self, in_dagster):
        home = self.scene.home
        return (home.dagster, None) if in_dagster else (home.root, home.dagster)

    def _meet_fault(self, kind, at, dagster):
        self._begin()
        outcome = self._launch(dagster, fault=Fault(*self._watched(dagster), kind, at))
        self._judge(outcome, kind, dagster, detour=at % 5 == 0)
        return len(outcome.calls) >= at

    def _fail_twice(self, first_at, kind, at):
        self._begin()
        self._launch(False, fault=Fault(*self._watched(False), "death", first_at))
        outcome = self._launch(False, fault=Fault(*self._watched(False), kind, at))
        check_recovery(self.scene, self._undisturbed[1], dagster=False)
        if was_met := len(outcome.calls) >= at:
            check_ending(self.scene, outcome, kind)
        return was_met

    def _be_killed(self, share):
        seconds = self._begin()
        outcome = self._launch(dagster=True, kill_after=share * seconds)
        for _ in range(_SECOND_CHANCES):
            if outcome.status == 0:  # The machine is quicker than when the command was timed.
                self.scene.restore()
                outcome = self._launch(dagster=True, kill_after=share * outcome.seconds)
        self._judge(outcome, "death", dagster=True)
        return outcome.status == -signal.SIGKILL

    def _run_out_of_room(self, free_pages):
        self._begin()
        shutil.rmtree(self.scene.home.root)
        disk = self.scene.home.root.parent
        with small_disk(disk):
            self.scene.restore()
            ballast = disk / "ballast"
            ballast.write_bytes(bytes(shutil.disk_usage(disk).free - free_pages * _PAGE))
            outcome = self._launch(dagster=True)
            ballast.unlink()
            self._judge(outcome, "full", dagster=True)
        return outcome.status != 0

    def _begin(self):
        seconds, _ = self._undisturbed
        self.scene.restore()
        return seconds

    def _launch(self, dagster, **how):
        return self._launcher.run(self.scene.arguments(*self.scene.command), dagster, **how)

    def _judge(self, outcome, kind, dagster, detour=False):
        check_recovery(self.scene, self._undisturbed[1], dagster, detour)
        check_ending(self.scene, outcome, kind)


@contextmanager
def small_disk(folder):
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m,mode=700", "tmpfs", folder]
    subprocess.run(mount, check=True, capture_output=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def can_mount(folder):
    try:
        with small_disk(folder):
            return True
    except (OSError, subprocess.CalledProcessError):
        return False


def _varied(numbered_calls, rng):
    """Shuffled so that the first few are of different kinds, and a sample of them is broad."""
    by_kind = defaultdict(list)
    for at, call in rng.sample(numbered_calls, len(numbered_calls)):
        by_kind[re.sub(r"[0-9a-f-]{8,}|\d+", "", call)].append((at, call))
    return [entry for turn in zip_longest(*by_kind.values()) for entry in turn if entry]
