"""Speed and memory of the built-in connectors, each run as a real process."""
