"""The real `pdpp` command, run in the calling process."""

import io
import sys
import traceback
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from unittest.mock import patch

from pdpp_pipeline.assets import in_process
from pdpp_pipeline.cli import main
from pdpp_pipeline.runs.archiving import archive_runs
from pdpp_pipeline.runs.sync import sync


def _run_without_dagster(connection, caller):
    caller.result = sync(connection, caller.request, caller.observer)
    archive_runs(connection.home, connection.name)


def execute(arguments, dagster):
    """Returns the exit status. A sync without Dagster is several times cheaper."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(sys, "argv", ["pdpp", *arguments]))
        if not dagster:
            stack.enter_context(patch.object(in_process, "run_in_process", _run_without_dagster))
        try:
            main()
        except SystemExit as ending:
            return ending.code or 0
        except BaseException:
            traceback.print_exc()
            return 1
    return 0


def captured(arguments, dagster=False):
    """The exit status, and all that was printed."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with redirect_stdout(output), redirect_stderr(output):
        status = execute(arguments, dagster)
    return status, output.buffer.getvalue().decode()
