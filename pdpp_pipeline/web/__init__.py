"""The sandbox page: data health, traces, null fields and runs in progress, in a browser."""
