"""Plain functions from stored facts to findings."""
