"""Handing a page to the owner: by a prompt in a sync, and by watching the tab in `pdpp login`."""

import os
import select
import sys
from typing import TYPE_CHECKING

from ..errors import Failure
from ..origins import origin_of
from ..run import Run
from .errors import Obstacle
from .page import Page

if TYPE_CHECKING:
    from .tab import Tab

_PROMPTS_PER_STEP = 3
_WATCH_SECONDS = 0.5
# Without a window these may still pass: by an approval on the owner's phone, or with time.
_MAY_PASS_UNSEEN = ("challenge", "code", "notice")


class Owner:
    def __init__(self, run: Run, tab: "Tab") -> None:
        self._run, self._tab = run, tab
        self.has_window = bool(run.bindings["browser_automation"].get("headed_supported"))
        self.login_command = f"`pdpp login {run.work_dir.name}`"

    def deal_with(self, obstacle: Obstacle, number: int) -> None:
        """Returns when the step is worth another try. `number` counts its obstacles from 1."""
        said = f"{self._run.manifest['display_name']} {obstacle.words}."
        if self.has_window and number <= _PROMPTS_PER_STEP:
            prompt = f"{said} Deal with it in the browser's window."
        elif obstacle.kind in _MAY_PASS_UNSEEN and number == 1:
            prompt = (
                f"{said} This sync has no window. Run {self.login_command}, which ends the sync"
                " and opens one; or answer, to have the page tried again."
            )
        else:
            raise self._login_needed(said)
        with self._tab.lent_to_owner():
            answer = self._run.ask("manual_action", prompt)
        if answer is None and obstacle.kind != "unknown":
            raise self._login_needed(said)

    def _login_needed(self, said: str) -> Failure:
        return Failure("login_needed", f"{said} Run {self.login_command}, then sync again.")


class OwnerSigningIn(Owner):
    """`pdpp login` shows each PROGRESS, and passes on the owner's Enter as an empty line."""

    def deal_with(self, obstacle: Obstacle, number: int) -> None:
        self._run.progress(
            f"{self._run.manifest['display_name']} {obstacle.words}. Deal with it in the browser's"
            " window. If nothing happens here once you are signed in, press Enter."
        )
        with self._tab.lent_to_owner():
            troubled = self._tab.snapshot()
            while not (_has_pressed_enter() or self._is_past(troubled, self._tab.snapshot())):
                self._tab.pause(_WATCH_SECONDS)

    def _is_past(self, troubled: Page | None, now: Page | None) -> bool:
        if now is None or now.obstacle(by_text=False):
            return False
        if "signed_in" in now.site.selectors:
            is_inside = now.shows("signed_in")
        else:  # A login may lead through other hosts, and must not be broken off there.
            is_inside = origin_of(now.url) == origin_of(
                self._run.options.get("base_url") or now.site.base_url
            )
        has_moved = not troubled or (now.url, now.obstacle()) != (troubled.url, troubled.obstacle())
        return is_inside and has_moved


def _has_pressed_enter() -> bool:
    if not select.select([sys.stdin], [], [], 0)[0]:
        return False
    if not os.read(sys.stdin.fileno(), 4096):
        raise Failure("login_needed", "The login was cancelled.")
    return True
