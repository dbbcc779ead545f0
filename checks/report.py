"""The audit as one HTML page that loads nothing from outside."""

from pathlib import Path

import jinja2

from pdpp_pipeline.checks.findings import Finding
from pdpp_pipeline.checks.health import stream_health
from pdpp_pipeline.home.clock import system_clock


def html_report(findings: list[Finding]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["number"] = lambda count: f"{count:,}"
    errors = sum(finding.is_error for finding in findings)
    return pages.get_template("report.html").render(
        streams=stream_health(findings),
        checks=len(findings),
        errors=errors,
        warnings=sum(not finding.passed for finding in findings) - errors,
        written=f"{system_clock():%Y-%m-%d %H:%M} UTC",
    )
