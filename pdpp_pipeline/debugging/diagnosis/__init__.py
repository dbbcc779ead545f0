"""From a run's evidence to the cause of its trouble, by rules. docs/debugging.md lists them."""
