"""Traces, the notes beside them, and their archive."""
