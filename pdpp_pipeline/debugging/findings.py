"""The former home of `Finding`."""

from pdpp_pipeline.checks.findings import Finding as Finding
