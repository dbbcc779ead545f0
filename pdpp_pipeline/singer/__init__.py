"""Singer taps as connectors. docs/singer.md is the guide."""
