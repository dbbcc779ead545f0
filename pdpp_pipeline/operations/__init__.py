"""Running a home: housekeeping, `pdpp up` and the cluster."""
