"""The demo, from an installed copy, away from the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.system
UV = [sys.executable, "-m", "uv", "--quiet"]
# Read before any test has a scratch HOME, so that the installer finds its cache and settings.
INSTALLER_ENV = dict(os.environ)


def install(folder, source):
    subprocess.run([*UV, "venv", "--python", sys.executable, folder], check=True, env=INSTALLER_ENV)
    python = ["--python", folder / "bin" / "python"]
    subprocess.run(
        [*UV, "pip", "install", *python, "-c", ROOT / "constraints.txt", source],
        check=True,
        env=INSTALLER_ENV,
    )

    def pdpp(*arguments, status=0):
        command = [folder / "bin" / "pdpp", *arguments]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert finished.returncode == status, finished.stdout + finished.stderr
        return finished.stdout

    return pdpp


def test_the_demo_runs_from_a_wheel_and_shows_one_honest_problem(tmp_path):
    # The wheel is built from the sdist, so both are tried.
    subprocess.run([*UV, "build", "--out-dir", tmp_path, ROOT], check=True, env=INSTALLER_ENV)
    pdpp = install(tmp_path / "venv", next(tmp_path.glob("*.whl")))
    pdpp("demo", "--no-ui")
    findings = json.loads(pdpp("audit", "--json", status=3))
    failing = [(f["connection"], f["check"]) for f in findings if not f["passed"]]
    assert failing == [("chase", "no_open_gaps")]
    assert ("usaa", "source_totals") in [(f["connection"], f["check"]) for f in findings]
    assert "frozen" in pdpp("years", "amazon")
    assert "Author" in pdpp("--help")


def test_the_connectors_run_from_a_git_install(tmp_path):
    pdpp = install(tmp_path / "venv", f"git+{ROOT.as_uri()}")
    assert "FAILED" not in pdpp("smoke")


def test_a_checkout_without_its_links_does_not_build(tmp_path):
    clone = ["git", "clone", "--quiet", "-c", "core.symlinks=false", ROOT, tmp_path / "clone"]
    subprocess.run(clone, check=True, env=INSTALLER_ENV)
    build = [*UV[:-1], "build", "--wheel", tmp_path / "clone"]
    refused = subprocess.run(build, capture_output=True, text=True, env=INSTALLER_ENV)
    assert refused.returncode and "must be a symbolic link" in refused.stderr


def test_another_platform_gets_one_line():
    code = "import os; from pdpp_pipeline.__main__ import main; os.name = 'nt'; main()"
    refused = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (refused.returncode, refused.stderr.count("\n"), "WSL" in refused.stderr) == (1, 1, True)
