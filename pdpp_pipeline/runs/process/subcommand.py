"""Starting a connector for something other than a sync: `login`, `pages` or `recognise`."""

import subprocess
from typing import IO

from pdpp_pipeline.runs.process.launch import Launch


def start_subcommand(
    launch: Launch, *arguments: str, stderr: int | IO[bytes] | None = None
) -> "subprocess.Popen[str]":
    """It speaks JSON lines on both pipes, as in a sync, but nothing is recorded."""
    return subprocess.Popen(
        [*launch.command, *arguments],
        cwd=launch.cwd,
        env=launch.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        encoding="utf-8",
        errors="replace",
    )
