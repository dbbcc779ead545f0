"""Run connectors as real processes, and judge what they send."""
