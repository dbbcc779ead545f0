"""The Dagster layer: assets, checks, jobs and schedules over the engine."""
