"""Delta tables of records: how values are stored, how a run lands, and how they are read."""
