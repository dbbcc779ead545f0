"""A headless Chromium for a connector under test, which can reach loopback alone."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.runs.process.chromium import CHROMIUM_VARIABLE, find_chromium, running_chromium

_LOOPBACK_ALONE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


def offline_chromium(profile: Path, environment: Mapping[str, str]) -> AbstractContextManager[str]:
    """Yields its CDP address."""
    program = find_chromium(os.environ.get(CHROMIUM_VARIABLE), environment.get("PATH"))
    if program is None:
        raise UsageError(
            f"This connector needs a browser. Install Chromium, or name it in {CHROMIUM_VARIABLE}."
        )
    profile.mkdir(exist_ok=True)
    # Its socket lives in TMPDIR, and a deep folder makes that path too long.
    env = {name: value for name, value in environment.items() if name != "TMPDIR"}
    return running_chromium(program, profile, False, env, [_LOOPBACK_ALONE])
