"""Each run as an OpenTelemetry trace. docs/spans.md lists the spans and their attributes."""
