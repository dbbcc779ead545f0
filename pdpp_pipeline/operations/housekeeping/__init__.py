"""Keeping a home small and sound: pruning, forgetting and the doctor."""
