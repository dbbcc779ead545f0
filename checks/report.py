"""The audit as one HTML page that loads nothing from outside."""

from collections.abc import Iterable
from pathlib import Path

import jinja2

from pdpp_pipeline.checks.connection_health import ConnectionHealth, health_of_all
from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.checks.health import percent
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock


def html_report(
    findings: list[Finding], home: Home | None = None, names: Iterable[str] = ()
) -> str:
    """With the `home`, it also has the state of the named connections, or of all."""
    by_name: dict[str, list[Finding]] = {}
    for finding in findings:
        by_name.setdefault(finding.connection, []).append(finding)
    if home is None:
        connections = [ConnectionHealth(name, "", findings=own) for name, own in by_name.items()]
    else:
        connections = health_of_all(home, names, lambda c: by_name.get(c.name, []))
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters |= {"number": "{:,}".format, "percent": percent}
    return pages.get_template("report.html").render(
        connections=sorted(connections, key=lambda health: (health.rank, health.name)),
        written=f"{system_clock():%Y-%m-%d %H:%M} UTC",
    )
