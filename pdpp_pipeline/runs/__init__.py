"""Whole runs: from the lock, through the lake, to the ledger."""
