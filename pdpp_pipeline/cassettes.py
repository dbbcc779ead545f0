"""The public name of the cassette server, for connectors' own tests."""

from pdpp_pipeline.runs.cassettes import replay_server

__all__ = ["replay_server"]
