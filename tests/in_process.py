"""`pdpp` within the test's process, which saves a second or two of imports for each command.

`Bench.pdpp` starts a real one. Use that for syncs, signals, terminals and what gets imported.
"""

import json
import os
import sys
from contextlib import chdir
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from pdpp_pipeline import cli


def pdpp(bench, *arguments, status=0):
    """As `Bench.pdpp`."""
    umask = os.umask(0o022)
    try:
        with (
            patch.object(sys, "argv", ["pdpp", *map(str, arguments)]),
            patch.dict(os.environ, PDPP_HOME=str(bench.home.root)),
            chdir(bench.folder),
            CliRunner().isolation() as (out, errors, _),
        ):
            with pytest.raises(SystemExit) as ending:
                cli.main()
            sys.stdout.flush()
            sys.stderr.flush()
            stdout, bench.stderr = out.getvalue().decode(), errors.getvalue().decode()
    finally:
        os.umask(umask)
    assert (ending.value.code or 0) == status, (stdout, bench.stderr)
    return json.loads(stdout) if {"--json", "json"} & set(arguments) else stdout
