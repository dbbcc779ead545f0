"""Viewing a run's spans, from its home or from a tracing service."""
