"""Runs slackdump, a separate program, to bring the connection's own archive up to date."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..kit import Failure, Run
from .history import histories
from .kinds import KINDS

DATABASE = "slackdump.sqlite"
_HEARTBEAT_SECONDS = 30
_GRACE_SECONDS = 20
_SIGN_IN_MINUTES = 5
_WORKSPACE = re.compile(r"(?:https?://)?([a-z0-9][a-z0-9._-]*?)(?:\.slack\.com/?)?")
_ANY_SECRET = re.compile(rb"xox[a-z]-[^\s\"']+")


def update_archive(run: Run, folder: Path) -> None:
    """Raises `Failure` if slackdump does not finish. What it saved until then is in `folder`."""
    program = shutil.which(os.environ.get("SLACKDUMP_BIN") or "slackdump")
    if program is None:
        raise Failure(
            "tool_missing",
            "slackdump is not on the PATH. Install it, or name it in SLACKDUMP_BIN.",
        )
    secrets = run.credentials("SLACK_WORKSPACE", "SLACK_TOKEN", "SLACK_COOKIE")
    workspace = _WORKSPACE.fullmatch(secrets.pop("SLACK_WORKSPACE").strip().lower())
    if not workspace:
        raise Failure(
            "credentials_invalid",
            "SLACK_WORKSPACE is no workspace name. Give the part before .slack.com.",
            "refresh_credentials",
        )
    tool = _Tool(run, program, secrets)
    # slackdump stores the session there. A run that was killed may have left one.
    cache = run.work_dir / "slackdump-session"
    shutil.rmtree(cache, ignore_errors=True)
    cache.mkdir()
    try:
        if ending := tool.call("workspace", "new", "-cache-dir", str(cache), workspace[1]):
            raise Failure(
                "sign_in_failed",
                f"slackdump could not sign in: it {ending}. Its output is on the run's stderr. "
                "If the session has expired, set SLACK_TOKEN and SLACK_COOKIE again.",
                "refresh_credentials",
            )
        tool.allow(run.options["slackdump_minutes"])
        endings = (tool.call(*arguments) for arguments in _fetches(run, folder, cache))
        if ending := next(filter(None, endings), None):
            raise Failure(
                "tool_failed",
                f"slackdump {ending}. What it had saved has landed, and its output is on the "
                "run's stderr. Sync again to go on from there.",
                "retry_by_runtime",
            )
    finally:
        shutil.rmtree(cache, ignore_errors=True)


def _fetches(run: Run, folder: Path, cache: Path) -> list[list[str]]:
    kinds = ",".join(KINDS[kind] for kind in run.options["channel_types"])
    flags = ["-cache-dir", str(cache), "-files=false", "-chan-types", kinds]
    if run.options["slackdump_member_only"]:
        flags.append("-member-only")
    archive = ["archive", *flags, "-y", "-o", str(folder)]
    resume = ["resume", *flags, "-refresh", "-threads", str(folder)]
    try:
        with closing(sqlite3.connect(f"{(folder / DATABASE).as_uri()}?mode=rw", uri=True)) as db:
            if not db.execute("SELECT 1 FROM MESSAGE LIMIT 1").fetchone():
                return [archive]  # slackdump refuses to resume one without messages.
            channels = histories(db.execute)
    except sqlite3.Error:
        return [archive]
    # A resume looks back only a week, so each channel is fetched whole again from time to time.
    due = datetime.now(UTC) - timedelta(days=run.options["slackdump_recheck_days"])
    again = [
        channel_id
        for channel_id, history in sorted(channels.items())
        if history.has_hole or (history.whole_at and history.whole_at <= due)
    ]
    # The resume goes first, so that a channel which can no longer be fetched holds up no other.
    return [resume, [*archive, *again]] if again else [resume]


class _Tool:
    def __init__(self, run: Run, program: str, secrets: dict[str, str]) -> None:
        self._run, self._program, self._secrets = run, program, secrets
        self.allow(_SIGN_IN_MINUTES)

    def allow(self, minutes: float) -> None:
        """Limit the calls from now on, all together."""
        self._minutes, self._deadline = minutes, time.monotonic() + minutes * 60

    def call(self, *arguments: str) -> str | None:
        """How it ended, unless well. Secrets go by the environment, which `ps` does not show."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PDPP_", "SLACK_"))}
        self._run.progress(f"Running slackdump {arguments[0]}")
        try:
            process = subprocess.Popen(
                [self._program, *arguments],
                cwd=self._run.work_dir,
                env=inherited | self._secrets,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            return f"could not be started ({error.strerror})"
        relay = threading.Thread(target=self._relay, args=(process.stdout,), daemon=True)
        relay.start()
        try:
            status = self._wait(process)
        finally:
            _stop(process)
            relay.join(_GRACE_SECONDS)
        if status is None:
            return f"was stopped at its limit of {self._minutes:g} minutes"
        if status < 0:
            return f"was killed by signal {-status}"
        return f"exited with status {status}" if status else None

    def _wait(self, process: subprocess.Popen[bytes]) -> int | None:
        while (left := self._deadline - time.monotonic()) > 0:
            try:
                return process.wait(min(left, _HEARTBEAT_SECONDS))
            except subprocess.TimeoutExpired:
                self._run.progress("slackdump is still running")
        return None

    def _relay(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            for secret in self._secrets.values():
                line = line.replace(os.fsencode(secret), b"***")
            sys.stderr.buffer.write(_ANY_SECRET.sub(b"***", line))
            sys.stderr.buffer.flush()


def _stop(process: subprocess.Popen[bytes]) -> None:
    """An interrupt lets slackdump close its database."""
    process.send_signal(signal.SIGINT)
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
