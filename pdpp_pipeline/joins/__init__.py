"""The tables across sources. They are derived from the lake and the journal: see docs/joins.md."""
