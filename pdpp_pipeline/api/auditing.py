"""Checking what is stored, from Python or by `pdpp audit`."""

from collections.abc import Iterable

from pdpp_pipeline.api.homes import HomePath, open_home, several
from pdpp_pipeline.checks.audit import audited
from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.errors import storage_errors
from pdpp_pipeline.home.settings.connection import load_connection
from pdpp_pipeline.home.settings.file import read_config

__all__ = ["Finding", "audit"]


def audit(names: Iterable[str] = (), *, home: HomePath = None) -> list[Finding]:
    """Every check of the named connections, or of all, the worst first. No connector starts."""
    opened = open_home(home)
    chosen = several(names) or read_config(opened).connections
    with storage_errors(opened.root):
        findings = [found for name in chosen for found in audited(load_connection(opened, name))]
    return sorted(findings, key=lambda finding: finding.rank)
