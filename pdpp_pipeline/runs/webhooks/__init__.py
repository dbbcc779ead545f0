"""Signed deliveries from a source: received, stored, and handed to its connector."""
